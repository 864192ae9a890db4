"""A two-node Ray cluster, S3 storage and a team's MLflow server on PostgreSQL, all on loopback."""

import json
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import httpx
import psutil
import pytest
from support import ROOT, command, environment, free_port, kill_tree, listening, running, wait_for

from widtune import api
from widtune.api import WidtuneError
from widtune.api.session import Session
from widtune.search.cluster import import_ray
from widtune.search.journal import Journal
from widtune.search.storage import Storage

SPACE = """
trials: 2
early_stopping: false
fixed: {batch_size: 12, megapixels: 20, descriptor: [{}]}
search: {tuple_size: [2, 3]}
"""


def program(name):
    found = shutil.which(
        name, path=os.pathsep.join([*map(str, Path("/usr/lib/postgresql").glob("*/bin")), os.environ["PATH"]])
    )
    return found or pytest.skip(f"needs the {name} server")


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def s3(stack, tmp_path, monkeypatch):
    port, secret = free_port(), secrets.token_hex()
    variables = environment(
        MINIO_ROOT_USER="tester", MINIO_ROOT_PASSWORD=secret, MINIO_UPDATE="off", MINIO_BROWSER="off"
    )
    server = [
        program("minio"),
        "server",
        "--quiet",
        "--address",
        f"127.0.0.1:{port}",
        "--certs-dir",
        tmp_path / "certs",
        tmp_path / "s3",
    ]
    stack.enter_context(running(server, tmp_path / "s3.log", env=variables))
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "tester")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", secret)
    wait_for(lambda: listening(port) and httpx.get(f"http://127.0.0.1:{port}/minio/health/cluster").is_success)


@pytest.fixture
def postgres(stack, tmp_path):
    initdb, folder, port = program("initdb"), Path(stack.enter_context(tempfile.TemporaryDirectory())), free_port()
    (folder / "password").write_text(password := secrets.token_hex())
    # PostgreSQL refuses to run as root.
    user = {"user": "nobody", "cwd": folder} if os.geteuid() == 0 else {}
    if user:
        shutil.chown(folder, "nobody")
    create = [
        initdb,
        "-D",
        folder / "data",
        "-U",
        "mlflow",
        "-A",
        "scram-sha-256",
        "--pwfile",
        folder / "password",
        "--no-sync",
    ]
    subprocess.run(create, check=True, capture_output=True, **user)
    server = [program("postgres"), "-D", folder / "data", "-h", "127.0.0.1", "-p", port, "-k", folder, "-F"]
    stack.enter_context(running(server, tmp_path / "postgres.log", **user))
    wait_for(lambda: "ready to accept" in (tmp_path / "postgres.log").read_text())
    return {"PGHOST": "127.0.0.1", "PGPORT": port, "PGUSER": "mlflow", "PGPASSWORD": password, "PGDATABASE": "postgres"}


@pytest.fixture
def start_mlflow(stack, s3, postgres, tmp_path, monkeypatch):
    """Starts the server as mlflow/compose.yaml does, as often as it is called."""
    pytest.importorskip("psycopg2", reason="needs the team extra")
    port, password = free_port(), secrets.token_hex()
    settings = {"MLFLOW_AUTH_ADMIN_PASSWORD": password, "MLFLOW_FLASK_SERVER_SECRET_KEY": secrets.token_hex()}
    variables = environment(**postgres, **settings, BUCKET="widtune", PORT=port, WORKERS=1)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "admin")
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", password)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "team")

    def start():
        script = ["bash", ROOT / "mlflow" / "serve.sh"]
        server = stack.enter_context(running(script, tmp_path / "mlflow.log", env=variables, cwd=tmp_path))
        wait_for(lambda: listening(port) or server.poll() is not None)
        assert server.poll() is None, (tmp_path / "mlflow.log").read_text()
        return server

    return start


@pytest.fixture
def make_cluster(stack, monkeypatch):
    def make(**node):
        import_ray(one_machine=True)
        from ray.cluster_utils import Cluster

        monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
        options = {"num_cpus": 1, "object_store_memory": 2**27, **node}
        scratch = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        monkeypatch.setenv("RAY_TMPDIR", scratch)
        cluster = Cluster(initialize_head=True, head_node_args={**options, "include_dashboard": False})
        stack.callback(cluster.shutdown)
        return cluster, options

    return make


