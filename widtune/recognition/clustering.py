"""Pages into groups by hand: an average-linkage tree, cut where the calibrator finds that a branch is one hand.

A fork is tested as in `identify`. Pages of each side are asked about, with the other side as one known writer and
every page outside the fork as another. So a collection's own impostors set the bar, whatever its script or source.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from widtune.data_prep.grids import evenly
from widtune.recognition.calibrator import Calibrator, Comparison
from widtune.recognition.gallery import Gallery, Scores

ASKED = 4
"""Pages of each side of a fork."""
RIVALS = 12
"""Pages outside it, which show what all have in common."""
CHUNK = 512
FAR, DISCOUNT = 1.5, 0.85
"""Writing that differs so much in size may be at two resolutions. At one size, strangers too are more alike."""


def of_pairs(products: Sequence[np.ndarray], size_ratios: np.ndarray) -> np.ndarray:
    """The similarity of pages, from the products of their vectors in each of their views."""
    far = (size_ratios > FAR) | (size_ratios < 1 / FAR)
    return np.where(far & (len(products) > 1), np.maximum(products[0], DISCOUNT * products[-1]), products[0])


@dataclass(frozen=True)
class Similarities:
    """Of all pairs of pages. Each is kept once, as a distance, since 20,000 pages have 200 million."""

    condensed: np.ndarray
    count: int

    @classmethod
    def of(cls, pages: Gallery) -> Similarities:
        count, views = len(pages.entries), [view.vectors() for view in pages.views]
        condensed, end, sizes = np.empty(count * (count - 1) // 2), 0, pages.quality[:, 1]
        for start in range(0, count, CHUNK):
            products = [vectors[start : start + CHUNK] @ vectors[start:].T for vectors in views]
            for place, row in enumerate(of_pairs(products, sizes[start : start + CHUNK, None] / sizes[start:]), 1):
                condensed[end : (end := end + len(row) - place)] = (1 - row[place:]).clip(0)
        return cls(condensed, count)

    def row(self, page: int) -> np.ndarray:
        others = np.arange(self.count)
        low, high = np.minimum(others, page), np.maximum(others, page)
        row = 1 - self.condensed.take(self.count * low - low * (low + 3) // 2 + high - 1, mode="clip")
        row[page] = 1
        return row


def groups_of(pages: Gallery, calibrator: Calibrator) -> Iterator[list[int]]:
    """The rows of each hand. A page that cannot be placed is a group of one."""
    if len(pages.entries) < 2:
        yield from ([row] for row in range(len(pages.entries)))
        return
    similarities = Similarities.of(pages)
    tree = scipy.cluster.hierarchy.linkage(similarities.condensed, "average")
    order, count = scipy.cluster.hierarchy.leaves_list(tree), similarities.count
    sizes = np.append(np.ones(count, int), tree[:, 3].astype(int))
    waiting = [(2 * count - 2, 0, order[:0])]
    while waiting:
        node, start, sibling = waiting.pop()
        rows = order[start : start + sizes[node]]
        if node >= count:
            left, right = tree[node - count, :2].astype(int)
            sides, outside = (rows[: sizes[left]], rows[sizes[left] :]), np.ones(count, bool)
            outside[rows] = False
            # A few pages that were just cut off may be this hand's odd ones. As rivals they would shatter the rest.
            if len(sibling) < len(rows) - 1 and 2 * len(sibling) <= outside.sum():
                outside[sibling] = False
            if _log_odds(sides, outside, similarities, pages.quality, calibrator) < 0:
                waiting += [(left, start, sides[1]), (right, start + sizes[left], sides[0])]
                continue
        yield rows.tolist()


def _log_odds(
    sides: tuple[np.ndarray, np.ndarray],
    outside: np.ndarray,
    similarities: Similarities,
    quality: np.ndarray,
    calibrator: Calibrator,
) -> float:
    """That the two sides are one hand.

    A side's prior is its share of all pages. It counts as one page as far as none is outside to show what impostors
    are like: or a box in an unknown script, where all hands seem alike, would be one group.
    A box counts as no larger than the calibrator has seen, whose evidence could never outweigh a smaller prior.
    """
    rivals = np.flatnonzero(outside)[evenly(outside.sum(), RIVALS)]
    logs, table = [], np.array([similarities.row(page) for page in rivals]).reshape(-1, similarities.count)
    table[np.arange(len(rivals)), rivals] = np.nan
    for own, other in (sides, sides[::-1]):
        asked = own[evenly(len(own), ASKED)]
        rows = np.stack([similarities.row(page) for page in asked])
        # Each outside page against those rivals and, as one more, the other side.
        with_other = similarities.row(other[0])[outside]
        commonness = np.nanmean(np.vstack([table[:, outside], with_other]), axis=0)
        scores = Scores(
            np.c_[rows[:, other].mean(axis=1), rows[:, outside]],
            np.vstack([np.median(quality[other], axis=0), quality[outside]]),
            np.append(with_other.sum() / max(1, len(with_other)), commonness),
        )
        prior = max(1, len(other) * outside.mean()) / min(similarities.count - 1, calibrator.most_writers)
        logs.append(np.median(calibrator.first_log_odds(Comparison(scores, quality[asked][:, None]), prior)))
        if logs[0] == -np.inf:
            break
    return float(np.mean(logs))
