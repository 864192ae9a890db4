"""Text lines: finding them, dividing a page between two of them, and cutting them into strips."""

from itertools import pairwise

import numpy as np
import scipy

from widtune.data_prep.cleanup import skew_angle, writing_size
from widtune.data_prep.grids import enlarge, ink_counts
from widtune.data_prep.paper import paper_levels

Box = tuple[int, int, int, int]
"""Top, bottom, left and right, with the ends excluded."""

MARGIN = 32


def ink_box(mask: np.ndarray, margin: int = MARGIN) -> Box:
    """The box around the ink and a margin, within the page. The whole page if there is no ink."""
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    if not len(rows):
        return 0, mask.shape[0], 0, mask.shape[1]
    return (
        max(0, int(rows[0]) - margin),
        min(mask.shape[0], int(rows[-1]) + 1 + margin),
        max(0, int(columns[0]) - margin),
        min(mask.shape[1], int(columns[-1]) + 1 + margin),
    )


def tight_crop(page: np.ndarray, mask: np.ndarray, margin: int = MARGIN) -> np.ndarray:
    """The part of `page` that holds the ink of `mask`, with a margin."""
    top, bottom, left, right = ink_box(mask, margin)
    return page[top:bottom, left:right]


def text_lines(mask: np.ndarray) -> list[tuple[int, int]]:
    """The top and bottom (excluded) row of each text line. Sloping lines are parted at mid-page."""
    if not mask.any():
        return []
    gaps, _, _ = _gaps(mask, writing_size(mask))
    return _bands(mask, gaps[:, mask.shape[1] // 2])


def strips(mask: np.ndarray, width: int) -> list[Box]:
    """Boxes of one text line by about `width` pixels that hold a fair amount of ink. None overlap."""
    if not mask.any():
        return []
    gaps, _, _ = _gaps(mask, writing_size(mask))
    _, _, start, stop = ink_box(mask, 0)
    edges = np.linspace(start, stop, max(1, round((stop - start) / width)) + 1).astype(int).tolist()
    boxes = [
        (top, bottom, left, right)
        for left, right in pairwise(edges)
        for top, bottom in _bands(mask[:, left:right], gaps[:, (left + right) // 2])
    ]
    ink = [np.count_nonzero(mask[top:bottom, left:right]) for top, bottom, left, right in boxes]
    fair = 0.4 * np.percentile(ink, 75)
    return sorted(box for box, amount in zip(boxes, ink, strict=True) if amount >= fair)


def find_seam(mask: np.ndarray, share: float) -> np.ndarray | None:
    """A path between two text lines with about `share` of the ink above it, or None if there is one line.

    It gives the first row of the lower part in each column, and bends around ascenders and descenders.
    """
    if not mask.any():
        return None
    size = writing_size(mask)
    gaps, shares, spacing = _gaps(mask, size)
    if not len(gaps):
        return None
    factor = max(1, round(size / 12))
    counts = ink_counts(mask, factor)
    course = gaps[np.abs(shares - share).argmin(), ::factor] // factor
    reach = max(1, round(0.45 * spacing / factor))
    rows = course + np.arange(-reach, reach + 1)[:, None]
    ink = counts[rows.clip(0, len(counts) - 1), np.arange(counts.shape[1])] > 0
    seam = (course + _detour(ink)) * factor + factor // 2
    return seam.repeat(factor)[: mask.shape[1]]


def _detour(ink: np.ndarray) -> np.ndarray:
    """In each column, how far from the middle row a path across must stray to keep clear of ink."""
    reach, near = len(ink) // 2, scipy.ndimage.binary_dilation(ink)
    if not near[reach].any():
        return np.zeros(ink.shape[1], int)
    from skimage.graph import route_through_array

    cost = 1 + 2 * (np.arange(-reach, reach + 1)[:, None] / reach) ** 2 + 60 * ink + 2 * near
    cost = np.pad(cost, ((0, 0), (1, 1)), constant_values=1e-3)
    path, _ = route_through_array(cost, (reach, 0), (reach, cost.shape[1] - 1), fully_connected=False)
    steps = np.zeros(cost.shape[1], int)
    for row, column in path:
        steps[column] = row
    return steps[1:-1] - reach


def divide(
    page: np.ndarray, mask: np.ndarray, share: float
) -> tuple[tuple[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]] | None:
    """The (page, mask) above and below `find_seam`, each cropped. What lies across it becomes paper."""
    seam = find_seam(mask, share)
    if seam is None:
        return None
    paper = enlarge(*paper_levels(page), page.shape)
    above = np.arange(len(page), dtype=np.int32)[:, None] < seam.astype(np.int32)
    parts = []
    for side in (above, ~above):
        ink = mask & side
        if not ink.any():
            return None
        top, bottom, left, right = ink_box(ink)
        box = np.s_[top:bottom, left:right]
        part = paper[box].copy()
        np.copyto(part, page[box], where=side[box])
        parts.append((part, ink[box]))
    return parts[0], parts[1]


def _gaps(mask: np.ndarray, size: float) -> tuple[np.ndarray, np.ndarray, float]:
    """Each gap between lines as its row in every column, the share of ink above each, and the spacing."""
    factor = max(1, round(size / 10))
    counts = ink_counts(mask, factor)
    rows, columns = np.nonzero(counts)
    slope = np.tan(np.radians(skew_angle(mask)))
    levelled = np.rint(rows + columns * slope).astype(int)
    first = levelled.min() - 1
    profile = np.append(np.bincount(levelled - first, counts[rows, columns]), 0)
    smooth = scipy.ndimage.gaussian_filter1d(profile, 0.35 * size / factor, mode="constant")
    peaks, found = scipy.signal.find_peaks(
        np.pad(smooth, 1), distance=max(1, 1.5 * size / factor), prominence=0.08 * smooth.max()
    )
    peaks = peaks[found["prominences"] > 0.3 * smooth[peaks - 1]] - 1
    valleys = np.array(
        [
            upper + int(np.median(np.flatnonzero(smooth[upper:lower] == smooth[upper:lower].min())))
            for upper, lower in pairwise(peaks)
        ],
        int,
    )
    gaps = (valleys[:, None] + first + 0.5) * factor - np.arange(mask.shape[1]) * slope
    spacing = float(np.median(np.diff(peaks))) * factor if len(valleys) else 0.0
    return gaps.astype(int), np.cumsum(profile)[valleys] / profile.sum(), spacing


def _bands(mask: np.ndarray, cuts: np.ndarray) -> list[tuple[int, int]]:
    """The inked rows between each two cuts."""
    inked = np.flatnonzero(mask.any(axis=1))
    groups = np.split(inked, np.searchsorted(inked, cuts))
    return [(int(rows[0]), int(rows[-1]) + 1) for rows in groups if len(rows)]
