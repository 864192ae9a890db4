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

from widtune.config import Config
from widtune.search.cluster import Resources
from widtune.search.job import Job
from widtune.search.journal import BAR, Journal, Outcome, TrialRecord
from widtune.search.proposer import ConfigProposer
from widtune.search.selection import beats, contenders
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
        self._interrupted = [trial for trial in journal.records if not trial.ended]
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
        elif self.journal.trials and not self.journal.space.grid and BAR not in self.journal.extras:
            first = self.journal.trials[0].config
            base = Config(refit="none", **first.model_dump(include={"subset", "writers", "seed", "stranger_rate"}))
            trial = self.journal.extras[BAR] = TrialRecord(number=BAR, values={}, config=base)
        elif not late and (proposed := self._proposer.propose()):
            self.journal.trials.append(trial := proposed)
        elif not (late or self.waiting) and (finalist := self._finalist()):
            config = finalist.config.changed(seed=finalist.config.seed + 1)
            trial = TrialRecord(number=-2 - finalist.number, values=finalist.values, config=config)
            self.journal.extras[trial.number] = trial
        else:
            return None
        trial.outcome = "running"
        self._record(trial)
        return trial

    @property
    def waiting(self) -> bool:
        """The finalists are known only once every trial has ended."""
        unended = any(not one.ended for one in self.journal.records if one.number >= BAR)
        return unended and bool(self.journal.space.finalists) and time.time() < self.job.deadline

    def _finalist(self) -> TrialRecord | None:
        journal = self.journal
        repeated = sum(number < BAR for number in journal.extras)
        if journal.space.grid or journal.space.seeds or repeated >= journal.space.finalists:
            return None
        equals = contenders(journal)
        # Base's own blocks depend on no seed.
        fitted = (one for one in equals if len(equals) > 1 and any(block.refit for block in one.config.blocks))
        return next((one for one in fitted if -2 - one.number not in journal.extras), None)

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
        journal = self.journal
        standing = (one for one in journal.ranking() if journal.is_settled(one) and not one.discarded)
        leader = None if journal.space.grid else next(standing, None)
        for one in journal.trials:
            if not one.discarded and one is not leader and journal.is_settled(one):
                level = leader and one.outcome == "finished" and not beats(journal, leader, one)
                if not level:
                    one.discarded = True
                    self._record(one, quiet=True)
                    self.job.storage.delete(self.job.checkpoint(one.number))

    def _record(self, trial: TrialRecord, *, quiet: bool = False) -> None:
        try:
            self.journal.write(self.job.storage)
        except OSError as error:
            self.fault = error
        if not quiet:
            self.changed(trial)

    def _scheduler(self) -> ASHAScheduler | None:
        """With the scores of the trials that ended before a resume, so that it prunes as it would have."""
        if not self.journal.space.prunes:
            return None
        scheduler = ASHAScheduler("stage", "objective", "max", STAGES + 1, 1, REDUCTION)
        for trial in self.journal.trials:
            if trial.ended:
                past: Any = _EndedTrial(f"past-{trial.number}", {"number": trial.number})
                scheduler.on_trial_add(past, past)
                for report in trial.reports:
                    scheduler.on_trial_result(past, past, asha_metrics(report))
        return scheduler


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
        if trial:
            return {"number": trial.number, "config": trial.config.model_dump_json()}
        return None if self.runner.waiting else Searcher.FINISHED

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
        return self.runner.journal.record(trial.config["number"])

    def on_trial_result(self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **_: Any) -> None:
        self.runner.on_message(self._record(trial), json.loads(result["message"]))

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        """One that has neither finished nor failed by now was stopped by ASHA."""
        self.runner.end(self._record(trial), "pruned")

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        reason = explain_crash(trial.get_pickled_error() or RuntimeError("its process was killed"))
        self.runner.end(self._record(trial), "failed", reason)
