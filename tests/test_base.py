"""Answers with no training. The hands are synthetic, so this shows that things work, and not how well."""

import io
import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw
from support import widtune, widtune_json

from widtune import api
from widtune.api import WidtuneError
from widtune.api.session import Session
from widtune.data_prep.synthetic import render_page, write_collection
from widtune.pretrained import BASE_FILE
from widtune.recognition.query import Query


def test_base_is_small_and_knows_nobody(page):
    assert sum(file.stat().st_size for file in BASE_FILE.parent.glob("base.*")) <= 20_000_000
    with pytest.raises(WidtuneError, match=r"base knows no writer\. Add --known"):
        api.identify(page(1), model="base")


@pytest.mark.parametrize("writers", [1, 3])
def test_a_few_known_writers_are_named_and_strangers_are_not(writers, page, tmp_path):
    known = write_collection(tmp_path / "known", writers=writers, pages=1)
    answers = api.identify([page(writer) for writer in range(8)], known=known)
    assert [answer["writer"] for answer in answers] == [f"writer-{n:03}" if n < writers else None for n in range(8)]
    assert all(answer["calibrated"] for answer in answers)
    assert not (tmp_path / "home" / "mlflow.db").exists()


def test_known_pages_at_another_resolution_set_the_scale(page, tmp_path):
    def larger(image):
        return image.resize((int(image.width * 3.5), int(image.height * 3.5)))

    for writer in (1, 2):
        page(writer, 0, name=f"known/{writer}/page.png", change=larger)
    answers = api.identify([page(writer, change=larger) for writer in (1, 2, 3)], known=tmp_path / "known")
    assert [answer["writer"] for answer in answers] == ["1", "2", None]


def test_an_unusable_known_page_is_reported_and_fails_the_command(enrolment, page, tmp_path):
    known = shutil.copytree(enrolment / "scans", tmp_path / "known")
    (known / "writer-001" / "empty.png").touch()
    answer, refused = widtune_json("identify", page(1), "--known", known, code=1)
    assert (answer["writer"], refused["error"]) == ("writer-001", "as a known page: the file is empty")


def test_the_probability_shown_is_the_one_that_decided_and_the_rate_moves_its_threshold(home, page):
    images = [page(writer, change=lambda image: image.crop((0, 0, 500, 130))) for writer in range(4, 24)]
    named = []
    for rate in (0.001, 0.05, 0.5, 0.99):
        answers = api.identify(images, stranger_rate=rate)
        for answer in answers:
            assert (answer["writer"] is not None) == (answer["candidates"][0]["probability"] >= answer["threshold"])
            assert answer["calibrated"] == (rate > 0.001)
        named.append(sum(answer["writer"] is not None for answer in answers))
    assert named == sorted(named)
    assert named[1] <= 6 and named[-1] >= 16


def test_a_glance_settles_a_known_page_and_a_stranger_is_read_whole(home):
    model = Session(home).model("demo").identifier
    for writer in (3, 40):
        read = []

        def look(page, read=read):
            read.append(page.ink)
            return model.look(page)

        query = Query([render_page(writer, 50, lines=10)], model.preparation, look)
        assert (model.judge(query).reason is None) == (writer == 3)
        assert sum(read) < query.page.ink / 2 if writer == 3 else query.page.ink in read


def test_the_stranger_figures_of_evaluate_are_what_identify_gives(home, tmp_path):
    later = write_collection(tmp_path / "later", writers=12, pages=1, first_page=7, lines=1)
    named = [answer["writer"] is not None for answer in api.identify(later)]
    figures = api.evaluate("demo", data=later)["open_set"]
    assert (figures["strangers_named"]["rate"], figures["strangers_simulated"]) == (np.mean(named[8:]), False)
    assert figures["named_rightly"]["rate"] + figures["named_wrongly"]["rate"] == np.mean(named[:8])


def test_two_hands_on_one_printed_form_are_not_taken_for_one(page, tmp_path):
    def on_form(image):
        for row in range(10, image.height, 24):
            ImageDraw.Draw(image).text((0, row), "o x " * 90, fill=0, font_size=22)
        return image

    one, other = page(1, name="known/1/a.png", change=on_form), page(2, change=on_form)
    assert api.verify(one, other)["likelihood_ratio"] < 10
    assert api.identify(other, known=tmp_path / "known")[0]["writer"] is None


