"""Fitting a calibrator, on rehearsals with known writers and strangers in galleries of every size."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import scipy

from widtune.recognition.calibrator import (
    KINSHIPS,
    RATES,
    Calibrator,
    ErrorRates,
    Scale,
    Terms,
    consistency_logit,
    log_ratios,
    terms,
)
from widtune.recognition.gallery import Gallery
from widtune.training.probes import Probe
from widtune.training.rehearsals import Rehearsal, rehearse

SIZES = (1, 2, 4, 10, 30, 100, 300)
INKS = (6.0, 18.0, 54.0, 200.0)
"""The amounts of writing that thresholds are measured at: a word, a few words, some lines, a page."""
NOVELTIES = (-0.15, 0.15, 0.5, 1.2)
"""And the novelties. The less a page is like known writing, the nearer to even a stranger's odds come."""
RISING, FALLING = ("score", "disattenuated_score", "similarity"), ("best_rival",)
"""The terms with which odds can move only one way."""
GALLERIES_A_WRITER = 20
FEW = 4
MEMBERS, UNITS = 4, 12
"""A new calibrator averages so many nets, each fitted on half the rehearsals. One alone strays in unknown scripts."""
MOST_STEPS = 400
CONFIDENCE = 0.9
"""That a threshold holds its rate, given how few writers it was measured on."""
PENALTY = 3.0
"""On each squared weight, against one query a writer. With less, a few writers on one sheet rank worse than base."""
DECAY = 2.0
"""The same with no prior, against one query a pair of writers. With less, unknown scripts are ranked worse."""


def fit_calibrator(
    probes: Sequence[Probe], trained: Gallery, prior: Calibrator | None, *, whole_path: bool = True
) -> Calibrator:
    """Only probes by writers who are not among the `trained` are asked about; those fill up large galleries.

    With a `prior`, the weights start from its own, and no threshold is lower than its.
    Without `whole_path`, the probes lack what `identify` measures, and show no rate.
    """
    scale = _scale(probes, prior, measured=whole_path)
    unseen = [probe for probe in probes if probe.writer not in trained.members]
    writers = len({probe.writer for probe in unseen})
    if prior and writers < 2:
        return replace(prior, scale=scale, strangers=0, errors=[])
    largest = writers - 1 + len(trained.writers) * bool(prior)
    sizes = sorted({min(size, largest) for size in SIZES})
    rehearsals = list(rehearse(unseen, trained, sizes, GALLERIES_A_WRITER * writers, tinting=whole_path))
    novelty = scale.novelty(np.concatenate([rehearsal.first.quality[:, 0] for rehearsal in rehearsals]))
    start = prior or Calibrator(scale, [], float(np.quantile(novelty, 0.998)), largest, 0, [], [], [], [], [], 0)
    shown = [rehearsals] if prior else [rehearsals[member % 2 :: 2] for member in range(MEMBERS)]
    members = [_weights(some, scale, start, writers, seed) for seed, some in enumerate(shown)]
    fitted = replace(
        start,
        scale=scale,
        weights=_averaged(np.stack(members)).round(5).tolist(),
        most_odds=max(start.most_odds, float(np.log(writers + 1))),
        strangers=writers * whole_path,
    )
    table = _thresholds(fitted, rehearsals, sizes, writers)
    if prior:
        floor = [prior.log_thresholds(*knot) for knot in product(INKS, NOVELTIES, sizes)]
        table = np.maximum(table, np.reshape(floor, table.shape))
    usual, lone = np.moveaxis(table.round(2), 3, 0).tolist()
    fitted = replace(fitted, inks=[*INKS], novelties=[*NOVELTIES], sizes=sizes, thresholds=usual, lone_thresholds=lone)
    return replace(fitted, errors=list(_error_rates(fitted, rehearsals)) if whole_path else [])


