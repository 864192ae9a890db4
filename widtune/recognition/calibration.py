"""From likeness to evidence: whether a hand is known at all, whose it is, and how sure that is.

A stranger is simulated by hiding a writer from the gallery and asking about their own writing. Scores are
first put in units of the strangers' spread at the same amount of ink, so one threshold serves a word and a page.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from widtune.recognition.evidence import Evidence
from widtune.recognition.gallery import Gallery

LEAST_WRITERS = 4
"""With fewer, hiding one leaves too little of a gallery to learn anything from."""
LEAST_OTHER_SHEETS = 10
"""With so many writers on two sheets, the flattering same-sheet matches are not needed."""
LEAST_UNSEEN = 6
CONFIDENCE = 0.95
MOST_PROBES = 4000
RIVALS = 5
LARGE_GALLERY = 100


def standing(scores: np.ndarray, usual_best: Any) -> Any:
    """The best score's lead over the next two, relative to how alike its rivals are.

    The best score alone is a poor guide: a stranger with a common hand resembles several writers, all closely.
    But a lead counts for less if that score is below a stranger's `usual_best`, as with another script or pen.
    And a small gallery has few rivals to go by, so there the best score counts for more.
    """
    best = np.zeros((*scores.shape[:-1], RIVALS + 1), np.float32)
    best[..., : scores.shape[-1]] = -np.sort(-scores, axis=-1)[..., : RIVALS + 1].clip(max=0)
    rivals = min(1, scores.shape[-1] / LARGE_GALLERY) * best[..., 1:]
    lead = (best[..., 0] - rivals[..., :2].mean(axis=-1)) / (rivals.mean(axis=-1) + 0.15)
    return lead * np.minimum(1, best[..., 0] / np.maximum(usual_best, 1e-3)) ** 2


@dataclass(frozen=True)
class Side:
    """One side of a comparison, as numbers or as arrays of them."""

    ink: Any
    typicality: Any
    """How alike the hand is to the gallery's at large. Two common hands look alike more easily than two rare ones."""

    @classmethod
    def of(cls, scores: np.ndarray, ink: Any) -> Side:
        # The best score is passed over, since it may be the writer's own.
        rivals = -np.sort(-scores, axis=-1)[..., 1:4].clip(max=0)
        return cls(np.asarray(ink), rivals.sum(axis=-1) / 3 + 0.05)

    def __getitem__(self, chosen: Any) -> Side:
        return Side(self.ink[chosen], self.typicality[chosen])

    def __setitem__(self, chosen: Any, side: Side) -> None:
        self.ink[chosen], self.typicality[chosen] = side.ink, side.typicality


def weighed(likeness: Any, first: Side, second: Side) -> tuple[Any, Any]:
    """A pair's score, and its amount of ink. A comparison is about as good as its shorter side."""
    return likeness / np.sqrt(first.typicality * second.typicality), 1 / (1 / first.ink + 1 / second.ink)


