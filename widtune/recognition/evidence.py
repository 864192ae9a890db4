"""A score as evidence of a match, given how non-matches score with the same amount of ink."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy

LEAST_MATCHES = 20


@dataclass(frozen=True)
class Evidence:
    """Scores of non-matches by the amount of ink, and the odds that a score beyond them is a match."""

    span: tuple[float, float]
    """The log amounts of ink that were seen. Beyond them, the nearest holds."""
    mean: list[float]
    log_spread: list[float]
    shift: float
    """How much higher the non-matches of writers unseen in training lie."""
    slope: float
    offset: float
    growth: float = 0.0
    """Matches stand further above non-matches the more ink there is, as this power of it. So a lead that is good
    evidence from a few words is poor evidence from a page."""
    match_span: tuple[float, float] = (0.0, 0.0)

    @classmethod
    def fit(
        cls,
        other: np.ndarray,
        other_ink: np.ndarray,
        unseen: np.ndarray,
        own: np.ndarray,
        own_ink: np.ndarray,
        *,
        grows: bool = False,
    ) -> Evidence:
        """`other` are the scores of non-matches, some by `unseen` writers, and `own` those of matches."""
        x = np.log(other_ink)
        degree = 0 if np.ptp(x) < 0.5 else 1 if len(x) < 200 else 2
        mean = np.polyfit(x, other, degree)
        errors = np.abs(other - np.polyval(mean, x))
        log_spread = np.polyfit(x, np.log(errors + 0.3 * errors.mean() + 1e-6), min(degree, 1))
        log_spread[-1] += np.log(np.sqrt(np.mean((errors / np.exp(np.polyval(log_spread, x))) ** 2)) + 1e-6)
        plain = cls((float(x.min()), float(x.max())), mean.tolist(), log_spread.tolist(), 0.0, 1.0, 0.0)
        units = plain.units(other, other_ink)
        mixed = unseen.any() and not unseen.all()
        shift = max(0.0, float(units[unseen].mean() - units[~unseen].mean())) if mixed else 0.0
        matches, x = plain.units(own, own_ink), np.log(own_ink)
        if grows and len(x) >= LEAST_MATCHES and np.ptp(x) > 1:
            growth = np.polyfit(x, np.log(matches.clip(1)), 1)[0].clip(0, 0.5)
            plain = replace(plain, growth=float(growth), match_span=tuple(np.quantile(x, [0.05, 0.95]).tolist()))
        slope, offset = _logistic(
            plain.log_ratio(matches, own_ink), plain.log_ratio(units + shift * ~unseen, other_ink)
        )
        return replace(plain, shift=shift, slope=slope, offset=offset)

    def spread(self, ink: Any) -> Any:
        return np.exp(np.polyval(self.log_spread, np.clip(np.log(ink), *self.span)))

    def units(self, scores: Any, ink: Any) -> Any:
        return (scores - np.polyval(self.mean, np.clip(np.log(ink), *self.span))) / self.spread(ink)

    def log_ratio(self, units: Any, ink: Any) -> Any:
        return self.slope * units / np.exp(self.growth * np.clip(np.log(ink), *self.match_span)) + self.offset


def _logistic(matches: np.ndarray, others: np.ndarray) -> tuple[float, float]:
    """Slope and offset of the log likelihood ratio. Platt's soft targets keep it finite where nothing overlaps."""
    units = np.concatenate([matches, others])
    counts = [len(matches), len(others)]
    targets = np.repeat([(counts[0] + 1) / (counts[0] + 2), 1 / (counts[1] + 2)], counts)
    weights = np.repeat([1 / counts[0], 1 / counts[1]], counts)

    def loss(line: np.ndarray) -> tuple[float, list[float]]:
        odds = line[0] * units + line[1]
        errors = weights * (scipy.special.expit(odds) - targets)
        return weights @ (np.logaddexp(0, odds) - targets * odds), [errors @ units, errors.sum()]

    slope, offset = scipy.optimize.minimize(loss, [1.0, -2.0], jac=True, bounds=[(0, None), (None, None)]).x
    return float(slope), float(offset)
