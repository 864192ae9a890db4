import base64
import csv
import io
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import httpx
import numpy as np
import pytest
from PIL import Image
from support import BIN, command, environment, free_port, listening, running, wait_for

from widtune import api
from widtune.api import WidtuneError
from widtune.api.enrolling import change, derive, without_writers
from widtune.api.session import Session
from widtune.data_prep.synthetic import render_form, write_collection


def named(image, **options):
    return api.identify(image, **options)[0]["writer"]


def production(home):
    session = Session(home)
    return session.load(session.registry.resolve("demo"))


def scaled(zoom):
    return lambda image: image.resize((round(image.width * zoom), round(image.height * zoom)), Image.Resampling.LANCZOS)


def test_strangers_and_scraps_get_no_name(home, page):
    answers = api.identify([page(writer) for writer in range(100, 120)])
    assert sum(answer["writer"] is not None for answer in answers) <= 2
    assert "the hand is probably none of the known writers'" in {answer["reason"] for answer in answers}
    (scrap,) = api.identify(page(3, change=lambda image: image.crop((40, 40, 62, 110))))
    assert (scrap["writer"], scrap["reason"]) == (None, "there is too little writing to tell")
    assert named(page(100), stranger_rate=1) is not None


def test_resolution_skew_and_a_form_around_the_writing_do_not_change_the_name(home, page, tmp_path):
    tags = ({}, {"dpi": (72, 72)}, {"dpi": (600, 600)}, {})
    images = [
        page(6, name=f"{zoom}.png", change=scaled(zoom), **tag)
        for zoom, tag in zip((0.6, 1.33, 2, 4), tags, strict=True)
    ]
    images.append(
        page(6, name="askew.jpg", change=lambda image: image.rotate(5, Image.Resampling.BICUBIC, True, fillcolor=255))
    )
    Image.fromarray(render_form(6, 9, signer=8)).save(tmp_path / "form.png")
    assert [answer["writer"] for answer in api.identify([*images, tmp_path / "form.png"])] == ["writer-006"] * 6


def test_enroll_enroll_forget_identify_and_rollback(home, page):
    assert api.enroll(page(40), writer="007")["parent"] == 1
    second = api.enroll(page(41, name="more/Zoë/1.png").parents[1])
    assert (second["version"], second["parent"], second["production"], second["new_writers"]) == (3, 2, True, ["Zoë"])
    assert [named(page(40, 51)), named(page(41, 51))] == ["007", "Zoë"]
    assert api.enroll(page(40), writer="007")["version"] == 3
    assert "already known as writer 007" in api.enroll(page(40), writer="other")["skipped"][0]["cause"]
    with pytest.raises(WidtuneError, match="dropped the zeros"):
        api.enroll(page(40, 52), writer="7")

    assert api.forget("007")["version"] == 4
    assert [named(page(40, 51)), named(page(41, 51))] == [None, "Zoë"]
    assert "007" not in {entry.writer for entry in production(home).gallery.entries}
    assert len(list((home / "enrolled").iterdir())) == 8 + 1
    assert api.rollback("demo")["left_out"] == ["007"]
    assert {"007", "Zoë"}.isdisjoint(production(home).writers)
    assert api.promote("demo/3")["left_out"] == ["007"]
    assert named(page(40, 51)) is None


def test_two_enrolments_at_once_lose_nothing(home, page, tmp_path):
    with (
        running(command("enroll", page(40), "--writer", "a"), tmp_path / "log") as one,
        running(command("enroll", page(41), "--writer", "b"), tmp_path / "log") as other,
    ):
        assert (one.wait(), other.wait()) == (0, 0)
    assert {"a", "b"} <= set(production(home).writers)


def test_a_change_builds_on_one_that_another_machine_has_registered_but_not_yet_put_in_production(home):
    session, pending = Session(home), []

    def forget_one(identifier):
        if not pending:
            parent = session.registry.resolve("demo")
            theirs = without_writers(identifier, {"writer-001"})
            pending.append(derive(session, parent, theirs, "forget", succeeds=True))
        elif len(pending) == 1:
            session.registry.move_production(pending[0], "forget", "on another machine")
            pending.append(None)
        return without_writers(identifier, {"writer-002"})

    assert change(session, "demo", "forget", forget_one)["parent"] == pending[0].number
    assert {"writer-001", "writer-002", "writer-003"} & set(production(home).writers) == {"writer-003"}


