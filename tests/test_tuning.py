"""Which trials a search starts and stops, with no Ray running."""

import math
from types import SimpleNamespace

import pytest

from widtune.search.journal import Journal
from widtune.search.space import Space
from widtune.search.storage import Storage
from widtune.search.tuning import LATE_TRIES, Conductor
from widtune.search.worker import asha_metrics, explain_crash


def conductor_of(tmp_path, deadline=math.inf, **space):
    plan = Space.parse({"search": {"learning_rate": {"low": 1e-4, "high": 1e-2}}, **space})
    journal = Journal(id="a", model="m", space_name="s", space=plan, data={}, seed=0)
    job = SimpleNamespace(storage=Storage.at(tmp_path), deadline=deadline, checkpoint="trial-{}".format)
    return Conductor(journal, job, None, lambda trial: None)


@pytest.mark.parametrize(("outcome", "trials"), [("out of time", 1), ("failed", LATE_TRIES)])
def test_once_time_is_up_a_search_only_looks_for_one_trial_that_works(tmp_path, outcome, trials):
    conductor = conductor_of(tmp_path, deadline=0)
    while trial := conductor.next_trial():
        conductor.end(trial, outcome)
    assert len(conductor.journal.trials) == trials


@pytest.mark.parametrize(("cells", "first"), [([{"learning_rate": 1e-3}], "CONTINUE"), ([], "STOP")])
def test_the_first_listed_config_is_never_pruned(tmp_path, cells, first):
    scheduler, decisions = conductor_of(tmp_path, cells=cells)._scheduler(), {}
    for number, smooth in ((1, 0.9), (0, 0.5), (2, 0.6)):
        trial = SimpleNamespace(trial_id=str(number), config={"number": number})
        scheduler.on_trial_add(None, trial)
        report = {"last": False, "kept": {"smooth": smooth}, "progress": 1 / 16}
        decisions[number] = scheduler.on_trial_result(None, trial, asha_metrics(report))
    assert decisions == {1: "CONTINUE", 0: first, 2: "STOP"}


def test_a_worker_that_fails_with_an_error_is_not_said_to_lack_memory():
    died = RuntimeError("The actor died.\nTraceback (most recent call last):\n  File x\nImportError: no data_prep\n")
    assert explain_crash(died) == "Its worker failed: ImportError: no data_prep"
