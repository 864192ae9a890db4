"""Which settings of a search mattered: an analysis of variance over trials that were scored at the same budget."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

import numpy as np
import scipy

GROUPS = 3
"""A range is compared in this many parts, since no value of it is tried twice."""
SPARE_TRIALS = 3
"""Other settings are allowed for only while so many degrees of freedom are left to measure the noise."""


class Scored(NamedTuple):
    values: Mapping[str, Any]
    top1: float


class Effect(TypedDict):
    best: Any
    worst: Any
    effect: float | None
    """The top-1 of `best` less that of `worst`, with the other settings allowed for."""
    interval: list[float] | None
    """95%, by Tukey's method, which allows for having picked the two ends."""
    clear: bool
    trials: int
    sentence: str


def effect_of(name: str, trials: Sequence[Scored], queries: int) -> Effect:
    """`queries` is the number that each trial was scored on."""
    trials = [trial for trial in trials if name in trial.values]
    labels, own = _levels(name, trials)
    if len(labels) < 2:
        value = labels[0] if labels else None
        sentence = f"{name}: {'only one value was' if labels else 'not'} tried."
        return Effect(
            best=value, worst=value, effect=None, interval=None, clear=False, trials=len(trials), sentence=sentence
        )
    scores = np.array([trial.top1 for trial in trials])
    # However well the settings explain the scores, each has the noise of its queries.
    least = (np.mean(scores * (1 - scores)) + 1 / queries) / queries
    others = dict.fromkeys(other for trial in trials for other in trial.values if other != name)
    design = _with_others(own, [_levels(other, trials)[1] for other in others], scores, least)
    solution = np.linalg.pinv(design, rtol=1e-9)[: len(labels)]
    means, (variance, freedom) = solution @ scores, _residual(design, scores, least)
    best, worst = means.argmax(), len(labels) - 1 - means[::-1].argmin()
    gap, interval = float(means[best] - means[worst]), None
    if freedom:
        error = np.sqrt(variance / 2) * np.linalg.norm(solution[best] - solution[worst])
        margin = float(scipy.stats.studentized_range.ppf(0.95, len(labels), freedom) * error)
        interval = [max(gap - margin, -1.0), min(gap + margin, 1.0)]
    if clear := bool(interval and interval[0] > 0):
        finding = f"{_text(labels[best])} beats {_text(labels[worst])} by {100 * gap:.1f} points"
    elif interval:
        finding = (
            f"no difference beyond noise; {_text(labels[best])} leads {_text(labels[worst])} by {100 * gap:.1f} points"
        )
    else:
        finding = "too few trials to tell"
    bounds = f"95% interval {100 * interval[0]:.1f} to {100 * interval[1]:.1f}, " if interval else ""
    return Effect(
        best=labels[best],
        worst=labels[worst],
        effect=gap,
        interval=interval,
        clear=clear,
        trials=len(trials),
        sentence=f"{name}: {finding} ({bounds}{len(trials)} trials).",
    )


def _levels(name: str, trials: Sequence[Scored]) -> tuple[list[Any], np.ndarray]:
    """The values, with a column for each that marks its trials. A part of a range is named by its middle."""
    values = [trial.values.get(name) for trial in trials]
    distinct = [value for place, value in enumerate(values) if value not in values[:place]]
    groups = [[value] for value in distinct]
    if len(distinct) > max(GROUPS, len(trials) / 2) and all(isinstance(value, int | float) for value in distinct):
        groups = [part.tolist() for part in np.array_split(np.sort(np.array(distinct)), GROUPS)]
    marks = np.array([[value in group for group in groups] for value in values], float)
    return [group[len(group) // 2] for group in groups], marks


def _with_others(own: np.ndarray, others: list[np.ndarray], scores: np.ndarray, least: float) -> np.ndarray:
    """Forward selection by the Bayesian information criterion. A search tries settings together, so they confound."""

    def criterion(design: np.ndarray) -> float:
        variance, freedom = _residual(design, scores, least)
        return len(scores) * np.log(variance) - freedom * np.log(len(scores))

    design, rank = own, np.linalg.matrix_rank
    while True:
        wider = [np.hstack([design, other]) for other in others]
        # One that always changed together with this setting cannot be told from it.
        usable = [one for one in wider if rank(one) - rank(one[:, own.shape[1] :]) == own.shape[1] - 1]
        usable = [one for one in usable if len(scores) - rank(one) >= SPARE_TRIALS]
        if not usable or criterion(best := min(usable, key=criterion)) >= criterion(design) - 1e-9:
            return design
        design = best


def _residual(design: np.ndarray, scores: np.ndarray, least: float) -> tuple[float, int]:
    """The variance that a design leaves, and its degrees of freedom."""
    weights, _, rank, _ = np.linalg.lstsq(design, scores, 1e-9)
    freedom = len(scores) - int(rank)
    return max(least, float(np.square(scores - design @ weights).sum()) / max(1, freedom)), freedom


def _text(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)