def test_a_search_outlasts_a_node_the_tracking_server_and_the_drivers_machine(
    start_mlflow, make_cluster, tiny, tmp_path, page, capsys
):
    server = start_mlflow()
    # Not an admin, to whom the server says "forbidden" of whatever does not exist yet.
    member = {"username": "member", "password": secrets.token_hex()}
    users = f"{os.environ['MLFLOW_TRACKING_URI']}/api/2.0/mlflow/users/create"
    httpx.post(
        users, json=member, auth=("admin", os.environ["MLFLOW_TRACKING_PASSWORD"]), timeout=60
    ).raise_for_status()
    os.environ.update(MLFLOW_TRACKING_USERNAME=member["username"], MLFLOW_TRACKING_PASSWORD=member["password"])
    cluster, options = make_cluster()
    doomed = cluster.add_node(**options)
    (tmp_path / "space.yaml").write_text(SPACE)
    storage = "s3://widtune/searches"
    search = [
        "search",
        tmp_path / "space.yaml",
        "--data",
        tiny.path.parents[1] / "tiny",
        "--address",
        cluster.address,
        "--storage",
        storage,
    ]

    def journal():
        names = [name for name in Storage.at(storage).names("space") if name.startswith("journal")]
        return Journal.read(Storage.at(storage), "space", names[0]) if names else None

    with running(command(*search), tmp_path / "log") as driver:
        wait_for(
            lambda: (
                driver.poll()
                or ((found := journal()) and [bool(trial.reports) for trial in found.trials] == [True] * 2)
            )
        )
        assert driver.poll() is None, (tmp_path / "log").read_text()
        assert len(list((tmp_path / "cache" / "widtune").iterdir())) == 2
        before = journal()
        kill_tree(server)
        for process in psutil.Process(doomed.all_processes["raylet"][0].process.pid).children(recursive=True):
            process.send_signal(signal.SIGKILL)
        cluster.remove_node(doomed, allow_graceful=False)
        assert driver.wait(300) == 1
    assert "it does not answer" in (tmp_path / "log").read_text()
    assert [trial.outcome for trial in journal().trials] == ["finished"] * 2
    assert [trial.reports[0] for trial in journal().trials] == [trial.reports[0] for trial in before.trials]

    start_mlflow()
    shutil.rmtree(tmp_path / "home")
    resumed = subprocess.run(command(*search, "--resume", "--json"), capture_output=True, text=True)
    assert json.loads(resumed.stdout or "{}").get("version") == 1, resumed.stderr
    tracker = Session(None).tracker
    runs = tracker.find_runs("")
    assert [run.info.status for run in runs] == ["FINISHED"] * 3
    for run in runs:
        steps = [point.step for point in tracker.client.get_metric_history(run.info.run_id, "top1")]
        assert len(set(steps)) == len(steps) == (0 if run.data.tags["widtune.run"] == "search" else 3)
    assert not (tmp_path / "home" / "mlflow.db").exists()
    api.promote("space")
    assert api.identify(page(2), stranger_rate=1)[0]["writer"] == "writer-002"
    api.ui(browser=False)
    assert capsys.readouterr().out.startswith(
        f"{os.environ['MLFLOW_TRACKING_URI']}/#/experiments/{tracker.experiment}/"
    )
    os.environ["MLFLOW_TRACKING_PASSWORD"] = "not the password"
    with pytest.raises(WidtuneError, match="refused the login"):
        api.models()


def test_a_set_up_that_cannot_work_says_why(make_cluster, tiny, tmp_path, monkeypatch):
    said = []

    def refusal(*options):
        search = command("search", "general", "--data", tiny.path.parents[1] / "tiny", *options)
        done = subprocess.run(search, capture_output=True, text=True, timeout=90)
        assert done.returncode == 1
        said[:] = done.stderr.splitlines()
        return said[-1]

    assert "No Ray cluster answers" in refusal("--address", f"127.0.0.1:{free_port()}")
    keys = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}",
        "AWS_ACCESS_KEY_ID": "a",
        "AWS_SECRET_ACCESS_KEY": "b",
    }
    for name, value in keys.items():
        monkeypatch.setenv(name, value)
    assert "cannot be reached" in refusal("--storage", "s3://widtune/searches")

    cluster, options = make_cluster(num_gpus=1)
    assert "no node has more than 1 GPUs" in refusal("--address", cluster.address, "--gpus", 2)
    if not shutil.which("nvidia-smi"):
        assert "Keras cannot use it" in refusal("--address", cluster.address, "--gpus", 1)
        (tmp_path / "sees.py").write_text(
            "import os\ndef gpus(config): raise ValueError(f'It sees {os.environ.get(\"CUDA_VISIBLE_DEVICES\")!r}')"
        )
        monkeypatch.chdir(tmp_path)
        assert "It sees ''" in refusal("--address", cluster.address, "--trials", 1, "--set", "extractor=sees:gpus")
        assert sum(line.startswith("Training on the CPU: Ray found a GPU") for line in said) == 1
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("import sys; sys.modules['widtune'] = None")
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", str(tmp_path / "site"))
        cluster.add_node(**options)
    assert "widtune is not installed there" in refusal("--address", cluster.address)