@dataclass(frozen=True)
class Calibration:
    known: Evidence
    """On the `standing` of a query."""
    pairs: Evidence
    """On the likeness of two samples."""
    accuracy: float
    sharpness: float
    """Of the softmax among known writers."""
    strangers_best: tuple[list[float], list[float]]
    """Amounts of ink, and the median best score of a stranger with each."""
    matches_best: tuple[list[float], list[float]]
    stranger_units: list[float]
    """Evenly spaced quantiles of the strangers' standing."""
    writers: int
    matched_writers: int
    same_sheet: bool
    """The matches came from the sheets of the training pages, so probabilities are less sure on other sheets."""
    least_ink: float

    def threshold(self, rate: float) -> float:
        """In units. At most `rate` of strangers pass it, allowing for how few writers it was measured on."""
        if rate >= 1:
            return -np.inf
        allowed = max(0, scipy.stats.binom.ppf(1 - CONFIDENCE, self.writers, rate) - 1)
        # One writer with a look-alike should not set the threshold for all, where the rate leaves room for that.
        passing = max((allowed + 0.5) / (self.writers + 1), min(1.2 / (self.writers + 1), 0.5 * rate))
        return float(np.quantile(self.stranger_units, 1 - passing))

    def holds(self, rate: float) -> bool:
        """Whether there were enough writers to see a rate this low."""
        return rate * (self.writers + 1) >= 1

    def usual_best(self, ink: float) -> float:
        """A stranger's best score, with this much writing."""
        return float(np.interp(ink, *self.strangers_best))

    def usual_match(self, ink: float) -> float:
        """A known hand's score, with this much writing."""
        return float(np.interp(ink, *self.matches_best))

    def units(self, scores: np.ndarray, ink: float) -> float:
        """How far a query stands above strangers, in their spreads.

        A few writers hidden in turn look less alike than true strangers would, since the model was fitted to them.
        So the smaller the gallery, the nearer the best score must also come to that of a usual match.
        """
        share = np.interp(np.log(len(scores)), np.log([8, 24, 48, LARGE_GALLERY]), [0.9, 0.85, 0.75, 0.55])
        match, (inks, _) = self.usual_match(ink), self.matches_best
        # With more writing than any match was measured on, all scores rise, the strangers' too.
        rise = np.interp(len(scores), [48, LARGE_GALLERY], [0.5, 0]) * (1 - inks[-1] / max(ink, inks[-1]))
        shortfall = share * (match + rise * (1 - match)) - scores.max()
        units = self.known.units(standing(scores, self.usual_best(ink)), ink)
        return float(min(units, 2 - 40 * shortfall))

    def probabilities(self, scores: np.ndarray, ink: float) -> np.ndarray:
        """For each writer, at even prior odds of a known hand and a stranger's. The rest is the stranger's."""
        # The likeliest writer is right only for a known hand, and then only as often as it was in calibration.
        prior = np.log(self.accuracy / (2 - self.accuracy))
        first = scipy.special.expit(self.known.log_ratio(self.units(scores, ink), ink) + prior)
        shares = np.exp(self.sharpness * (scores - scores.max()) / self.known.spread(ink))
        return min(first, (1 - 1 / (self.writers + 2)) / shares.sum()) * shares

    @property
    def ratio_bounds(self) -> tuple[float, float]:
        """So many writers cannot show that anything is rarer than one in so many."""
        return 1 / (self.matched_writers + 1), self.writers + 1.0

    def log_ratio(self, likeness: Any, first: Side, second: Side, *, bounded: bool = True) -> Any:
        """The natural log of the likelihood ratio of one hand against two."""
        score, ink = weighed(likeness, first, second)
        ratio = self.pairs.log_ratio(self.pairs.units(score, ink), ink)
        return np.clip(ratio, *np.log(self.ratio_bounds)) if bounded else ratio


def calibrate(gallery: Gallery) -> Calibration | None:
    """None if the gallery has too few writers, or none with two pieces of writing."""
    if len(gallery.writers) < LEAST_WRITERS:
        return None
    rng = np.random.default_rng(0)
    rows = np.sort(rng.permutation(len(gallery.entries))[:MOST_PROBES])
    entries = [gallery.entries[row] for row in rows]
    probes = gallery.descriptors[rows].astype(np.float32)
    ink = np.array([entry.ink for entry in gallery.entries]).clip(0.1)
    truth = np.array([gallery.columns[entry.writer] for entry in entries])
    trained = {entry.writer for entry in gallery.entries if entry.role == "trained"}
    unseen = np.array([entry.writer not in trained for entry in entries])
    matches, same_sheet = _matches(gallery, rows)
    if not matches:
        return None
    asked = np.array(list(matches))

    scores = gallery.scores(probes)
    scores[np.arange(len(rows)), truth] = -1
    strangers_best = _by_ink(ink[rows], scores.max(axis=1))
    usual = np.interp(ink[rows], *strangers_best)
    as_stranger = standing(scores, usual)
    scores = scores[asked]
    scores[np.arange(len(asked)), truth[asked]] = [probes[at] @ gallery.template(own) for at, own in matches.items()]
    if not (right := scores.argmax(axis=1) == truth[asked]).any():
        return None
    known = Evidence.fit(as_stranger, ink[rows], unseen, standing(scores, usual[asked])[right], ink[rows[asked[right]]])
    units = known.units(as_stranger, ink[rows]) + known.shift * ~unseen
    by_writer = 1 / np.bincount(truth)[truth]

    return Calibration(
        known=known,
        pairs=_pair_evidence(gallery, {rows[at]: max(own, key=lambda row: ink[row]) for at, own in matches.items()}),
        accuracy=float(right.mean()),
        sharpness=_sharpness(scores / known.spread(ink[rows[asked]])[:, None], truth[asked]),
        strangers_best=strangers_best,
        matches_best=_by_ink(ink[rows[asked]][right], scores.max(axis=1)[right]),
        stranger_units=np.quantile(units, np.linspace(0, 1, 1001), weights=by_writer, method="inverted_cdf").tolist(),
        writers=len(set(truth)),
        matched_writers=len(set(truth[asked])),
        same_sheet=same_sheet,
        least_ink=float(np.quantile(ink[rows], 0.02)),
    )


