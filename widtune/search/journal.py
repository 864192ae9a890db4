"""The record of a search. It lives in storage and is the truth: MLflow, Optuna and ASHA are all rebuilt from it."""

from statistics import fmean
from typing import Any, Literal

from pydantic import BaseModel, Field

from widtune.config import Config
from widtune.evaluation.effects import Effect, Scored, effect_of
from widtune.search.space import Space, Values
from widtune.search.storage import Storage

Outcome = Literal["running", "finished", "pruned", "out of time", "failed", "killed"]
OWN = "journal.json"
"""The journal's name in a workspace's own storage."""
BAR = -1
"""The number of base's record. That of the second seed of trial n is -2 - n."""


def shown(kept: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in kept.items() if name != "by_writer"}


class TrialRecord(BaseModel):
    number: int
    values: Values
    """The settings that the search chose."""
    config: Config
    outcome: Outcome = "running"
    reason: str | None = None
    reports: list[dict[str, Any]] = Field(default_factory=list)
    rows: list[dict[str, Any]] = Field(default_factory=list)
    """In a grid, its scores on the test split."""
    progress: float = 0.0
    """The share of its budget that it has trained on."""
    discarded: bool = False
    """Its checkpoint is gone, so it cannot win."""

    @property
    def name(self) -> str:
        if self.number < 0:
            return "base" if self.number == BAR else f"trial {-2 - self.number}, second seed"
        return f"trial {self.number}"

    @property
    def ended(self) -> bool:
        return self.outcome not in ("running", "killed")

    @property
    def kept(self) -> dict[str, Any]:
        """The validation scores of the weights that it would hand over."""
        return self.reports[-1]["kept"] if self.reports else {}

    @property
    def seconds(self) -> float:
        return self.reports[-1]["seconds"] if self.reports else 0.0


class Journal(BaseModel):
    id: str
    model: str
    space_name: str
    space: Space
    data: dict[str, str]
    """The content hash of each data set."""
    seed: int
    parent: str | None = None
    """The version that the search started from."""
    without: list[str] = Field(default_factory=list)
    """Forgotten writers, who are left out."""
    trials: list[TrialRecord] = Field(default_factory=list)
    extras: dict[int, TrialRecord] = Field(default_factory=dict)
    """By number, what is run besides the trials: base, and the finalists' second seeds."""
    megapixels: float | None = None
    """The budget that the space's `training_seconds` came to."""
    seconds: float = 0.0
    winner: int | None = None
    scores: dict[str, Any] | None = None
    """The winner's, once its model lies in storage."""
    version: int | None = None
    """That it was registered as."""
    done: bool = False
    file: str = OWN
    """Workspaces that share a storage each have their own."""

    @classmethod
    def read(cls, storage: Storage, model: str, file: str = OWN) -> Journal | None:
        stored = storage.read(f"{model}/{file}")
        return None if stored is None else cls.model_validate_json(stored).model_copy(update={"file": file})

    def write(self, storage: Storage) -> None:
        storage.write(f"{self.model}/{self.file}", self.model_dump_json().encode())

    @property
    def folder(self) -> str:
        """In storage: the checkpoints, and the finished model."""
        return f"{self.model}/work-{self.id}"

    @property
    def records(self) -> list[TrialRecord]:
        return [*self.trials, *self.extras.values()]

    def record(self, number: int) -> TrialRecord:
        return self.extras[number] if number < 0 else self.trials[number]

    @property
    def bar(self) -> TrialRecord | None:
        """Base, once it has been scored."""
        return base if (base := self.extras.get(BAR)) and base.kept else None

    @property
    def base_may_win(self) -> bool:
        """A user who asks for another net, descriptor or decision gets that."""
        return all(trial.config.adapts_base and not trial.config.writers for trial in self.trials)

    def siblings(self, trial: TrialRecord) -> list[TrialRecord]:
        """The trials that differ from this one only in their seed, and itself."""
        own = self.space.seeds and trial.number >= 0
        return [other for other in self.trials if other.values == trial.values] if own else [trial]

    def repeats(self, trial: TrialRecord) -> list[TrialRecord]:
        """The scored runs of this one's config."""
        second = [one for one in [self.extras.get(-2 - trial.number)] if one and one.outcome == "finished"]
        runs = self.siblings(trial) + (second if trial.number >= 0 else [])
        return [run for run in runs if run.kept and run.outcome != "failed"]

    def ranking(self) -> list[TrialRecord]:
        """By top-1, then the smooth score, then cost. Seeds count together, and pruned ones come last."""

        def merit(trial: TrialRecord) -> tuple[Any, ...]:
            scored = self.repeats(trial)
            means = (fmean(other.kept[name] for other in scored) for name in ("top1", "smooth"))
            seeds = len(scored) if self.space.seeds else 1
            return trial.outcome != "pruned", seeds, *means, trial.kept["top1"], -trial.seconds

        usable = [trial for trial in self.trials if trial.kept and trial.outcome != "failed"]
        return sorted(usable, key=merit, reverse=True)

    def best(self) -> TrialRecord | None:
        return next(iter(self.ranking()), None)

    def at_equal_budget(self) -> list[tuple[TrialRecord, dict[str, Any]]]:
        """Each trial with its report from the last round that all of them completed. Later ones hold survivors."""
        # A report on which time ran out was made before its round's end.
        rounds = [
            (trial, trial.reports[: len(trial.reports) - (trial.outcome == "out of time")]) for trial in self.ranking()
        ]
        if all(trial.outcome == "finished" for trial, _ in rounds):
            return [(trial, reports[-1]) for trial, reports in rounds]
        # One that trains no net has a single round.
        common = min((len(reports) for trial, reports in rounds if reports and trial.config.trains), default=1)
        return [(trial, reports[:common][-1]) for trial, reports in rounds if reports]

    def effects(self) -> dict[str, Effect]:
        compared = self.at_equal_budget()
        scored = [Scored(trial.values, report["kept"]["top1"]) for trial, report in compared]
        queries = min((report["kept"]["queries"] for _, report in compared), default=1)
        return {name: effect_of(name, scored, queries) for name in self.space.search}

    def budget_compared(self) -> str:
        """In words, when `effects` were measured."""
        share = min((report["progress"] for _, report in self.at_equal_budget() if not report["last"]), default=None)
        return "at the end of training" if share is None else f"after {share:.0%} of each trial's budget"

    def is_settled(self, trial: TrialRecord) -> bool:
        return sum(other.ended for other in self.siblings(trial)) >= max(1, len(self.space.seeds))
