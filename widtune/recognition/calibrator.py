"""Scores to probabilities: one small fitted network, and the thresholds that were measured with it.

Each of the likeliest writers gets log odds against a stranger, from their score, their rivals' scores, the quality of
both samples and the size of the gallery. All the numbers that decide an answer are stored in the model.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from widtune.recognition.gallery import Scores, without_shared

CANDIDATES = 5
"""The writers of each look who get a probability."""
NEIGHBOURS = 8
"""The cohort's nearest, whose mean similarity says how common a hand or its source is."""
RATES = np.array([0, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.99, 0.999])
"""The stranger rates that thresholds are stored for."""
SETTLED, CERTAIN = 0.9, 0.97
"""A glance that names a writer with the first probability is enough. A whole page that gives the second is not read
again at another size: that is above most thresholds, or a page could be left unnamed with that look untried."""
OTHER_RESOLUTION = 0.5
"""The odds, beforehand, that a query is not at the scale of its writer's pages. They weigh the second look."""
KINSHIPS = (0.05, 0.12)
"""Up to the first, which chance gives, a writer is alone of their kind in a gallery. From the second, they have kin."""
FADE = 4.0
"""Little evidence is left of samples whose halves differ half as much as any that were seen."""


class Comparison(NamedTuple):
    """One look of some queries at a gallery."""

    scores: Scores
    quality: np.ndarray
    """Of each query: as one row, or as a row for each writer where they were shown different views of it."""


class Measures(NamedTuple):
    """Of samples, against what is usual for their amount of ink."""

    scarcity: np.ndarray
    novelty: np.ndarray
    """The excess of consistency."""
    reliability: np.ndarray
    """The similarity to expect of another such sample by the same hand, by the Spearman-Brown formula."""
    cohort: np.ndarray


@dataclass(frozen=True)
class Scale:
    """What is usual in the writing that a model was calibrated on. Qualities are measured against it."""

    ink: tuple[float, float]
    """The least and the most that was seen."""
    consistency: tuple[float, float, float]
    """Its logit's offset, its slope in log ink, and 1; or 0 where it was never measured, and is taken as usual."""
    cohort: tuple[float, float]
    """Its offset, and its slope in log ink."""

    def __call__(self, quality: np.ndarray) -> Measures:
        amount, novelty = np.log(quality[..., 0].clip(*self.ink)), self.novelty(quality)
        halves = np.maximum(1.001 - np.exp(-self.consistency[0] - self.consistency[1] * amount - novelty), 0.05)
        excess = quality[..., 3] - self.cohort[0] - self.cohort[1] * amount
        return Measures(3 * np.exp(-amount / 2), novelty, 2 * halves / (1 + halves), excess)

    def novelty(self, quality: np.ndarray, shared: np.ndarray | float = 0.0) -> np.ndarray:
        """`shared` is the similarity to what a whole gallery has in common. That much of a sample is not new to it."""
        ink, _, consistency, _ = np.moveaxis(quality, -1, 0)
        of_half, (offset, slope, measured) = shared * np.sqrt((1 + consistency) / 2), self.consistency
        usual = offset + slope * np.log(ink.clip(*self.ink))
        return (consistency_logit(without_shared(consistency, of_half, of_half)) - usual) * measured


def consistency_logit(consistency: np.ndarray) -> np.ndarray:
    """How far the two halves of a sample are from agreeing fully, on a log scale."""
    return -np.log(1.001 - consistency)


def cohort_score(similarity: np.ndarray) -> np.ndarray:
    """From similarities to a cohort's writers. The best is passed over, since it may be the sample's own."""
    nearest = -np.sort(-similarity, axis=-1)[..., 1 : NEIGHBOURS + 1]
    return nearest.sum(axis=-1) / max(1, nearest.shape[-1])


class Terms(NamedTuple):
    """The network's inputs for a query and a candidate, each at about unit size. Stored weights are in this order."""

    bias: ArrayLike
    score: ArrayLike
    """With what the gallery shares projected out."""
    disattenuated_score: ArrayLike
    best_rival: ArrayLike
    near_rivals: ArrayLike
    similarity: ArrayLike
    query_shares: ArrayLike
    writer_shares: ArrayLike
    rivals_spread: ArrayLike
    no_rival: ArrayLike
    some_rivals: ArrayLike
    many_rivals: ArrayLike
    query_scarcity: ArrayLike
    writer_scarcity: ArrayLike
    query_novelty: ArrayLike
    writer_novelty: ArrayLike
    cohort: ArrayLike


