"""Galleries and queries drawn from probes, and scored as `identify` would. A calibrator is fitted on these."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from widtune.recognition.calibrator import Assessment, Calibrator, Comparison
from widtune.recognition.encoding import unit
from widtune.recognition.gallery import Entry, Gallery
from widtune.recognition.query import Look, stacked
from widtune.training.probes import Probe

QUERIES = 12
"""Of known writers in each gallery, and as many of strangers."""
ODD_SHARE = 1 / 3
"""Of the galleries, whose pages were redrawn as from a made-up source."""
TINT_SHARE = 0.65
"""Of the rest."""
LONE_SHARE = 0.4
"""Of the galleries, in which the queries' source has only a page or two among those of other collections."""
PAGES_SHARE = 0.75
"""Of the galleries, which hold each writer's longest sample. The others hold any."""
PAGE_INK = 100
"""A whole sheet leaves little of its writer to ask about, so no sample counts as longer than this."""
TINT_AXES = 12
TINT_STRENGTH = (-1.2, 1.2)
"""The mean and deviation of its log, against the hand's own part of an embedding. A book hand has far more."""


@dataclass(frozen=True)
class Rehearsal:
    """Some queries against one gallery."""

    glance: Comparison
    """For a query that is too short for one, its first look."""
    first: Comparison
    second: Comparison | None
    truth: np.ndarray
    """The column of each query's writer, or -1 for a stranger."""
    kind: Literal["plain", "redrawn", "tinted"] = "plain"
    """Of the queries' source."""

    @property
    def looks(self) -> list[Comparison]:
        return [self.first, self.second] if self.second else [self.first]

    def assessed(self, calibrator: Calibrator) -> Assessment:
        second = self.second
        return calibrator.assess(self.first, (lambda: second) if second else None)


class Tint:
    """What an unknown script does to embeddings: it adds much the same direction to all, and more to longer samples.

    Redrawn pages cannot show that alone, as their print and their pens also set groups of writers apart.
    """

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng, self._strength, self._spread = rng, rng.lognormal(*TINT_STRENGTH), rng.uniform(0.05, 0.4)
        self._hands: dict[str, np.ndarray] = {}

    def __call__(self, probe: Probe) -> Probe:
        hand, day = self._rng.normal(0, [[self._spread], [self._spread / 2]], (2, TINT_AXES))
        direction = np.eye(TINT_AXES)[0] + self._hands.setdefault(probe.writer, hand) + day

        def tinted(look: Look) -> Look:
            # The noise of a short sample's text drowns what it shares with its script.
            ink = look.quality.ink / np.array([1, 2])
            whole, half = self._strength * (direction @ direction) * ink / (ink + PAGE_INK)
            vector = unit(np.concatenate([look.vector, unit(direction) * np.sqrt(whole)], dtype=np.float32))
            return Look(vector, look.quality._replace(consistency=(look.quality.consistency + half) / (1 + half)))

        normalised, glance = (look and tinted(look) for look in (probe.normalised, probe.glance))
        return replace(probe, first=tinted(probe.first), normalised=normalised, glance=glance)


def rehearse(
    probes: Sequence[Probe], trained: Gallery, sizes: list[int], count: int, *, tinting: bool
) -> Iterator[Rehearsal]:
    """`count` galleries of these sizes. The `trained` fill up those that the probes' writers are too few for."""
    rng = np.random.default_rng(0)
    names, writers = np.unique([probe.writer for probe in probes], return_inverse=True)
    collections = np.unique([name.rpartition("/")[0] for name in names], return_inverse=True)[1]
    sources, parts = np.array([(probe.source, probe.parts) for probe in probes]).T
    pool = _gallery(probes)
    length = np.minimum(pool.quality[:, 0], PAGE_INK)

    def one_each(source: int, pages: bool) -> np.ndarray:
        """For each writer, the row of a probe from that source to enroll, or -1."""
        rows, chosen = np.flatnonzero(sources == source), np.full(len(names), -1)
        rows = rows[np.argsort(rng.random(len(rows)) * (length[rows] ** 2 if pages else 1))]
        chosen[writers[rows]] = rows
        return chosen

    for number in range(count):
        size, pages = sizes[number % len(sizes)], rng.random() < PAGES_SHARE
        anchor = rng.choice(np.flatnonzero((sources > 0) == (sources.any() and rng.random() < ODD_SHARE)))
        source, rows = sources[anchor], one_each(sources[anchor], pages)
        tint = Tint(rng) if tinting and not source and rng.random() < TINT_SHARE else None
        # Writers of one collection come first: those in the gallery, and the strangers who are asked about.
        kin = collections == collections[writers[anchor]]
        order = np.argsort(rng.random(len(names)) + ~kin)
        order = order[rows[order] >= 0]
        lone = rng.random() < LONE_SHARE and (source or tint or not kin.all())
        strangers, enrolled = np.split(order, [np.clip(len(order) - size, 1, QUERIES)])
        enrolled = enrolled[: min(size, rng.integers(1, 3)) if lone else size]
        others = one_each(0, pages)
        others[order[: len(strangers) + len(enrolled)]] = -1
        others = rng.permutation(others[(others >= 0) & ~(kin & bool(lone and not source))])[: size - len(enrolled)]
        filling = rng.permutation(len(trained.entries))[: size - len(enrolled) - len(others)]
        apart = np.isin(writers, enrolled) & (parts & parts[rows[writers]] == 0)
        known, unknown = (np.flatnonzero((sources == source) & kind) for kind in (apart, np.isin(writers, strangers)))
        if not (len(known) and len(unknown)):
            continue
        asked = [probes[row] for some in (known, unknown) for row in rng.choice(some, QUERIES)]
        own, rest = pool.take(rows[enrolled].tolist()), pool.take(others.tolist()) + trained.take(filling.tolist())
        if tint:
            asked, own = list(map(tint, asked)), _gallery([tint(probes[row]) for row in rows[enrolled]])
            rest = _untinted(rest).with_normalised(_untinted(rest.second))
        yield replace(ask(asked, own + rest), kind="redrawn" if source else "tinted" if tint else "plain")


def _gallery(probes: Sequence[Probe]) -> Gallery:
    entries = [Entry(probe.writer, "", "", "", "held out") for probe in probes]
    first = Gallery.of(entries, *stacked([probe.first for probe in probes]))
    second = [probe.normalised for probe in probes if probe.normalised]
    return first.with_normalised(Gallery.of(entries, *stacked(second))) if second else first


def _untinted(gallery: Gallery) -> Gallery:
    return replace(gallery, codes=np.pad(gallery.codes, ((0, 0), (0, TINT_AXES))))


def ask(probes: Sequence[Probe], gallery: Gallery) -> Rehearsal:
    """As `Identifier.judge` does, for many queries at once."""

    def compared(looks: Sequence[Look], known: Gallery) -> Comparison:
        vectors, quality = stacked(looks)
        return Comparison(known.scores(vectors), quality[:, None])

    normalised = [probe.normalised for probe in probes if probe.normalised]
    return Rehearsal(
        compared([probe.glance or probe.first for probe in probes], gallery),
        compared([probe.first for probe in probes], gallery),
        compared(normalised, gallery.second) if normalised else None,
        np.array([gallery.columns.get(probe.writer, -1) for probe in probes]),
    )
