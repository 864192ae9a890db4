"""The trials of a search under Ray Tune. Each event goes to the journal before anything else happens."""

import json
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import Searcher

from widtune.search.cluster import Resources
from widtune.search.job import Job
from widtune.search.journal import Journal, Outcome, TrialRecord
from widtune.search.proposer import ConfigProposer
from widtune.search.worker import STAGES, asha_metrics, explain_crash, run_trial
from widtune.training.rungs import REDUCTION

RESTARTS = 2
"""How often a trial whose process or node died goes on from its checkpoint."""
LATE_TRIES = 8
"""When time is up and every trial has failed, a search still tries so many for one that works."""


class TrialRunner:
    def __init__(self, journal: Journal, job: Job, limit: int | None, changed: Callable[[TrialRecord], None]) -> None:
        self.journal, self.job, self.changed = journal, job, changed
        self._proposer = ConfigProposer(journal, limit)
        self._interrupted = [trial for trial in journal.trials if not trial.ended]
        self._cleaned: set[int] = set()
        self.fault: OSError | None = None

    def run(self, resources: Resources) -> None:
        trainable = tune.with_parameters(run_trial, job=self.job, threads=resources.cpus)
        with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tune.Tuner(
                tune.with_resources(trainable, {"cpu": resources.cpus, "gpu": resources.gpus}),
                tune_config=tune.TuneConfig(
                    search_alg=_JournalSearcher(self),
                    scheduler=self._scheduler(),
                    num_samples=-1,
                    max_concurrent_trials=resources.at_once,
                    reuse_actors=self.journal.space.reuse_workers,
                    trial_dirname_creator=lambda trial: trial.trial_id,
                ),
                run_config=tune.RunConfig(
                    name="trials",
                    storage_path=scratch,
                    verbose=0,
                    callbacks=[_TrialCallback(self)],
                    stop=_FaultStopper(self),
                    failure_config=tune.FailureConfig(max_failures=RESTARTS),
                ),
            ).fit()
        if self.fault:
            raise self.fault

    def next_trial(self) -> TrialRecord | None:
        tried = len(self.journal.trials) >= LATE_TRIES or any(one.outcome != "failed" for one in self.journal.trials)
        late = time.time() > self.job.deadline and tried
        if self._interrupted:
            trial = self._interrupted.pop(0)
        elif not late and (proposed := self._proposer.propose()):
            self.journal.trials.append(trial := proposed)
        else:
            return None
        trial.outcome = "running"
        self._record(trial)
        return trial

    def on_message(self, trial: TrialRecord, message: dict[str, Any]) -> None:
        if "fault" in message:
            self.fault = OSError(message["fault"])
        elif "progress" in message:
            trial.progress = message["progress"]
        elif "failure" in message:
            self.end(trial, "failed", message["failure"])
        else:
            # A trial that goes on from a checkpoint first repeats its earlier reports.
            report = message["report"]
            trial.reports += [report] if report["round"] == len(trial.reports) else []
            trial.progress = trial.reports[-1]["progress"]
            if report["last"]:
                trial.rows = message.get("rows", [])
                self.end(trial, "finished" if report["complete"] else "out of time")
            else:
                self._record(trial)

    def end(self, trial: TrialRecord, outcome: Outcome, reason: str | None = None) -> None:
        if trial.ended or self.fault:
            return
        trial.outcome, trial.reason = outcome, reason
        self._record(trial)
        leader = None if self.journal.space.grid else self.journal.best(settled=True)
        for loser in self.journal.trials:
            if loser.number not in self._cleaned and loser is not leader and self.journal.is_settled(loser):
                self.job.storage.delete(self.job.checkpoint(loser.number))
                self._cleaned.add(loser.number)

    def _record(self, trial: TrialRecord) -> None:
        try:
            self.journal.write(self.job.storage)
        except OSError as error:
            self.fault = error
        self.changed(trial)

    def _scheduler(self) -> ASHAScheduler | None:
        """With the scores of the trials that ended before a resume, so that it prunes as it would have."""
        if not self.journal.space.prunes:
            return None
        scheduler = _Asha(spared=0 if self.journal.space.cells else None)
        for trial in self.journal.trials:
            if trial.ended:
                past: Any = _EndedTrial(f"past-{trial.number}", {"number": trial.number})
                scheduler.on_trial_add(past, past)
                for report in trial.reports:
                    scheduler.on_trial_result(past, past, asha_metrics(report))
        return scheduler


class _Asha(ASHAScheduler):
    """A space's first listed config is the one to beat. Chance at an early rung must not put a worse in its place."""

    def __init__(self, spared: int | None) -> None:
        super().__init__("stage", "objective", "max", max_t=STAGES + 1, grace_period=1, reduction_factor=REDUCTION)
        self._spared = spared

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        decision = super().on_trial_result(tune_controller, trial, result)
        return self.CONTINUE if trial.config["number"] == self._spared else decision


@dataclass(frozen=True)
class _EndedTrial:
    trial_id: str
    config: dict[str, Any]


class _Unpickled:
    """Tune pickles its plug-ins for a restore of its own. The journal takes that place, so they save nothing."""

    def __init__(self, runner: TrialRunner) -> None:
        super().__init__()
        self.runner = runner

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def __deepcopy__(self, _: Any) -> _Unpickled:
        return self


class _JournalSearcher(_Unpickled, Searcher):
    def suggest(self, trial_id: str) -> Any:
        trial = self.runner.next_trial()
        return {"number": trial.number, "config": trial.config.model_dump_json()} if trial else Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """`_TrialCallback` hears of it."""

    def get_state(self) -> dict[str, Any]:
        return {}

    def save(self, checkpoint_path: str) -> None:
        """See `_Unpickled`."""


class _FaultStopper(_Unpickled, tune.Stopper):
    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self.runner.fault is not None


class _TrialCallback(_Unpickled, tune.Callback):
    def _record(self, trial: Any) -> TrialRecord:
        return self.runner.journal.trials[trial.config["number"]]

    def on_trial_result(self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **_: Any) -> None:
        self.runner.on_message(self._record(trial), json.loads(result["message"]))

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        """One that has neither finished nor failed by now was stopped by ASHA."""
        self.runner.end(self._record(trial), "pruned")

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        reason = explain_crash(trial.get_pickled_error() or RuntimeError("its process was killed"))
        self.runner.end(self._record(trial), "failed", reason)