def _scale(probes: Sequence[Probe], prior: Calibrator | None, *, measured: bool) -> Scale:
    ink, _, consistency, cohort = np.array([p.first.quality for p in probes if not p.source]).T
    span = prior.scale.ink if prior else tuple(np.quantile(ink, [0.02, 0.99]).tolist())
    amounts = np.stack([np.ones(len(ink)), np.log(ink.clip(*span))], axis=1)
    lines = np.linalg.lstsq(amounts, np.stack([consistency_logit(consistency), cohort], axis=1))[0].T.tolist()
    offset, slope = prior.scale.consistency[:2] if prior and not measured else lines[0]
    return Scale(span, (offset, slope, float(measured)), tuple(lines[1]))


def _weights(rehearsals: Sequence[Rehearsal], scale: Scale, start: Calibrator, writers: int, seed: int) -> np.ndarray:
    """By cross-entropy: the classes of a query are its candidates and the stranger. Each look counts by itself."""
    looks = [(look, rehearsal.truth) for rehearsal in rehearsals for look in rehearsal.looks]
    parts = []
    for look, truth in looks:
        columns, inputs, _ = terms(look, scale, start.most_writers)
        offset = np.full(columns.size, -np.log(look.scores.similarity.shape[1]), np.float32)
        right, counts = columns == truth[:, None], np.full(len(columns), columns.shape[1])
        parts.append((inputs.reshape(columns.size, -1), offset, right.ravel(), ~right.any(axis=1), counts))
    x, offset, right, absent, counts = map(np.concatenate, zip(*parts, strict=True))
    queries = np.arange(len(counts)).repeat(counts)
    prior = np.array(start.weights or np.zeros((UNITS + 1, x.shape[-1] + 1)))
    first = prior if start.weights else np.random.default_rng(seed).normal(0, 0.2, prior.shape)
    penalty = PENALTY / writers if start.weights else DECAY / writers**2

    def loss(free: np.ndarray) -> tuple[float, np.ndarray]:
        weights, change = free.reshape(prior.shape).astype(np.float32), free.reshape(prior.shape) - prior
        ratios, units = log_ratios(weights, x)
        odds = np.exp((ratios + offset).clip(-60, 60))
        everyone, own = np.bincount(queries, odds) + 1, np.bincount(queries, odds * right) + absent
        error = ((odds / everyone[queries] - right) / len(own)).astype(np.float32)
        slope = 2 * penalty * change
        slope[:-1, :-1] += weights[:-1, -1:] * ((1 - units**2).T @ (error[:, None] * x))
        slope[:-1, -1] += error @ units
        slope[-1, :-1] += error @ x
        return np.log(everyone / own).mean() + penalty * np.square(change).sum(), slope.ravel()

    # Left free, a net may count a score higher than any that it saw against the writer.
    low, high = np.full(prior.shape, -np.inf), np.full(prior.shape, np.inf)
    low[:, [*map(Terms._fields.index, RISING), -1]] = high[:, [*map(Terms._fields.index, FALLING)]] = 0
    first = np.where(first.clip(low, high) == first, first, -first)
    bounds, options = scipy.optimize.Bounds(low.ravel(), high.ravel()), {"maxiter": MOST_STEPS, "maxcor": 40}
    fitted = scipy.optimize.minimize(
        loss, first.ravel(), jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-6, options=options
    )
    return fitted.x.reshape(prior.shape)


def _averaged(members: np.ndarray) -> np.ndarray:
    """One network with all their units, whose log ratio is the mean of theirs."""
    units = np.concatenate(members[:, :-1])
    units[:, -1] /= len(members)
    return np.vstack([units, members[:, -1].mean(axis=0)])