def test_results_can_be_continued_corrected_and_enrolled_and_stay_text(home, page, tmp_path):
    api.enroll(page(40), writer="=1+1")
    out, first = tmp_path / "results.csv", page(40, 51, name="in/1.png")
    api.identify(first.parent, out=out)
    page(41, name="in/2.png")
    out.write_bytes(out.read_bytes() + str(tmp_path / "in" / "2.png").encode() + b",1,wri")
    assert [answer["image"] for answer in api.identify(first.parent, out=out)] == [str(tmp_path / "in" / "2.png")]
    rows = list(csv.reader(io.StringIO(out.read_text("utf-8-sig"))))
    assert [row[2] for row in rows] == ["writer", "'=1+1", ""]
    assert not [cell for row in rows for cell in row if cell.startswith("=")]
    rows[2][2] = "corrected"
    with out.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    assert api.enroll(out)["enrolled"] == ["=1+1", "corrected"]
    (tmp_path / "other.csv").write_text("my,notes\n")
    with pytest.raises(WidtuneError, match="Choose another file"):
        api.identify(first, out=tmp_path / "other.csv")


def test_verify_retrieve_explain_and_evaluate(home, page, tmp_path):
    same, different = api.verify(page(60), page(60, 51)), api.verify(page(60), page(61))
    assert different["likelihood_ratio"] < 1 < same["likelihood_ratio"] <= same["bounds"][1] + 1e-9
    assert "if one person wrote both than" in same["sentence"]

    folder = tmp_path / "among"
    for writer in range(58, 63):
        page(writer, 52, name=f"among/{writer}.png")
    ranked = api.retrieve(page(60), folder)
    assert ranked[0]["image"] == str(folder / "60.png")
    assert len(list((home / "cache" / "embeddings").rglob("*.npz"))) == 5
    assert api.retrieve(page(60), folder) == ranked

    api.enroll(page(40), writer="<script>alert(1)</script>")
    api.explain(page(40, 51), out=tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text()
    assert "<script" not in html
    assert "&lt;script&gt;" in html
    assert html.count("data:image/png") == 2 + 3 * 3 * 2
    assert "not validated for casework" in html

    with pytest.raises(WidtuneError, match=r"no test pages\. Add --data"):
        api.evaluate("demo")
    result = api.evaluate("demo", data=write_collection(tmp_path / "later", writers=4, pages=2, first_page=5))
    assert result["test"]["queries"] == 8
    assert result["retrieval"]["map"] > 0.9
    # The enrolled page is its writer's only one, so there is nothing but itself to score it against.
    (tmp_path / "m.csv").write_text(f"image,writer\n{page(40)},<script>alert(1)</script>\n{page(2)},writer-002\n")
    result = api.evaluate("demo", data=tmp_path / "m.csv")
    assert (result["left_out"], result["test"]["queries"]) == (1, 1)


def test_pairs_at_two_resolutions_are_matched_by_verify_and_by_evaluate(home, page, tmp_path):
    def doubled(image):
        return image.resize((2 * image.width, 2 * image.height))

    pairs = {writer: (page(writer), page(writer, 51, change=doubled)) for writer in range(60, 64)}
    assert all(api.verify(*pair)["likelihood_ratio"] > 1 for pair in pairs.values())
    assert api.verify(pairs[60][1], pairs[63][1])["likelihood_ratio"] < 1
    rows = [f"{image},w{writer}" for writer, pair in pairs.items() for image in pair]
    (tmp_path / "m.csv").write_text("\n".join(["image,writer", *rows]))
    figures = api.evaluate("demo", data=tmp_path / "m.csv")["verification"]
    assert figures["same_pairs"] == 4
    assert figures["equal_error_rate"] < 0.1


def test_promote_refuses_a_worse_model_and_one_that_loses_writers(searched, page):
    session, model = Session(searched), production(searched)
    first = session.registry.resolve("demo")
    order = np.random.default_rng(0).permutation(len(model.gallery.entries))
    shuffled = replace(model.gallery.take(order), entries=model.gallery.entries)
    derive(session, replace(first, tags={**first.tags, "net": "other"}), replace(model, gallery=shuffled), "search")
    with pytest.raises(WidtuneError, match="worse than production"):
        api.promote("demo")
    assert api.evaluate("demo")["test"]["queries"] == 30
    comparison = api.compare("demo/1", "demo/2")
    assert comparison["p_value"] < 0.01
    assert len(comparison["differing"]) >= 20
    api.promote("demo", force=True, why="a trial")
    assert api.rollback("demo")["version"] == 1
    (event,) = api.models()[1]["history"]
    assert (event["why"], event["previous"], bool(event["who"] and event["when"])) == ("a trial (forced)", 1, True)

    api.enroll(page(40), writer="new")
    with pytest.raises(WidtuneError, match="lacks 1 of production's writers: new"):
        api.promote("demo/1")
    session.registry.client.set_registered_model_alias("demo", "production", "1")
    assert named(page(40, 51)) is None
    assert api.rollback("demo")["version"] == 3


def test_two_months_of_retraining_need_no_force(searched, page, tmp_path, without_ray):
    scans = shutil.copytree(searched / "demo" / "scans", tmp_path / "archive")
    api.enroll(page(90), writer="enrolled")
    api.forget("writer-005")
    for month in (1, 2):
        write_collection(scans, writers=2, pages=3, first_writer=28 + 2 * month)
        write_collection(scans, writers=4, pages=1, first_page=2 + month)
        result = api.search(
            "general",
            data=scans,
            name="demo",
            start_from="demo",
            trials=1,
            seed=month,
            minutes=0.001,
            settings={"descriptor": [{"branch": "gradients"}]},
            progress=False,
        )
        assert result["config"]["quantize"] is False  # The demo's, and not the space's.
        assert api.promote("demo")["comparison"]["first"]["queries"] >= 29
    assert [named(page(90, 51)), named(page(33, 51))] == ["enrolled", "writer-033"]
    assert "writer-005" not in production(searched).writers


def test_the_server_answers_200_requests_from_8_clients_across_a_promotion(home, page, tmp_path):
    api.enroll(page(40), writer="new", model="demo/1")
    api.rollback("demo")
    image, port = page(3, change=lambda image: image.crop((0, 0, 900, 200))).read_bytes(), free_port()
    url = f"http://127.0.0.1:{port}"
    with (
        running(command("serve", "--port", port, "--max-megabytes", 1), tmp_path / "log"),
        httpx.Client(timeout=120) as client,
    ):
        wait_for(lambda: listening(port))

        def ask(number):
            if number == 50:
                api.promote("demo/2")
            if number == 190:
                wait_for(lambda: client.get(f"{url}/health").json() == {"status": "ok", "model": "demo/2"})
            return client.post(f"{url}/identify", content=image)

        with ThreadPoolExecutor(8) as clients:
            responses = list(clients.map(ask, range(200)))
        assert {response.status_code for response in responses} == {200}
        assert {(answer["model"], answer["writer"]) for (answer,) in (response.json() for response in responses)} == {
            ("demo/1", "writer-003"),
            ("demo/2", "writer-003"),
        }
        assert responses[190].json() == [{**api.identify(image)[0], "model": "demo/2"}]
        assert "/identify" in client.get(f"{url}/openapi.json").json()["paths"]
        assert client.post(f"{url}/identify", content=b"text").status_code == 422
        assert client.post(f"{url}/identify", content=bytes(1_100_000)).status_code == 413
        assert client.get(f"{url}/health", headers={"Host": "elsewhere.example"}).status_code == 400


def test_beyond_loopback_the_server_needs_a_token(home, page):
    from fastapi.testclient import TestClient

    from widtune.serving import create_app, serve
    from widtune.serving.follower import Follower

    with pytest.raises(WidtuneError, match="needs a token"):
        serve(host="0.0.0.0")
    client = TestClient(create_app(Follower(Session(home), None), token="secret", hosts=["testserver"], megabytes=5))
    headers = ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer secret"})
    assert [client.post("/identify", content=page(3).read_bytes(), headers=sent).status_code for sent in headers] == [
        401,
        401,
        200,
    ]


def test_mlflows_own_server_gives_the_same_answers(home, page, tmp_path):
    image, port = page(3).read_bytes(), free_port()
    serve = [
        BIN / "mlflow",
        "models",
        "serve",
        "-m",
        "models:/demo@production",
        "--env-manager",
        "local",
        "-h",
        "127.0.0.1",
        "-p",
        port,
    ]
    with running(serve, tmp_path / "log", env=environment(MLFLOW_TRACKING_URI=Session(home).tracker.uri), cwd=tmp_path):
        wait_for(lambda: listening(port))
        records = {"dataframe_records": [{"image": base64.b64encode(image).decode()}]}
        response = httpx.post(f"http://127.0.0.1:{port}/invocations", json=records, timeout=120)
    assert response.json()["predictions"] == api.identify(image)
