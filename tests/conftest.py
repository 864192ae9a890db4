import json
import os
import shutil
import subprocess
import sys
from contextlib import nullcontext
from itertools import zip_longest
from pathlib import Path

import pytest
from filelock import FileLock
from support import command, environment

from widtune.environment import configure

configure()
# No test may reach a developer's own workspace or server, or a cloud's metadata service.
for name in [
    name for name in os.environ if name.startswith(("MLFLOW_TRACKING", "MLFLOW_EXPERIMENT", "WIDTUNE_", "AWS_"))
]:
    del os.environ[name]
os.environ.update(AWS_EC2_METADATA_DISABLED="true", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", HF_HUB_OFFLINE="1")
# Each of the two test processes keeps to one core.
os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"), "1"))


def pytest_addoption(parser):
    parser.addoption("--real-data", type=Path, help="a folder of real handwriting, laid out as docs/benchmarks.md says")


def pytest_collection_modifyitems(items):
    """The longest tests first, a short one after each, so that both test processes end together."""
    long = ("outlasts", "prints_its_result", "goes_on_after", "pages_on", "cannot_work", "fails_alone", "two_searches")
    slow = [item for word in long for item in items if word in item.name]
    rest = [item for item in items if item not in slow]
    items[:] = [item for pair in zip_longest(slow, rest) for item in pair if item is not None]


@pytest.fixture(scope="session")
def real_data(request):
    folder = request.config.getoption("--real-data")
    if folder is None or not folder.is_dir():
        pytest.skip("needs --real-data")
    return folder.resolve()


@pytest.fixture(autouse=True)
def own_workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("WIDTUNE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Six synthetic writers, prepared."""
    from widtune.data_prep.prepare import prepare
    from widtune.data_prep.synthetic import write_collection

    folder = tmp_path_factory.mktemp("tiny")
    return prepare(
        write_collection(folder / "tiny", writers=6, pages=3, lines=3), folder / "sets" / "tiny", progress=False
    )


@pytest.fixture(scope="session")
def make_trial(tiny, tmp_path_factory):
    from widtune.config import Config
    from widtune.evaluation.corpus import Corpus
    from widtune.training.data import load_data
    from widtune.training.trial import Trial

    cache = tmp_path_factory.mktemp("cache")

    def make(dataset=tiny, **settings):
        config = Config.parse({"megapixels": 0.3, "batch_size": 6, "descriptor": [{}], **settings})
        return Trial(config, load_data(Corpus([dataset]), config, "short", cache), cache)

    return make


def once(tmp_path_factory, name, make):
    """A folder that `make` fills, once for all test processes."""
    folder = tmp_path_factory.getbasetemp()
    folder = (folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder) / name
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            folder.mkdir()
            make(folder)
    return folder


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """A small demo search from the command line. Under strace, if there is one."""

    def search(folder):
        trace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect,bind,sendto,sendmsg", "-o", folder / "trace"]
        options = ["--trials", 3, "--set", "megapixels=4", "--json", "--workspace", folder / "home"]
        # The search must keep to loopback by itself, without the variables set above.
        bare = {
            name: value
            for name, value in environment().items()
            if not name.startswith(("RAY_", "MLFLOW_", "ORT_", "OMP_"))
        }
        # As in a clone after `pip install .`: the current folder holds a widtune that is not the installed one.
        (folder / "widtune").mkdir()
        (folder / "widtune" / "__init__.py").write_text("raise ImportError('not the installed widtune')")
        with (folder / "stdout").open("w") as out, (folder / "stderr").open("w") as err:
            traced = (trace if shutil.which("strace") else []) + command("search", "demo", *options)
            subprocess.run(traced, stdout=out, stderr=err, env=bare, cwd=folder)

    folder = once(tmp_path_factory, "demo", search)
    assert (folder / "stdout").read_text(), (folder / "stderr").read_text()
    return folder


@pytest.fixture
def searched(demo, tmp_path):
    """This test's workspace: a copy of the demo's, with demo/1 in production."""
    from widtune import api

    shutil.copytree(demo / "home", tmp_path / "home")
    api.promote("demo")
    return tmp_path / "home"


@pytest.fixture(scope="session")
def enrolment(tmp_path_factory):
    """`scans` of eight synthetic writers, and a workspace `home` in which they are enrolled from base as demo/1."""
    from widtune import api
    from widtune.data_prep.synthetic import write_collection

    def enroll(folder):
        scans = write_collection(folder / "scans", writers=8, pages=1)
        api.enroll(scans, model="demo", start_from="base", workspace=folder / "home")

    return once(tmp_path_factory, "enrolment", enroll)


@pytest.fixture
def home(enrolment, tmp_path):
    """This test's workspace, with a model that needed no search."""
    return shutil.copytree(enrolment / "home", tmp_path / "home")


@pytest.fixture
def without_ray(monkeypatch):
    """Searches run their trials in this process, which has Keras already. Other tests run them under Ray."""
    from widtune.search import cluster, job, remote_process, tuning, worker

    def run(runner, resources):
        while trial := runner.next_trial():
            monkeypatch.setattr("ray.tune.report", lambda said: runner.on_message(trial, json.loads(said["message"])))
            worker.run_trial({"number": trial.number, "config": trial.config.model_dump_json()}, runner.job, 1)

    monkeypatch.setattr(cluster, "connected", lambda address: nullcontext())
    monkeypatch.setattr(cluster, "working_nodes", lambda: [{"Resources": {"CPU": 1}}])
    monkeypatch.setattr(cluster, "on_every_node", lambda function: [function()])
    monkeypatch.setattr(tuning.TrialRunner, "run", run)
    monkeypatch.setattr(remote_process.RemoteProcess, "begin", lambda *_: None)
    monkeypatch.setattr(remote_process.RemoteProcess, "call", lambda _, function, *arguments: function(*arguments))
    monkeypatch.setattr(job, "_limit_devices", lambda threads: None)
    monkeypatch.setattr("sys.path", sys.path[:])


@pytest.fixture(scope="module")
def ray_running():
    """Searches in this process join this Ray, and save starting their own."""
    from widtune.search.cluster import connected

    with connected(None):
        yield


@pytest.fixture
def page(tmp_path):
    """Writes a new synthetic page. `home` knows writers 0 to 7, and `searched` 0 to 29."""
    from PIL import Image

    from widtune.data_prep.synthetic import render_page

    def write(writer, number=50, name=None, change=lambda image: image, **options):
        path = tmp_path / (name or f"{writer}-{number}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        change(Image.fromarray(render_page(writer, number))).save(path, **options)
        return path

    return write