def test_verify_retrieve_explain_and_embed_need_no_model(enrolment, page, tmp_path):
    same, different = api.verify(page(60), page(60, 51)), api.verify(page(60), page(61))
    assert (same["model"], different["likelihood_ratio"] < 1 < same["likelihood_ratio"]) == ("base", True)
    assert api.verify(page(61), page(60))["likelihood_ratio"] == different["likelihood_ratio"]
    assert "writer-003" in api.retrieve(page(3), enrolment / "scans")[0]["image"]
    assert api.explain(page(3), known=enrolment / "scans", out=tmp_path / "report.html")["writer"] == "writer-003"
    assert (tmp_path / "report.html").read_text().count("data:image/png") == 2 + 3 * 3 * 2

    two = page(60, name="two.tif", save_all=True, append_images=[Image.open(page(61))])
    (tmp_path / "empty.png").touch()
    result = widtune_json("embed", page(60, 51), two, tmp_path / "empty.png", "--out", tmp_path / "e.npz", code=1)
    arrays = np.load(tmp_path / "e.npz")
    assert (result["pages"], arrays["pages"].tolist(), arrays["images"][1]) == (3, [1, 1, 2], str(two))
    itself, same, different = arrays["embeddings"] @ arrays["embeddings"][0]
    assert itself == pytest.approx(1, abs=1e-4) and same > different + 0.2


def test_a_model_starts_from_base_once_and_base_itself_never_changes(home, enrolment, page):
    (row,) = api.models()
    assert (row["aliases"], row["parent"], row["writers"]) == (["production"], "base", 8)
    for options, message in (
        ({"model": "demo", "start_from": "base"}, "already a model demo"),
        ({"start_from": "base"}, "Name it with --model"),
        ({"model": "base", "start_from": "base"}, "widtune ships"),
        ({"model": "base"}, "cannot be changed"),
    ):
        with pytest.raises(WidtuneError, match=message):
            api.enroll(enrolment / "scans", **options)
    assert api.enroll(page(40), writer="new", model="copy", start_from="demo")["writers"] == 9


def test_an_exported_file_gives_the_same_answers_without_keras_tensorflow_ray_or_mlflow(home, page, tmp_path):
    file, image = api.export("demo", out=tmp_path / "demo.widtune")["path"], page(3)
    script = (
        "import json, sys; from widtune import api; file, image = sys.argv[1:];"
        "print(json.dumps(api.identify(image, model=file))); api.verify(image, image, model=file);"
        "assert not {'keras', 'tensorflow', 'ray', 'mlflow'} & set(sys.modules);"
        "api.identify(image); api.explain(image, out=file + '.html'); api.enroll(image, writer='x');"
        "assert not {'keras', 'tensorflow', 'ray'} & set(sys.modules)"
    )
    expected = api.identify(image)
    assert b"/scans/" not in Path(file).read_bytes()
    done = subprocess.run([sys.executable, "-c", script, file, image], capture_output=True, text=True)
    assert (done.returncode, json.loads(done.stdout or "null")) == (0, expected), done.stderr


def rezipped(changes):
    with zipfile.ZipFile(BASE_FILE) as old, zipfile.ZipFile(buffer := io.BytesIO(), "w") as new:
        for name, content in ({name: old.read(name) for name in old.namelist()} | changes).items():
            if content is not None:
                new.writestr(name, content)
    return buffer.getvalue()


def pickled():
    np.save(buffer := io.BytesIO(), np.array([print], object))
    return buffer.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        lambda: b"",
        lambda: BASE_FILE.read_bytes()[:5_000_000],
        lambda: (whole := BASE_FILE.read_bytes())[:3_000_000] + b"flipped" + whole[3_000_007:],
        lambda: rezipped({"net.onnx": b"not a graph"}),
        lambda: rezipped({"model.json": b"[]"}),
        lambda: rezipped({"cohort.npy": pickled()}),
    ],
)
def test_a_damaged_model_file_is_refused(content, page, tmp_path):
    (file := tmp_path / "model.widtune").write_bytes(content())
    with pytest.raises(WidtuneError, match="damaged"):
        api.verify(page(1), page(2), model=file)


def test_no_code_in_a_model_file_is_run(page, tmp_path):
    with zipfile.ZipFile(BASE_FILE) as archive:
        stored = json.loads(archive.read("model.json"))
    stored["config"]["extractor"] = "own:build"
    own = {"model.json": json.dumps(stored), "code/own.py": f"open({str(tmp_path / 'ran')!r}, 'w')"}
    (file := tmp_path / "model.widtune").write_bytes(rezipped(own | {"net.onnx": None, "extractor.keras": b""}))
    assert "damaged" in widtune("verify", page(1), page(2), "--model", file, code=1).stderr
    assert not (tmp_path / "ran").exists()
