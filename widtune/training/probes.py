"""The samples that a calibrator is fitted on: pages, lines and words of some writers, each read as a query is."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

import numpy as np

from widtune.data_prep.cleanup import ink_mask, writing_size
from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.lines import divide, strips
from widtune.data_prep.splits import group
from widtune.evaluation.corpus import Sample, short_queries
from widtune.recognition.identifier import Identifier
from widtune.recognition.pages import SHORT_WIDTH, Preparation
from widtune.recognition.query import Look
from widtune.recognition.threads import in_threads
from widtune.training.sources import PLAIN, Source

WIDTHS = (SHORT_WIDTH / 3, SHORT_WIDTH, SHORT_WIDTH, 3 * SHORT_WIDTH)
"""Of the strips that are cut from each part, in writing sizes: a word, a few words, a line."""
ODD_AREA = 1800
"""The most of a page that is shown from a made-up source, in squares of the writing size."""

type Piece = tuple[int, list[np.ndarray]]


@dataclass(frozen=True)
class Probe:
    writer: str
    source: int
    """0 for the collection as it is."""
    parts: int
    """A bit for each part of the writer's pages that it shows. Two probes that share a bit may share pixels."""
    first: Look
    normalised: Look | None = None
    """Where the model takes a second look."""
    glance: Look | None = None


def read_probes(model: Identifier, samples: Sequence[Sample], odd: Sequence[Source] = ()) -> list[Probe]:
    """`samples` are all that some writers have outside the test split."""
    by_writer = group(samples, lambda sample: sample.entry.writer)

    redrawable = model.preparation.binarize != "none" and not model.preparation.cell
    size, found = model.preparation.size / model.preparation.enlarge, model.preparation.found

    def of_writer(numbered: tuple[int, str]) -> list[Probe]:
        number, writer = numbered
        rng, probes = np.random.default_rng(number), []
        pieces = list(_pieces(by_writer[writer], model.preparation, rng))
        for place, source in enumerate((PLAIN, *odd)):
            shown = [_lighter(pieces[at], size) for at in _some(pieces, rng)] if place else pieces
            for parts, images in shown if rng.random() < source.share else ():
                # The first part shows the scans as they are.
                if redrawable and (place or not parts & 1):
                    images = [source(ink_mask(images[0], found=found), size, rng)]
                with suppress(WidtuneError):  # A word may be too slight to count as writing.
                    query = model.query(images)
                    probes.append(Probe(writer, place, parts, query.first, query.normalised, query.glance))
        return probes

    return list(chain.from_iterable(in_threads(of_writer, enumerate(by_writer))))


def _some(pieces: Sequence[Piece], rng: np.random.Generator) -> list[int]:
    """From a made-up source, a writer shows the largest piece of two parts, and three of their strips."""
    parts = [next(at for at, piece in enumerate(pieces) if piece[0] == bit) for bit in {p[0] for p in pieces[-8:]}]
    return [*parts, *rng.permutation(range(len(pieces))[-8:])[:3].tolist()]


def _lighter(piece: Piece, size: float) -> Piece:
    parts, (page,) = piece
    return parts, [page[: round(ODD_AREA * size**2 / page.shape[1])]]


def _pieces(samples: Sequence[Sample], preparation: Preparation, rng: np.random.Generator) -> Iterator[Piece]:
    """Up to three samples, from other sheets first, and strips of them. A lone sheet is also divided in two."""
    samples = sorted(samples, key=lambda sample: sample.entry.same_sheet)[:3]
    parts = [(1 << place, sample.images()) for place, sample in enumerate(samples)]
    if preparation.cell:
        yield from parts
        yield from ((bit, few) for bit, images in parts for few in short_queries(images, 1, True, len(WIDTHS)))
        return
    if len({sample.entry.sheet for sample in samples}) == 1:
        (page,) = parts[0][1]
        if halves := divide(page, ink_mask(page, found=preparation.found), rng.uniform(0.35, 0.65)):
            yield 1 | 8, [page]
            parts[:1] = [(bit, [half]) for bit, (half, _) in zip(rng.permutation([1, 8]).tolist(), halves, strict=True)]
    yield from parts
    for bit, (page,) in parts[:2]:
        mask = ink_mask(page, found=preparation.found)
        size = max(1.0, writing_size(mask))
        boxes = {width: strips(mask, round(width * size)) for width in set(WIDTHS)}
        for width in WIDTHS if mask.any() else ():
            top, bottom, left, right = boxes[width][rng.integers(len(boxes[width]))]
            yield bit, [page[top:bottom, left:right]]
