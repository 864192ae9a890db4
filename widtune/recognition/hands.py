"""How many hands a page has, and where each is.

The tiles of one hand are all about as alike. A band of the page that is less like the rest than that is cut off, and
is another hand if `verify` would say so.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, pairwise, product

import numpy as np
import scipy

from widtune.data_prep.cleanup import ink_mask
from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.grids import ink_counts
from widtune.data_prep.lines import Box
from widtune.data_prep.painting import painted
from widtune.data_prep.pictures import Picture, Polygon
from widtune.recognition.embedder import Embedder, join
from widtune.recognition.features import Features
from widtune.recognition.identifier import Identifier
from widtune.recognition.pages import Page
from widtune.recognition.query import Query
from widtune.recognition.verification import Specimen, log_ratio

LEAST_INK = 24
"""Of a hand that counts, in letters: three or four words."""
TILE_INK, MOST_ROWS = 10, 12
ALIKE, ALIKE_AT_A_GLANCE = 0.6, 0.5
"""Parts that have this share of their own tiles' similarity are not looked into, which spares most pages the cost."""
MOST_CUTS = 2
"""In a row, so a page has up to four hands."""
CELL = 4


@dataclass(frozen=True, eq=False)
class Hand:
    picture: Picture
    """With nothing else on it."""
    query: Query
    boxes: Sequence[Box]
    """The parts of the picture that it lies in."""

    def polygons(self) -> Iterator[Polygon]:
        """Around its ink in each box, in the file's own pixels."""
        inked = ink_counts(ink_mask(self.picture.grey), CELL) > 0
        for box in self.boxes:
            top, bottom, left, right = np.array(box) // CELL
            cells = np.argwhere(inked[top:bottom, left:right])[:, ::-1] + (left, top)
            if len(cells) > inked.sum() / 50:  # Less is the tail of a neighbour's stroke.
                corners = CELL * (cells[:, None] + np.array([(0, 0), (0, 1), (1, 0), (1, 1)])).reshape(-1, 2)
                hull = self.picture.in_file(corners[scipy.spatial.ConvexHull(corners).vertices])
                yield hull.clip(0, self.picture.file_size).round().astype(int)


def whole_page(identifier: Identifier, picture: Picture) -> Hand:
    return Hand(picture, identifier.query([picture.grey]), [(0, len(picture.grey), 0, picture.grey.shape[1])])


def hands_on(identifier: Identifier, picture: Picture, *, glancing: bool = True) -> list[Hand]:
    """The one with the most writing first. What is read to tell is kept in the queries: a glance, or else all."""
    whole = whole_page(identifier, picture)
    if identifier.embedder is None or whole.query.page.characters:
        return [whole]
    hands = _divided(identifier, whole, MOST_CUTS, glancing=glancing)
    # Two cuts may have parted one hand.
    while len(hands) > 2 and (pair := next((two for two in combinations(hands, 2) if _one_hand(identifier, two)), ())):
        hands = [hand for hand in hands if hand not in pair]
        hands.append(_part(identifier, picture, [box for hand in pair for box in hand.boxes]))
    hands.sort(key=lambda hand: -hand.query.ink_at(whole.query.scanned_size))
    return [replace(hand, picture=replace(hand.picture, hands=len(hands))) for hand in hands]


def _divided(identifier: Identifier, hand: Hand, cuts: int, *, glancing: bool) -> list[Hand]:
    query, embedder = hand.query, identifier.parts()[0]
    if not cuts or query.page.ink < 2 * LEAST_INK:
        return [hand]
    for page in [query.glanced, query.page] if glancing and query.glanced else [query.page]:
        features = embedder.read(page)
        query.remember(page, identifier.look(page, features))
        share, axis, start, stop = oddest_band(embedder, page, features)
        if share > (ALIKE if page is query.page else ALIKE_AT_A_GLANCE):
            return [hand]
    start, stop = (query.in_image(place, axis) for place in (start, stop))
    try:
        spans = [(start, stop)], [(0, start), (stop, max(hand.picture.grey.shape))]
        parts = [_part(identifier, hand.picture, list(_within(hand.boxes, axis, some))) for some in spans]
    except WidtuneError:  # One of them is no more than specks.
        return [hand]
    if min(part.query.ink_at(query.scanned_size) for part in parts) < LEAST_INK or _one_hand(identifier, parts):
        return [hand]
    return [found for part in parts for found in _divided(identifier, part, cuts - 1, glancing=glancing)]


def _one_hand(identifier: Identifier, parts: Sequence[Hand]) -> bool:
    return log_ratio(*(Specimen(identifier, [part.picture.grey]) for part in parts)) >= 0


def _within(boxes: Sequence[Box], axis: int, spans: Sequence[tuple[int, int]]) -> Iterator[Box]:
    for box, (start, stop) in product(boxes, spans):
        ends = list(box)
        ends[2 * axis : 2 * axis + 2] = max(start, box[2 * axis]), min(stop, box[2 * axis + 1])
        top, bottom, left, right = ends
        if top < bottom and left < right:
            yield top, bottom, left, right


def _part(identifier: Identifier, picture: Picture, boxes: Sequence[Box]) -> Hand:
    keep = np.zeros([-(-side // CELL) for side in picture.grey.shape], bool)
    for top, bottom, left, right in np.array(boxes, int) // CELL:
        keep[top:bottom, left:right] = True
    picture = replace(picture, grey=painted(picture.grey, keep, CELL, dotted=False), colour=None)
    return Hand(picture, identifier.query([picture.grey]), boxes)


def oddest_band(embedder: Embedder, page: Page, features: Sequence[Features]) -> tuple[float, int, float, float]:
    """The similarity of that band to the rest, as a share of that within each; its axis; and its two edges."""
    places = features[0].places
    columns = 2 if page.ink < 12 * TILE_INK else 4
    counts = (int(np.clip(page.ink / TILE_INK / columns, 2, MOST_ROWS)), columns)
    edges = [_edges(places[:, axis], count, page.letter) for axis, count in enumerate(counts)]

    def tiles(found: Features) -> np.ndarray:
        return np.ravel_multi_index([np.digitize(found.places[:, axis], edges[axis][1:-1]) for axis in (0, 1)], counts)

    amounts = np.bincount(tiles(features[0]), minlength=counts[0] * columns)
    inked = np.flatnonzero(amounts > amounts.mean() / 3)
    vectors = [
        encoder.metric(encoder.pooling(found, [tiles(found) == tile for tile in inked])[1:])
        for encoder, found in zip(embedder.encoders, features, strict=True)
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
