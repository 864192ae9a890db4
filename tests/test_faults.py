"""Searches that are interrupted, starved or cut off, as real processes."""

import json
import signal
import subprocess
import textwrap

import pytest
from support import command, running, wait_for, widtune, widtune_json

from widtune import api
from widtune.api import WidtuneError
from widtune.api.session import Session
from widtune.search.journal import Journal
from widtune.search.storage import Storage

SPACE = """
trials: 2
early_stopping: false
fixed: {decision: mean, query_patches: 8, batch_size: 12, megapixels: 22, strangers: 0}
cells: [{megapixels: 0.001}]
search: {tuple_size: [2, 3]}
"""


def arguments(tmp_path, tiny, space=SPACE):
    (tmp_path / "space.yaml").write_text(textwrap.dedent(space))
    return ["search", tmp_path / "space.yaml", "--data", tiny.path.parents[1] / "tiny"]


def journal(tmp_path, name="space"):
    return Journal.read(Storage.at(tmp_path / "home" / "searches"), name)


def runs_by_key(tmp_path):
    tracker = Session(tmp_path / "home").tracker
    runs = tracker.find_runs("tags.`widtune.run` != ''")
    for run in runs:
        for metric in run.data.metrics:
            steps = [point.step for point in tracker.client.get_metric_history(run.info.run_id, metric)]
            assert len(steps) == len(set(steps)), metric
    assert len({run.data.tags["widtune.run"] for run in runs}) == len(runs)
    return {run.data.tags["widtune.run"]: run for run in runs}


def test_a_search_goes_on_after_ctrl_c_sigterm_and_sigkill(tmp_path, tiny):
    search = [*arguments(tmp_path, tiny), "--cpus", 1.5]  # One trial at a time.

    def rounds():
        found = journal(tmp_path)
        return len(found.trials[1].reports) if found and len(found.trials) > 1 else -1

    for stop, seen in ((signal.SIGINT, 0), (signal.SIGTERM, 1), (signal.SIGKILL, 2)):
        with running(command(*search, *["--resume"] * (seen > 0)), tmp_path / "log") as process:
            wait_for(lambda seen=seen: rounds() >= seen)
            if stop == signal.SIGKILL:
                wait_for(lambda: runs_by_key(tmp_path)["1"].info.status == "RUNNING")
            process.send_signal(stop)
            assert process.wait(60) != 0
        api.runs()
        assert "RUNNING" not in {run.info.status for run in runs_by_key(tmp_path).values()}
    assert "Traceback" not in (tmp_path / "log").read_text()
    assert runs_by_key(tmp_path)["1"].info.status == "KILLED"
    before = journal(tmp_path)

    space, data = search[1], search[3]
    with pytest.raises(WidtuneError, match="Add --resume"):
        api.search(space, data=data, progress=False)
    with pytest.raises(WidtuneError, match="space or its settings changed"):
        api.search(space, data=data, settings={"batch_size": 6}, resume=True, progress=False)
    with pytest.raises(WidtuneError, match="data changed"):
        api.search(space, data=api.prepare(data, name="other", progress=False)["name"], resume=True, progress=False)

    assert widtune_json(*search, "--resume")["version"] == 1
    after = journal(tmp_path)
    assert after.trials[0].reports == before.trials[0].reports
    assert after.trials[1].reports[:2] == before.trials[1].reports[:2]
    assert {key: run.info.status for key, run in runs_by_key(tmp_path).items()} == dict.fromkeys(
        ("search", "0", "1"), "FINISHED"
    )


FAULTY = """
import os, signal
import numpy as np

def greedy(config):
    np.ones(2**50, np.uint8)

def killed(config):
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_bad_trial_fails_alone_and_each_end_looks_different(tmp_path, tiny, ray_running):
    (tmp_path / "faulty.py").write_text(FAULTY)
    space = """
    trials: 5
    fixed: {decision: mean, query_patches: 8, batch_size: 12, megapixels: 9}
    cells:
      - {tuple_size: 2}
      - {learning_rate: 1e38, schedule: constant}
      - {extractor: "faulty:greedy"}
      - {extractor: "faulty:killed"}
      - {learning_rate: 1e-9}
    """
    _, path, _, data = arguments(tmp_path, tiny, space)
    assert api.search(path, data=data, progress=False)["searched"] == {"tuple_size": 2}
    runs = runs_by_key(tmp_path)
    seen = [(runs[key].info.status, runs[key].data.tags["outcome"]) for key in "01234"]
    assert seen == [("FINISHED", "finished"), *[("FAILED", "failed")] * 3, ("FINISHED", "pruned")]
    for key, words in zip("123", ("NaN", "ran out of memory", "process died"), strict=True):
        assert words in runs[key].data.tags["reason"]
    assert runs["4"].info.run_name == "trial 4 (pruned)"


def test_if_every_trial_fails_nothing_is_registered(tmp_path, tiny):
    search = arguments(tmp_path, tiny, "trials: 1\nfixed: {learning_rate: 1e38, schedule: constant}")
    assert "Every trial failed" in widtune(*search, code=1).stderr
    assert api.models() == []
    assert runs_by_key(tmp_path)["search"].info.status == "FAILED"


def test_two_searches_at_once_on_a_new_workspace_each_register_when_time_runs_out(tmp_path, tiny):
    search = [*arguments(tmp_path, tiny, "fixed: {megapixels: 1e6}"), "--minutes", 0.1, "--json"]
    with (
        running(command(*search, "--name", "one"), tmp_path / "log") as one,
        running(command(*search, "--name", "two"), tmp_path / "log") as two,
    ):
        wait_for(lambda: journal(tmp_path, "one"))
        with pytest.raises(WidtuneError, match="already running"):
            api.search(search[1], data="tiny", name="one")
        assert (one.wait(), two.wait()) == (0, 0), (tmp_path / "log").read_text()
    assert [(row["model"], row["version"]) for row in api.models()] == [("one", 1), ("two", 1)]
    assert {trial.outcome for trial in journal(tmp_path, "one").trials} == {"out of time"}


def test_a_full_disk_stops_the_search_and_loses_nothing(tmp_path, tiny, small_disk):
    search = [*arguments(tmp_path, tiny), "--set", "megapixels=0.001", "--cpus", 1.5, "--storage", small_disk]
    (small_disk / "filler").write_bytes(bytes(19_500_000))
    assert "No space left" in widtune(*search, code=1).stderr
    assert "RUNNING" not in {run.info.status for run in runs_by_key(tmp_path).values()}
    (small_disk / "filler").unlink()
    assert json.loads(widtune(*search, "--resume", "--json").stdout)["version"] == 1
    assert {run.data.tags["outcome"] for run in runs_by_key(tmp_path).values()} == {"finished"}


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=20000000", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("needs the right to mount a small disk")
    yield disk
    subprocess.run(["umount", "-l", disk], check=True)
