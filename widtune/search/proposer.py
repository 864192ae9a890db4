"""Which config to try next: the listed ones first, then Optuna's. None is tried twice."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from widtune.config import Config
from widtune.search.journal import Journal, TrialRecord
from widtune.search.space import Dimension, Values

ATTEMPTS = 12
RANDOM_TRIALS = 4
MOST_ENUMERATED = 5000


def seeded(journal: Journal, values: Values) -> list[Config]:
    """A config for each of the space's seeds."""
    space, budget = journal.space, {"megapixels": journal.megapixels} if journal.megapixels else {}
    return [
        Config.parse({"seed": journal.seed, **budget, **space.fixed, **values, **seed})
        for seed in [{"seed": seed} for seed in space.seeds] or [{}]
    ]


def planned(journal: Journal) -> list[Config]:
    """Every trial of a grid."""
    configs = (config.canonical() for values in journal.space.grid_cells() for config in seeded(journal, values))
    return list(dict.fromkeys(configs))


class ConfigProposer:
    def __init__(self, journal: Journal, limit: int | None) -> None:
        """`limit` counts configs, however many seeds each has."""
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self.journal, self.space, self.limit = journal, journal.space, limit
        self._tried = {trial.config.canonical() for trial in journal.trials}

    def propose(self) -> TrialRecord | None:
        trials = self.journal.trials
        candidates: Iterator[Values] = iter([trials[-1].values] if trials else [])
        if self.space.grid:
            candidates = iter(self.space.grid_cells())
        elif self.limit is None or len(trials) < self.limit * max(1, len(self.space.seeds)):
            candidates = chain(candidates, self._suggestions())
        for values in candidates:
            for config in seeded(self.journal, values):
                if config.canonical() not in self._tried:
                    self._tried.add(config.canonical())
                    return TrialRecord(number=len(trials), values=values, config=config)
        return None

    def _suggestions(self) -> Iterator[Values]:
        study = self._study()
        for cell in self.space.cells:
            if not any(cell.items() <= trial.values.items() for trial in self.journal.trials):
                yield self._ask(study, cell)
        for cell in (self._dealt(), {}):
            for _ in range(ATTEMPTS):
                yield self._ask(study, cell)
        # Optuna keeps returning to its favourites, and a small space may still have an untried corner.
        yield from islice(self.space.expand({}, lambda _, dimension: dimension.corners), MOST_ENUMERATED)

    def _dealt(self) -> Values:
        """Of each setting that has shares, the value that is furthest behind its own."""
        dealt: Values = {}
        for name, dimension in self.space.search.items():
            if dimension.shares and dimension.values and self.space.applies(dimension, dealt):
                tried = [trial.values.get(name) for trial in self.journal.trials]
                turns = [
                    (tried.count(value) + 0.5) / share
                    for value, share in zip(dimension.values, dimension.shares, strict=True)
                ]
                dealt[name] = dimension.values[turns.index(min(turns))]
        return dealt

    def _ask(self, study: optuna.Study, cell: Values) -> Values:
        trial = study.ask()

        def pick(name: str, dimension: Dimension) -> list[Any]:
            kind = _distribution(name, dimension)
            if isinstance(kind, CategoricalDistribution):
                value: Any = trial.suggest_categorical(name, kind.choices)
            elif isinstance(kind, IntDistribution):
                value = trial.suggest_int(name, kind.low, kind.high, log=kind.log)
            else:
                value = trial.suggest_float(name, kind.low, kind.high, log=kind.log)
            return [dimension.values[value] if dimension.values else value]

        return next(self.space.expand(cell, pick))

    def _study(self) -> optuna.Study:
        """Made anew from the journal each time, so there is no state to lose."""
        seed = (self.journal.seed * 1_000_003 + len(self.journal.trials)) % 2**32
        study = optuna.create_study(
            direction="maximize", sampler=optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed)
        )
        for trial in self.journal.trials:
            if not trial.ended:
                continue
            params = {
                name: place
                for name, dimension in self.space.search.items()
                if name in trial.values and (place := _place(name, dimension, trial.values[name])) is not None
            }
            # A pruned trial did not see the whole budget, so it ranks below all that did.
            value = (
                0.0
                if trial.outcome == "failed" or not trial.kept
                else trial.kept["smooth"] + (trial.outcome != "pruned")
            )
            kinds = {name: _distribution(name, self.space.search[name]) for name in params}
            study.add_trial(optuna.trial.create_trial(params=params, distributions=kinds, value=value))
        return study


def _distribution(name: str, dimension: Dimension) -> Any:
    """Listed values are searched by their place, in order where they are numbers."""
    kind: BaseDistribution
    low, high = dimension.corners[0], dimension.corners[-1]
    if values := dimension.values:
        ordered = all(isinstance(value, int | float) for value in values)
        kind = IntDistribution(0, len(values) - 1) if ordered else CategoricalDistribution(range(len(values)))
    elif isinstance(Config.value_of(name, dimension.low), int):
        kind = IntDistribution(int(low), int(high), log=dimension.log)
    else:
        kind = FloatDistribution(low, high, log=dimension.log)
    return kind


def _place(name: str, dimension: Dimension, value: Any) -> Any:
    """A value as Optuna knows it. None if a listed cell went outside the dimension."""
    if not dimension.values:
        return value if value is not None and dimension.low <= value <= dimension.high else None
    values = [Config.value_of(name, listed) for listed in dimension.values]
    return values.index(value) if value in values else None
