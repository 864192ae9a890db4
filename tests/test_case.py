"""A questioned page and some suspects; and what a service needs: streams and more endpoints."""

import configparser
import csv
import hashlib
import io
import json
import subprocess

import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import ImageOps
from support import ROOT, command, widtune

from widtune import api
from widtune.api import WidtuneError
from widtune.api.session import Session
from widtune.data_prep.synthetic import render_page, write_collection
from widtune.recognition.matching import credit_map
from widtune.reports.explanation import heat_map
from widtune.serving import create_app
from widtune.serving.follower import Follower


@pytest.fixture
def suspects(tmp_path):
    return write_collection(tmp_path / "suspects", writers=3, pages=2)


def test_each_suspect_gets_one_ratio_and_the_report_has_them(suspects, page, tmp_path):
    case, stranger = (api.verify(page(writer), known=suspects) for writer in (1, 7))
    assert [(one["pages"], one["likelihood_ratio"] > 10) for one in case["suspects"]] == [
        (2, True),
        (2, False),
        (2, False),
    ]
    assert (case["suspects"][0]["writer"], case["none_of_these"] < 0.1, stranger["none_of_these"] > 0.5) == (
        "writer-001",
        True,
        True,
    )
    assert api.explain(page(1), known=suspects, out=tmp_path / "case.html")["suspects"] == case["suspects"]
    report = (tmp_path / "case.html").read_text()
    digests = [hashlib.sha256(file.read_bytes()).hexdigest() for file in (page(1), *suspects.rglob("*.png"))]
    for text in (case["suspects"][2]["sentence"][:90], "None of these", "Known writers left unnamed", *digests):
        assert text in report
    assert "The likeliest writer is <strong>writer-001" in report and "itself among the known pages" not in report
    assert "None of these" in widtune("verify", page(1), "--known", suspects).stdout


@pytest.mark.parametrize(
    "change",
    [lambda image: image, lambda image: ImageOps.scale(image, 1.6), lambda image: image.crop((100, 80, 900, 330))],
)
def test_a_copy_is_called_one(page, tmp_path, change):
    original, copy = page(1, name="known/1/a.png"), page(1, name="copy.jpg", change=change)
    for result in (api.verify(original, copy), api.verify(copy, known=tmp_path / "known")["suspects"][0]):
        assert (result["likelihood_ratio"], result["copy"], "a copy" in result["sentence"]) == (None, True, True)


def test_a_case_report_opens_with_whose_page_was_copied_or_with_no_name(suspects, page, tmp_path):
    for image, opening in (
        (suspects / "writer-002/page-01.png", "pages of writer-002</"),
        (page(7), "No writer is named"),
    ):
        api.explain(image, known=suspects, out=tmp_path / "case.html")
        assert opening in (tmp_path / "case.html").read_text()


def test_a_strangers_heat_map_is_pale(home):
    model, colour = Session(home).model("demo").identifier, []
    for writer in (1, 40):
        page = model.query([render_page(writer, 50)]).page
        red, _, blue = (
            heat_map(page, credit_map(model.embedder, page, model.gallery.template("writer-001"))).astype(int).T
        )
        colour.append(np.abs(red - blue).mean())
    assert colour[0] > 2 * colour[1]


def test_only_restricts_the_gallery_and_stays_calibrated(home, page):
    inside, outside = api.identify([page(1), page(5)], only=["writer-001", "writer-002"])
    assert (inside["writer"], len(inside["candidates"]), outside["writer"], outside["calibrated"]) == (
        "writer-001",
        2,
        None,
        True,
    )
    with pytest.raises(WidtuneError, match="Did you mean 'writer-00"):
        api.identify(page(1), only=["writer-01"])


def test_a_dash_is_standard_input_or_output(home, page, tmp_path):
    file = api.export("demo", out=tmp_path / "demo.widtune")["path"]

    def piped(*arguments):
        done = subprocess.run(
            command(*arguments, "--model", file), input=page(2).read_bytes(), capture_output=True, cwd=tmp_path
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    (row,) = csv.DictReader(piped("identify", "-", "--out", "-", "--top", 2).decode().splitlines())
    assert (row["writer"], row["candidate_1"], float(row["probability_2"]) < 0.1) == ("writer-002", "writer-002", True)
    lines = piped("identify", "-", page(3), "--jsonl").splitlines()
    assert [json.loads(line)["writer"] for line in lines] == ["writer-002", "writer-003"]
    assert len(np.load(io.BytesIO(piped("embed", "-", "--out", "-")))["embeddings"]) == 1
    assert not (tmp_path / "-").exists()


def test_the_server_verifies_and_embeds_with_base(page, tmp_path):
    app = create_app(Follower(Session(None), None), token=None, hosts=["testserver"], megabytes=1)
    first, second = page(1).read_bytes(), page(1, 51).read_bytes()
    with TestClient(app) as client:
        pair = client.post("/verify", files={"first": first, "second": second}).json()
        assert pair["likelihood_ratio"] == api.verify(first, second)["likelihood_ratio"]
        assert client.post("/verify", files={"first": first, "second": first}).json()["copy"]
        (one,), (other,) = (client.post("/embed", content=image).json() for image in (first, second))
        assert np.dot(one["embedding"], other["embedding"]) == pytest.approx(pair["likeness"], abs=0.1)
        for path, options, status in (
            ("/identify", {"content": first}, 409),
            ("/embed", {"content": b"no image"}, 422),
            ("/verify", {"content": first}, 422),
            ("/verify", {"files": {"first": first, "second": b"no image"}}, 422),
            ("/verify", {"files": {"first": first, "second": bytes(2_000_000)}}, 413),
        ):
            assert client.post(path, **options).status_code == status


def test_the_light_package_is_the_same_source_with_fewer_of_the_same_dependencies():
    from widtune.tracking.logged_model import NEEDED

    whole, light = configparser.ConfigParser(), configparser.ConfigParser()
    whole.read(ROOT / "setup.cfg"), light.read(ROOT / "runtime" / "setup.cfg")
    assert whole["metadata"]["version"] == light["metadata"]["version"]
    assert whole["options"]["packages"] == light["options"]["packages"]
    assert dict(whole["options.package_data"]) == dict(light["options.package_data"])
    ours, theirs = (
        {line.partition(",")[0] for line in one["options"]["install_requires"].split()} for one in (light, whole)
    )
    assert ours < theirs
    assert set(NEEDED) - {line.partition(">")[0] for line in ours} == {"mlflow"}