def terms(comparison: Comparison, scale: Scale, most_writers: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each query's likeliest writers: their columns, the network's inputs at about unit size, and the novelty."""
    scores, count = comparison.scores, len(comparison.scores.commonness)
    asked, known = scores.shared()
    similarity = without_shared(scores.similarity, asked, known)
    columns = np.sort(np.argpartition(-similarity, min(CANDIDATES, count) - 1, axis=1)[:, :CANDIDATES])
    columns = np.take_along_axis(columns, np.argsort(-np.take_along_axis(similarity, columns, 1), kind="stable"), 1)
    score, plain, shared = (np.take_along_axis(one, columns, axis=1) for one in (similarity, scores.similarity, asked))
    quality = np.broadcast_to(comparison.quality, (*similarity.shape, comparison.quality.shape[-1]))
    own = np.take_along_axis(quality, columns[..., None], axis=1)
    ours, theirs = scale(own), scale(scores.quality[columns])

    def of_others(values: np.ndarray, power: int = 1) -> np.ndarray:
        return ((values**power).sum(axis=1, keepdims=True) - score**power) / max(1, values.shape[1] - 1)

    best_rival = np.where(np.arange(score.shape[1]) == 0, score[:, 1:2] if count > 1 else 0, score[:, :1])
    rest = of_others(similarity)
    inputs = Terms(
        bias=1.0,
        score=5 * score,
        disattenuated_score=2 * score / np.sqrt(ours.reliability * theirs.reliability),
        best_rival=5 * best_rival,
        near_rivals=5 * of_others(score),
        similarity=3 * plain,
        query_shares=3 * shared,
        writer_shares=3 * known[columns],
        rivals_spread=10 * np.sqrt(np.maximum(of_others(similarity, 2) - rest**2, 0)),
        no_rival=float(count == 1),
        some_rivals=1 - count**-0.5,
        many_rivals=np.log(min(count, most_writers)) / 3,
        query_scarcity=ours.scarcity,
        writer_scarcity=theirs.scarcity,
        query_novelty=2 * ours.novelty,
        writer_novelty=2 * theirs.novelty,
        cohort=10 * (ours.cohort + theirs.cohort),
    )
    novelty = np.minimum(scale.novelty(own, shared), scale.novelty(scores.quality[columns], known[columns]))
    return columns, np.stack(np.broadcast_arrays(*inputs), axis=-1, dtype=np.float32), novelty


def log_ratios(weights: np.ndarray, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A linear term and one hidden layer, whose values are returned too.

    `weights` has a row for each unit and last the linear term's, and in each a weight an input and last its output's.
    """
    sums = inputs @ weights[:, :-1].T
    hidden = np.tanh(sums[..., :-1])
    return hidden @ weights[:-1, -1] + sums[..., -1], hidden


@dataclass(frozen=True)
class ErrorRates:
    """Shares of the calibration writers' own samples, in galleries of up to four and at a stranger rate of 5%."""

    samples: str
    unnamed: float
    misnamed: float
    strangers_named: float
    misleading: float
    """Of the samples by another hand than a lone known writer's, those with a likelihood ratio over 10."""


class Assessment(NamedTuple):
    """Of some queries."""

    probabilities: np.ndarray
    """Queries by writers, at even prior odds of a known hand and a stranger's. The rest is the stranger's."""
    odds: np.ndarray
    """The same against a stranger, before they are bounded. With one writer, the likelihood ratio."""
    familiar: np.ndarray
    """Whether the query and its likeliest writer are like anything that the calibrator was fitted on."""
    resized: np.ndarray
    """Whether the second look gave that writer more than the first."""
    novelty: np.ndarray
    """Of the query alone, as it was scanned."""
    leader_novelty: np.ndarray
    """Of the likeliest writer's pages."""
    kinship: np.ndarray
    """Their similarity to the mean of the other writers. Near zero, no rival shows what their impostors score."""


@dataclass(frozen=True)
class Calibrator:
    scale: Scale
    weights: list[list[float]]
    most_novel: float
    """Beyond this excess of consistency in both samples, nothing was seen."""
    most_writers: int
    """The largest gallery that the weights were fitted on."""
    most_odds: float
    """In logs. So few writers cannot show that anything is surer."""
    inks: list[float]
    novelties: list[float]
    sizes: list[int]
    thresholds: list[list[list[list[float]]]]
    """By the query's `inks` and `novelties`, gallery `sizes` and `RATES`: the log odds that strangers reached."""
    lone_thresholds: list[list[list[list[float]]]]
    """The same beside a writer with no kin, and by that writer's novelty."""
    strangers: int
    """The writers whom the thresholds were measured on, with this model's net and along the whole path."""
    errors: list[ErrorRates] = field(default_factory=list)

    def log_odds(self, comparison: Comparison) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The columns of the likeliest writers, their log odds against a stranger, and whether each is familiar."""
        columns, inputs, novelty = terms(comparison, self.scale, self.most_writers)
        count = comparison.scores.similarity.shape[1]
        ratio, _ = log_ratios(np.array(self.weights, np.float32), inputs)
        if not self.scale.consistency[2]:  # A migrated model goes on ranking its writers by their plain scores.
            order = np.argsort(-np.take_along_axis(comparison.scores.similarity, columns, axis=1))
            np.put_along_axis(ratio, order, -np.sort(-ratio), axis=1)
        # Two samples that are both unlike all that was seen are not thereby alike: their evidence fades to none.
        faded = ratio.clip(-self.most_odds, self.most_odds) * np.exp(FADE * np.minimum(self.most_novel - novelty, 0))
        return columns, np.where(novelty > self.most_novel, faded, ratio) - np.log(count), novelty

    def first_log_odds(self, comparison: Comparison, prior: float) -> np.ndarray:
        """For each query, that it is by the first writer, who has this share of the odds of all known ones."""
        columns, logs, _ = self.log_odds(comparison)
        against = np.logaddexp.reduce(np.where(columns == 0, 0, logs), axis=1)
        own = np.where(columns == 0, logs, -np.inf).max(axis=1)
        return own + np.log(prior * comparison.scores.similarity.shape[1]) - against

    def assess(self, first: Comparison, second: Callable[[], Comparison] | None = None) -> Assessment:
        """`second` gives the look with both sides at one size. It counts where the first leaves doubt."""
        odds, novelty = np.zeros((2, 2, *first.scores.similarity.shape))
        odds[0], novelty[0] = self._by_writer(first)
        doubtful = self._probabilities(odds[0]).max(axis=1, keepdims=True) < CERTAIN
        if second and doubtful.any():
            odds[1], novelty[1] = self._by_writer(second())
            # A pair that is unfamiliar as scanned gets no other chance.
            odds[1] *= OTHER_RESOLUTION * doubtful * (novelty[0] <= self.most_novel)
        total, rows = odds.sum(axis=0), np.arange(odds.shape[1])
        best = total.argmax(axis=1)
        look = odds[:, rows, best].argmax(axis=0)
        familiar, own = novelty[look, rows, best] <= self.most_novel, self.scale.novelty(first.quality[:, 0])
        leader = self.scale.novelty(first.scores.quality[best]), first.scores.kinship()[best]
        return Assessment(self._probabilities(total), total, familiar, look == 1, own, *leader)

    def settles(self, glanced: Assessment) -> np.ndarray:
        """Whether a glance is enough. It shows too little of a page to be told from a writer's unfamiliar ones."""
        return (glanced.probabilities.max(axis=1) >= SETTLED) & (glanced.leader_novelty <= self.most_novel)

    def threshold(self, rate: float, ink: float, assessment: Assessment, row: int = 0) -> float:
        """The probability that at most `rate` of strangers reach, with so much ink and where that query stands."""
        if rate >= 1:
            return 0.0
        writers = assessment.odds.shape[1]
        usual = self.log_thresholds(ink, assessment.novelty[row], writers)[0]
        lone = np.maximum(usual, self.log_thresholds(ink, assessment.leader_novelty[row], writers)[1])
        logs = usual + (lone - usual) * np.interp(assessment.kinship[row], KINSHIPS, (1, 0))
        return float(1 / (1 + np.exp(-np.interp(rate, RATES, logs))))

    def log_thresholds(self, ink: float, novelty: float, writers: int) -> np.ndarray:
        """The usual ones and the lone ones, for each of the `RATES`."""
        table = self._table
        axes = np.log(self.inks), np.array(self.novelties), np.log(self.sizes)
        for value, knots in zip((np.log(max(ink, 1e-3)), novelty, np.log(writers)), axes, strict=True):
            table = np.tensordot([np.interp(value, knots, row) for row in np.eye(len(knots))], table, 1)
        return table

    def shows(self, rate: float, writers: int) -> bool:
        """Whether enough strangers were seen for this rate. A larger gallery than theirs gives each more chances."""
        return rate * min(1, self.sizes[-1] / writers) * (self.strangers + 1) >= 1

    def _by_writer(self, comparison: Comparison) -> np.ndarray:
        """The odds, and the novelty. Both are zero for all but the likeliest writers."""
        (columns, logs, novelty), table = self.log_odds(comparison), np.zeros((2, *comparison.scores.similarity.shape))
        np.put_along_axis(table, columns[None], np.stack([np.exp(logs.clip(-50, 50)), novelty]), axis=2)
        return table

    @cached_property
    def _table(self) -> np.ndarray:
        return np.stack([self.thresholds, self.lone_thresholds], axis=3)

    def _probabilities(self, odds: np.ndarray) -> np.ndarray:
        return odds / ((1 + np.exp(-self.most_odds)) * odds.sum(axis=1, keepdims=True) + 1)
