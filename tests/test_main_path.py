"""prepare → search → MLflow → promote → identify, on the demo."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from PIL import Image
from support import command, free_port, listening, running, wait_for, widtune, widtune_json

from widtune import api
from widtune.api.session import Session


def test_search_prints_its_result_and_no_noise(demo):
    result = json.loads((demo / "stdout").read_text())
    assert (result["model"], result["version"], result["trials"], result["synthetic"]) == ("demo", 1, 3, True)
    assert result["test"]["queries"] == 30
    assert result["test"]["top1"] >= 0.9
    assert result["base"]["won"] and result["base"]["top1"] == result["validation"]["top1"]
    assert result["config"].items() >= result["searched"].items()
    ours = ("Checking ", "Reading ", "Dividing ", "Running ", "Trial ", "Base ", "Testing ")
    assert [line for line in (demo / "stderr").read_text().splitlines() if not line.startswith(ours)] == []


def test_a_search_contacts_and_listens_on_nothing_but_loopback(demo):
    if not (demo / "trace").exists():
        pytest.skip("needs strace")
    addresses = set(re.findall(r'inet_addr\("([^"]+)"\)|inet_pton\(AF_INET6, "([^"]+)"', (demo / "trace").read_text()))
    assert addresses
    assert {four or six for four, six in addresses} <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def test_the_private_parts_of_ray_that_we_replace_still_exist():
    check = "from ray._private import node, ray_constants; node.Node.start_api_server, ray_constants.ENABLE_RAY_CLUSTER"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_mlflow_has_a_parent_a_child_for_each_trial_and_the_reports(searched):
    tracker = Session(searched).tracker
    (parent,) = tracker.find_runs("tags.`widtune.run` = 'search'")
    children = tracker.find_runs(f"tags.`mlflow.parentRunId` = '{parent.info.run_id}'")
    assert len(children) == 4  # With base, which won.
    for run in children:
        assert run.info.status == "FINISHED"
        assert ("tuple_size" in run.data.params) == ("loss" in run.data.metrics) == (run.data.params["refit"] == "net")
        assert set(run.data.metrics) - {"loss"} == {
            "rank",
            "top1",
            "net_top1",
            "smooth",
            "seconds",
            "megapixels_seen",
            "cpu_a_page",
        }
        assert f"/runs/{parent.info.run_id})" in run.data.tags["mlflow.note.content"]
        won = run.data.tags["winner"] == "true"
        assert (
            (run.data.metrics["rank"] == 1)
            == ("(#/models/demo/versions/1)" in run.data.tags["mlflow.note.content"])
            == won
        )
        assert run.data.tags["data_hash"] == parent.data.tags["data_hash"]
        assert run.data.tags["code_version"].startswith("0.")
    assert sum(run.data.tags["winner"] == "true" for run in children) == 1
    assert (parent.data.metrics["test_queries"], parent.data.metrics["base_top1"] > 0.9) == (30, True)
    files = {path.name for path in (searched / "artifacts" / parent.info.run_id).rglob("*")}
    assert {"tuple_size.png", "k.png", "patch_size.png", "patch_count.png", "errors.html", "MLmodel"} <= files
    assert not [name for name in files if name.endswith((".pkl", ".pickle"))]
    assert not list((searched / "searches").rglob("*.npz"))


def test_what_mattered_is_in_the_result_in_runs_and_in_mlflow(demo, searched):
    effects = json.loads((demo / "stdout").read_text())["effects"]
    assert set(effects) > {"refit", "aggregator", "k", "tuple_size", "patch_size", "patch_count"}
    assert api.runs("demo")[0]["effects"] == effects
    assert effects["tuple_size"]["sentence"] in widtune("runs").stdout
    (parent,) = Session(searched).tracker.find_runs("tags.`widtune.run` = 'search'")
    assert f"- {effects['aggregator']['sentence']}" in parent.data.tags["mlflow.note.content"]


def test_a_version_shows_its_score_and_data(searched):
    version = Session(searched).registry.client.get_model_version("demo", "1")
    assert (version.tags["test_queries"], len(version.tags["data_hash"])) == ("30", 64)
    assert version.description.startswith("Made by search, and knows 30 writers. Data: demo (synthetic). Test top-1")


def test_runs_and_models_list_without_keras(searched):
    script = "import sys; from widtune import api; api.runs(); api.models(); assert 'keras' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
    assert [row["winner"] for row in api.runs("demo")] == [True, False, False, False]
    assert re.search(r"demo/1 +production +search +demo \(synthetic\)", widtune("models").stdout)


def test_identify_names_writers_goes_on_past_bad_files_and_exits_1(home, page, tmp_path):
    page(4, name="in/a.PNG")
    (tmp_path / "in" / "empty.png").touch()
    page(5, name="in/z.tif", save_all=True, append_images=[Image.new("L", (400, 400), 250)])
    done = widtune("identify", tmp_path / "in", "--json", "--top", 2, code=1)
    good, empty, first, blank = json.loads(done.stdout)
    assert (good["writer"], good["page"], len(good["candidates"])) == ("writer-004", 1, 2)
    assert (first["writer"], blank["page"], "blank" in blank["error"]) == ("writer-005", 2, True)
    assert done.stderr.splitlines()[::2] == [f"{empty['image']}: the file is empty", "2 skipped."]


def test_the_production_model_loads_in_a_fresh_process_with_the_same_answers(home, page):
    script = (
        "import json, sys, mlflow, pandas; mlflow.set_tracking_uri(sys.argv[1]);"
        "model = mlflow.pyfunc.load_model('models:/demo@production');"
        "print(json.dumps(model.predict(pandas.DataFrame({'image': [open(sys.argv[2], 'rb').read()]}))))"
    )
    image = page(7)
    arguments = [sys.executable, "-c", script, Session(home).tracker.uri, image]
    printed = subprocess.run(arguments, capture_output=True, text=True, cwd=home)
    assert json.loads(printed.stdout or "null") == api.identify(image.read_bytes()), printed.stderr


def test_the_logged_models_signature_names_what_it_answers(home, page):
    from mlflow.models import Model

    (logged,) = (home / "artifacts").rglob("MLmodel")
    assert set(Model.load(logged).signature.outputs.input_names()) >= {*api.identify(page(7))[0], "error"}


def test_a_moved_or_copied_workspace_uses_its_own_files(home, page, tmp_path):
    copy = shutil.copytree(home, tmp_path / "a copy é%20")
    shutil.rmtree(home)
    assert api.identify(page(7), workspace=copy)[0]["writer"] == "writer-007"
    api.enroll(page(40), writer="new", workspace=copy)
    assert not home.exists()


def test_ui_serves_the_workspace_on_loopback(home, tmp_path):
    port = free_port()
    with running(command("ui", "--port", port, "--no-browser"), tmp_path / "log") as process:
        wait_for(lambda: "MLflow is at" in (tmp_path / "log").read_text())
        found = httpx.get(f"http://127.0.0.1:{port}/api/2.0/mlflow/registered-models/get?name=demo", timeout=60)
        assert found.json()["registered_model"]["aliases"] == [{"alias": "production", "version": "1"}]
        process.terminate()
        wait_for(lambda: not listening(port))


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["search", "iam_patches"], 1, "iam is not prepared.*widtune prepare"),
        (["search", "iam_patchs"], 1, "Did you mean 'iam_patches'"),
        (["search", "demo", "--set", "tuplesize=3"], 1, "Did you mean 'tuple_size'"),
        (["search", "demo", "--set", "k"], 2, "KEY=VALUE"),
        (["prepare", "nowhere", "--name", "../up"], 1, "may hold letters"),
    ],
)
def test_a_users_error_is_a_message(arguments, code, message):
    assert re.search(message, widtune(*arguments, code=code).stderr)


def test_processes_that_start_at_once_on_a_new_workspace_all_work():
    processes = [subprocess.Popen(command("models", "--json"), stdout=subprocess.PIPE) for _ in range(3)]
    assert [json.loads(process.communicate()[0]) for process in processes] == [[]] * 3
    assert widtune_json("runs") == []


def test_one_real_passage_gets_one_name_however_it_was_saved(real_data):
    files = [file for file in (real_data.parent / "inputs").glob("*.*") if file.suffix != ".md"]
    answers = {Path(answer["image"]).name: answer for answer in api.identify(files, known=real_data / "csafe")}
    assert answers["clean.png"]["writer"] is not None
    for name, answer in answers.items():
        assert "error" in answer if name.startswith("bad-") else answer["writer"] == answers["clean.png"]["writer"], (
            name
        )
