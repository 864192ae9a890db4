"""How many hands a page has, and where each is.

The tiles of one hand are all about as alike. A band of the page that is less like the rest than that is cut off, and
is another hand if the calibrator says so. All parts are pooled from one reading of the page's local features.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, pairwise, product

import numpy as np
import scipy

from widtune.data_prep.cleanup import ink_mask
from widtune.data_prep.grids import ink_counts
from widtune.data_prep.lines import Box
from widtune.data_prep.painting import painted_over
from widtune.data_prep.pictures import Picture, Polygon
from widtune.recognition.embedder import Embedder, join
from widtune.recognition.features import Features
from widtune.recognition.identifier import Identifier
from widtune.recognition.pages import Page
from widtune.recognition.query import Look, Query
from widtune.recognition.verification import log_ratio_as_scanned

LEAST_INK = 32
"""Of a hand that counts, in letters: four or five words. The oddest few words of any page pass for another hand."""
TILE_INK, MOST_ROWS = 10, 12
LINE_HEIGHT = 2.5
"""In letters. No tile is lower, since the top of a line is unlike its bottom."""
ALIKE = 0.6
"""Parts that have this share of their own tiles' similarity are not looked into, which spares most pages the cost."""
MOST_CUTS = 2
"""In a row, so a page has up to four hands."""
CELL = 4


