"""Which trials a search starts and stops, with no Ray running."""

import math
import time
from types import SimpleNamespace

import pytest

from widtune.search.journal import BAR, Journal, TrialRecord
from widtune.search.progress import Progress
from widtune.search.selection import winner_of
from widtune.search.space import Space
from widtune.search.storage import Storage
from widtune.search.tuning import LATE_TRIES, TrialRunner
from widtune.search.worker import asha_metrics, explain_crash


def runner_of(tmp_path, deadline=math.inf, limit=None, **space):
    plan = Space.parse({"search": {"learning_rate": {"low": 1e-4, "high": 1e-2}}, **space})
    journal = Journal(id="a", model="m", space_name="s", space=plan, data={}, seed=0)
    job = SimpleNamespace(storage=Storage.at(tmp_path), deadline=deadline, checkpoint="trial-{}".format)
    return TrialRunner(journal, job, limit, lambda trial: None)


@pytest.mark.parametrize(("outcome", "trials"), [("out of time", 1), ("failed", LATE_TRIES)])
def test_once_time_is_up_a_search_only_looks_for_one_trial_that_works(tmp_path, outcome, trials):
    runner = runner_of(tmp_path, deadline=0)
    while trial := runner.next_trial():
        runner.end(trial, outcome)
    assert len(runner.journal.trials) == trials


def test_no_config_is_spared_pruning(tmp_path):
    scheduler, decisions = runner_of(tmp_path, cells=[{"learning_rate": 1e-3}])._scheduler(), {}
    for number, smooth in ((1, 0.9), (0, 0.5)):
        trial = SimpleNamespace(trial_id=str(number), config={"number": number})
        scheduler.on_trial_add(None, trial)
        report = {"last": False, "kept": {"smooth": smooth}, "progress": 1 / 16}
        decisions[number] = scheduler.on_trial_result(None, trial, asha_metrics(report))
    assert decisions == {1: "CONTINUE", 0: "STOP"}


def searched_with(tmp_path, outcomes, **space):
    """`outcomes` has, by record number, how many of 200 writers are missed and the CPU cost."""
    runner = runner_of(tmp_path, limit=sum(number >= 0 for number in outcomes), **space)
    while trial := runner.next_trial():
        errors, cost = outcomes[trial.number]
        hits = [0] * errors + [1] * (200 - errors)
        kept = {"top1": 1 - errors / 200, "smooth": 1 - errors / 200, "by_writer": [hits, hits], "cpu_a_page": cost}
        runner.on_message(
            trial, {"report": {"round": 0, "kept": kept, "seconds": 1, "progress": 1, "last": True, "complete": True}}
        )
    return winner_of(runner.journal).number


@pytest.mark.parametrize(
    ("outcomes", "space", "winner"),
    [
        ({BAR: (20, 1), 0: (18, 2), 1: (40, 1)}, {}, BAR),
        ({BAR: (20, 1), 0: (18, 2), 1: (40, 1)}, {"fixed": {"weights": None}}, 0),
        ({BAR: (20, 1), 0: (40, 1), 1: (4, 3), 2: (12, 1)}, {}, 1),
        ({BAR: (20, 1), 0: (6, 3), 1: (7, 2), 2: (8, 1.9)}, {}, 1),
        ({BAR: (30, 1), 0: (4, 2), 1: (6, 2), -2: (14, 2), -3: (6, 2)}, {"finalists": 2}, 1),
    ],
)
def test_the_winner_beats_base_and_of_equals_is_the_cheapest_over_two_seeds(tmp_path, outcomes, space, winner):
    assert searched_with(tmp_path, outcomes, **space) == winner


def test_settings_are_compared_where_every_trial_was_still_running(tmp_path):
    """The survivors end far above the pruned, whatever their setting."""
    journal = runner_of(tmp_path, search={"k": [4, 8]}).journal
    for number in range(8):
        outcome, scores = ("finished", (0.5, 0.9)) if number % 2 else ("pruned", (0.5,))
        reports = [
            {"kept": {"top1": top1, "smooth": 0, "queries": 900}, "seconds": 1, "progress": share, "last": share == 1}
            for top1, share in zip(scores, (0.25, 1), strict=False)
        ]
        values = {"k": (4, 8)[number % 2]}
        config = journal.space.config(values)
        journal.trials.append(
            TrialRecord(number=number, values=values, config=config, outcome=outcome, reports=reports)
        )
    assert journal.effects()["k"]["effect"] == pytest.approx(0)
    assert journal.budget_compared() == "after 25% of each trial's budget"


def test_a_log_hears_of_progress_between_scores(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("widtune.search.progress.SILENCE_SECONDS", 0.05)
    runner = runner_of(tmp_path)
    runner.on_message(runner.next_trial(), {"progress": 0.4})
    with Progress(runner.journal, 8, math.inf, quiet=False).heartbeat():
        time.sleep(0.5)
    assert "trial 0 running at 40%, 0 of 8 trials done" in capsys.readouterr().err


def test_a_worker_that_fails_with_an_error_is_not_said_to_lack_memory():
    died = RuntimeError("The actor died.\nTraceback (most recent call last):\n  File x\nImportError: no data_prep\n")
    assert explain_crash(died) == "Its worker failed: ImportError: no data_prep"