def _thresholds(calibrator: Calibrator, rehearsals: Sequence[Rehearsal], sizes: list[int], writers: int) -> np.ndarray:
    """A user's pages come from one source, so the rate must hold among foreign ones too, and not only on average.

    Beside a writer with no kin, it must hold among the redrawn alone. A tint always shows in a page's consistency,
    and a real script need not.
    """
    parts = [_strangers(calibrator, rehearsal) for rehearsal in rehearsals]
    rows, kinds = np.concatenate(parts), np.repeat([one.kind for one in rehearsals], list(map(len, parts)))

    def among(chosen: np.ndarray, novelty: int) -> np.ndarray:
        return _quantiles(rows[chosen][:, [0, 1, 2, novelty]], sizes, writers)

    usual = np.max([among(case, 3) for case in (kinds == "plain", kinds != "plain") if case.any()], axis=0)
    alone = (kinds == "redrawn") & (rows[:, -1] < KINSHIPS[1])
    return np.stack([usual, among(alone, 4) if alone.any() else usual], axis=3)


def _strangers(calibrator: Calibrator, rehearsal: Rehearsal) -> np.ndarray:
    """A row each: their best probability, their ink, the gallery's size, both novelties, and the kinship."""
    whole, glanced = rehearsal.assessed(calibrator), calibrator.assess(rehearsal.glance)
    best = np.maximum(whole.probabilities.max(axis=1), glanced.probabilities.max(axis=1) * calibrator.settles(glanced))
    ink = rehearsal.first.quality[:, 0, 0].clip(INKS[0], INKS[-1])
    novelties = np.clip([whole.novelty, whole.leader_novelty], NOVELTIES[0], NOVELTIES[-1])
    columns = np.broadcast_arrays(best, ink, whole.odds.shape[1], *novelties, whole.kinship)
    return np.stack(columns, axis=1)[rehearsal.truth < 0]


def _quantiles(strangers: np.ndarray, sizes: list[int], writers: int) -> np.ndarray:
    """Of their best log odds, among those with about such ink and novelty, and as many known writers."""
    best, inks, counts, novelties = strangers.T
    passing = scipy.stats.beta.ppf(1 - CONFIDENCE, RATES * writers + 0.5, (1 - RATES) * writers + 0.5)

    def near(ink: float, novelty: float, size: int) -> np.ndarray:
        distance = np.log(inks / ink) ** 2 + (3 * (novelties - novelty)) ** 2 + np.log(counts / size) ** 2
        return np.quantile(best, 1 - passing, weights=np.exp(distance.min() - distance), method="inverted_cdf")

    table = np.clip([near(*knot) for knot in product(INKS, NOVELTIES, sizes)], 1e-20, 1)
    return scipy.special.logit(table).reshape(len(INKS), len(NOVELTIES), len(sizes), -1)


def _error_rates(calibrator: Calibrator, rehearsals: Sequence[Rehearsal]) -> Iterator[ErrorRates]:
    """What a case report says of the model."""
    rows = []
    for rehearsal in rehearsals:
        count = rehearsal.first.scores.similarity.shape[1]
        if count <= FEW and rehearsal.kind == "plain":
            assessment = rehearsal.assessed(calibrator)
            inks = rehearsal.first.quality[:, 0, 0]
            bars = [calibrator.threshold(0.05, ink, assessment, row) for row, ink in enumerate(inks)]
            named = assessment.probabilities.max(axis=1) >= bars
            right = assessment.probabilities.argmax(axis=1) == rehearsal.truth
            misleading = assessment.odds[:, 0] > 10 if count == 1 else np.full(len(inks), np.nan)
            rows.append(np.c_[inks, rehearsal.truth >= 0, named, right, misleading])
    table = np.concatenate([np.empty((0, 5)), *rows])
    for samples, chosen in (("A line or more", table[:, 0] >= INKS[2]), ("Less than a line", table[:, 0] < INKS[2])):
        known, strangers = (table[chosen & (table[:, 1] == kind), 2:].T for kind in (1, 0))
        if known.size and np.isfinite(strangers[2]).any():
            shares = 1 - known[0].mean(), (known[0] > known[1]).mean(), strangers[0].mean(), np.nanmean(strangers[2])
            yield ErrorRates(samples, *(round(float(share), 4) for share in shares))