@dataclass(frozen=True, eq=False)
class Hand:
    """It is cut out and read only when it is asked for. Most commands want no more than the main one."""

    identifier: Identifier
    found: Picture
    """All the handwriting of its page."""
    boxes: Sequence[Box] = ()
    """The parts of that which it lies in, if it is not alone there."""

    @cached_property
    def picture(self) -> Picture:
        """With nothing else on it."""
        if not self.boxes:
            return self.found
        keep = _inside([np.array(box) // CELL for box in self.boxes], -(-np.array(self.found.grey.shape) // CELL))
        return replace(self.found, grey=painted_over(self.found.grey, keep, CELL), colour=None)

    @cached_property
    def query(self) -> Query:
        return self.identifier.query([self.picture.grey])

    def polygons(self) -> Iterator[Polygon]:
        """Around its ink in each box, in the file's own pixels."""
        inked = ink_counts(ink_mask(self.picture.grey), CELL) > 0
        for box in self.boxes or [_all_of(self.found.grey)]:
            top, bottom, left, right = np.array(box) // CELL
            cells = np.argwhere(inked[top:bottom, left:right])[:, ::-1] + (left, top)
            if len(cells) > inked.sum() / 50:  # Less is the tail of a neighbour's stroke.
                corners = CELL * (cells[:, None] + np.array([(0, 0), (0, 1), (1, 0), (1, 1)])).reshape(-1, 2)
                hull = self.picture.in_file(corners[scipy.spatial.ConvexHull(corners).vertices])
                yield hull.clip(0, self.picture.file_size).round().astype(int)


@dataclass(frozen=True, eq=False)
class _Part:
    """Some boxes of a page at working scale, with the local features that lie in them."""

    identifier: Identifier
    page: Page
    features: Sequence[Features]
    boxes: Sequence[Box]

    def within(self, boxes: Sequence[Box]) -> _Part:
        keep = _inside(boxes, self.page.pixels.shape)
        rows = (keep[*found.places.astype(int).clip(0, np.subtract(keep.shape, 1)).T] for found in self.features)
        features = [
            Features(found.values[own], found.places[own]) for found, own in zip(self.features, rows, strict=True)
        ]
        return _Part(self.identifier, replace(self.page, pixels=self.page.pixels * keep), features, boxes)

    @cached_property
    def look(self) -> Look:
        return self.identifier.look(self.page, self.features)

    def is_hand_of(self, other: _Part) -> bool:
        return log_ratio_as_scanned(self.identifier, self.look, other.look) >= 0

    def parted(self, least_ink: float) -> tuple[_Part, _Part] | None:
        """Its oddest band and the rest, if they are two hands with so much writing each."""
        share, axis, *edges = oddest_band(self.identifier.parts()[0], self.page, self.features)
        if share > ALIKE:
            return None
        start, stop = map(round, edges)
        spans = [(start, stop)], [(0, start), (stop, max(self.page.pixels.shape))]
        band, rest = (self.within(list(_clipped(self.boxes, axis, some))) for some in spans)
        return None if min(band.page.ink, rest.page.ink) <= least_ink or band.is_hand_of(rest) else (band, rest)

    def divided(self, cuts: int) -> list[_Part]:
        parts = self.parted(LEAST_INK) if cuts and self.page.ink >= 2 * LEAST_INK else None
        return [hand for part in parts for hand in part.divided(cuts - 1)] if parts else [self]


def hands_on(identifier: Identifier, picture: Picture, *, glancing: bool = True) -> list[Hand]:
    """The one with the most writing first. What is read to tell is kept in the query: a glance, or else all."""
    query = (whole := Hand(identifier, picture)).query
    if identifier.embedder is None or query.page.characters or query.page.ink < 2 * LEAST_INK:
        return [whole]
    for page in [query.glanced, query.page] if glancing and query.glanced else [query.page]:
        everything = _Part(identifier, page, identifier.embedder.read(page), [_all_of(page.pixels)])
        query.remember(page, everything.look)
        if page is not query.page and not everything.parted(0):
            return [whole]
    parts = everything.divided(MOST_CUTS)
    # Two cuts may have parted one hand.
    while len(parts) > 2 and (pair := next((two for two in combinations(parts, 2) if _Part.is_hand_of(*two)), ())):
        parts = [part for part in parts if part not in pair]
        parts.append(everything.within([box for part in pair for box in part.boxes]))
    if len(parts) == 1:
        return [whole]
    found = replace(picture, hands=len(parts))
    return [
        Hand(identifier, found, list(map(query.in_image, part.boxes)))
        for part in sorted(parts, key=lambda part: -part.page.ink)
    ]


def _all_of(pixels: np.ndarray) -> Box:
    return 0, len(pixels), 0, pixels.shape[1]


def _inside(boxes: Sequence[Sequence[int]], shape: Sequence[int]) -> np.ndarray:
    inside = np.zeros(shape, bool)
    for top, bottom, left, right in boxes:
        inside[top:bottom, left:right] = True
    return inside


def _clipped(boxes: Sequence[Box], axis: int, spans: Sequence[tuple[int, int]]) -> Iterator[Box]:
    for box, (start, stop) in product(boxes, spans):
        ends = list(box)
        ends[2 * axis : 2 * axis + 2] = max(start, box[2 * axis]), min(stop, box[2 * axis + 1])
        top, bottom, left, right = ends
        if top < bottom and left < right:
            yield top, bottom, left, right


def oddest_band(embedder: Embedder, page: Page, features: Sequence[Features]) -> tuple[float, int, float, float]:
    """The similarity of that band to the rest, as a share of that within each; its axis; and its two edges."""
    places = features[0].places
    columns = 2 if page.ink < 12 * TILE_INK else 4
    lines = len(np.unique(places[:, 0] // page.letter)) / LINE_HEIGHT
    counts = (max(1, int(min(max(2, page.ink / TILE_INK / columns), lines, MOST_ROWS))), columns)
    edges = [_edges(places[:, axis], count, page.letter) for axis, count in enumerate(counts)]

    tiles = [
        np.ravel_multi_index([np.digitize(found.places[:, axis], edges[axis][1:-1]) for axis in (0, 1)], counts)
        for found in features
    ]
    amounts = np.bincount(tiles[0], minlength=counts[0] * columns)
    inked = np.flatnonzero(amounts > amounts.mean() / 3)
    vectors = [
        encoder.metric(encoder.pooling(found, [own == tile for tile in inked])[1:])
        for encoder, found, own in zip(embedder.encoders, features, tiles, strict=True)
    ]
    similarity = (joined := join(embedder.blocks, vectors)) @ joined.T
    best = (-np.inf, 1.0, 0, 0.0, 0.0)
    for axis, place in enumerate(np.unravel_index(inked, counts)):
        for start, stop in combinations(range(counts[axis] + 1), 2):
            inside = (start <= place) & (place < stop)
            if min(size := inside.sum(), len(inked) - size) >= 2:
                same = (inside[:, None] == inside) & ~np.eye(len(inked), dtype=bool)
                within, across = similarity[same].mean(), similarity[inside][:, ~inside].mean()
                contrast = (within - across) * np.sqrt(size * (len(inked) - size))
                best = max(best, (contrast, across / max(within, 1e-3), axis, edges[axis][start], edges[axis][stop]))
    return best[1:]


def _edges(places: np.ndarray, count: int, letter: float) -> np.ndarray:
    """Into about equal parts, each cut where there is least ink: between lines, or between columns."""
    profile = scipy.ndimage.uniform_filter1d(np.bincount(places.astype(int)).astype(float), max(1, round(letter)))
    bounds = np.quantile(places, (np.arange(count) + 0.5) / count).astype(int)
    cuts = []
    for start, stop in pairwise(bounds):
        least = np.flatnonzero((window := profile[start : stop + 1].round(6)) == window.min())
        gaps = np.split(least, np.flatnonzero(np.diff(least) > 1) + 1)
        cuts.append(start + max(gaps, key=len).mean())
    return np.array([-1e6, *cuts, 1e6])