def _pair_evidence(gallery: Gallery, partners: dict[int, int]) -> Evidence:
    """From each probe with its partner by the same writer, and from pairs by two writers.

    Fitting pushes the trained writers apart, so where there are enough others only those stand for two hands.
    """
    entries, rng = gallery.entries, np.random.default_rng(0)
    writers = np.array([gallery.columns[entry.writer] for entry in entries])
    unseen = ~np.isin(
        writers, [column for column, entry in zip(writers, entries, strict=True) if entry.role == "trained"]
    )
    pool = np.flatnonzero(unseen | (len(set(writers[unseen])) < LEAST_UNSEEN))
    ones, others = (
        rng.permutation(pool)[:600],
        rng.permutation([row for row in pool.tolist() if entries[row].role != "probe"])[:200],
    )

    def described(rows: Any) -> tuple[np.ndarray, Side]:
        descriptors = gallery.descriptors[rows].astype(np.float32)
        scores = gallery.scores(descriptors)
        scores[np.arange(len(scores)), writers[rows]] = -1
        return descriptors, Side.of(scores, [max(entries[row].ink, 0.1) for row in rows])

    (one, one_side), (other, other_side) = described(ones), described(others)
    first, second = np.nonzero(writers[ones][:, None] != writers[others])
    different = weighed((one @ other.T)[first, second], one_side[first], other_side[second])
    (one, one_side), (other, other_side) = described(list(partners)), described(list(partners.values()))
    return Evidence.fit(
        *different, unseen[ones][first], *weighed(np.einsum("ij,ij->i", one, other), one_side, other_side), grows=True
    )


def _by_ink(ink: np.ndarray, values: np.ndarray) -> tuple[list[float], list[float]]:
    """The median ink and value of each doubling of the ink that has a few."""
    doublings = np.floor(np.log2(ink))
    bands = [band for level in np.unique(doublings) if (band := doublings == level).sum() >= 3] or [ink > 0]
    return [float(np.median(ink[band])) for band in bands], [float(np.median(values[band])) for band in bands]


def _matches(gallery: Gallery, rows: np.ndarray) -> tuple[dict[int, list[int]], bool]:
    """For each probe that nothing was fitted on, the writer's entries that it may be matched with."""
    other_sheet: dict[int, list[int]] = {}
    same_sheet: dict[int, list[int]] = {}
    for at, row in enumerate(rows):
        entry = gallery.entries[row]
        rest = [own for own in gallery.members[entry.writer] if gallery.entries[own].digest != entry.digest]
        elsewhere = [own for own in rest if gallery.entries[own].sheet != entry.sheet and not entry.same_sheet]
        if rest and entry.role != "trained":
            (other_sheet if elsewhere else same_sheet)[at] = elsewhere or rest
    enough = len({gallery.entries[rows[at]].writer for at in other_sheet}) >= LEAST_OTHER_SHEETS
    return (other_sheet, False) if enough else (other_sheet | same_sheet, bool(same_sheet))


def _sharpness(scores: np.ndarray, truth: np.ndarray) -> float:
    doubt = 1 / (len(truth) + 2)

    def loss(sharpness: float) -> float:
        logs = scipy.special.log_softmax(sharpness * scores, axis=1)
        return -float((1 - doubt) * logs[np.arange(len(truth)), truth].mean() + doubt * logs.mean())

    return float(scipy.optimize.minimize_scalar(loss, bounds=(0, 10), options={"xatol": 0.01}).x)
