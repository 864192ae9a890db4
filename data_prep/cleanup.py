"""From a grey page to its ink, and the measures of that ink. Training pages and queries pass alike."""

import numpy as np
import scipy
from PIL import Image

from widtune.data_prep.grids import enlarge, ink_counts, pool, spread
from widtune.data_prep.paper import LEAST_CONTRAST, is_bilevel, paper_levels, surroundings
from widtune.data_prep.rules import CELL, clipped_rules, erase_rule, find_rules

BLANK = "the page is blank: no handwriting was found on it"

_NEIGHBOURS = np.ones((3, 3), bool)
CHARACTER_SIDE = 128
"""An image no larger than this is one character, with no room for a border or a rule."""


def otsu_mask(page: np.ndarray) -> np.ndarray:
    """Plain global Otsu binarisation, as in Nguyen et al. True on ink."""
    return page <= _otsu(np.array(Image.fromarray(page).histogram()))


def ink_mask(page: np.ndarray, *, found: bool = True) -> np.ndarray:
    """True on the strokes of a page, in any light. All False on a blank page.

    Unless its writing was `found` by a text finder, it may still have a desk, borders and rules, which are left out.
    """
    mask = page < 128 if is_bilevel(page) else _darker_than_paper(page, found=found)
    if not 4 <= np.count_nonzero(mask) < mask.size:
        return np.zeros_like(mask)
    if max(page.shape) <= CHARACTER_SIDE:
        return mask
    if not found:
        _erase_borders(mask)
        erase_rules(mask)
    _erase_specks(mask, ink_counts(mask, CELL))
    return mask


def erase_rules(mask: np.ndarray) -> bool:
    """In place. Returns whether there were any."""
    cells, ruled = pool(mask, CELL, np.logical_or), False
    for view, view_cells in ((mask, cells), (mask.T, cells.T)):
        rules = find_rules(view, view_cells)
        # A lone line in a strip is the writer's own underline or baseline, unless it runs from end to end.
        if len(rules) == 1 and view.shape[1] > 3 * len(view) and rules[0].coverage < 0.98:
            continue
        for rule in [*rules, *clipped_rules(rules, len(view))]:
            erase_rule(view, rule)
            ruled = True
    return ruled


def skew_angle(mask: np.ndarray, reach: int = 10) -> float:
    """The slope of the text lines in degrees, positive where they rise to the right.

    Pillow's `rotate(-angle)` levels them.
    """
    counts = ink_counts(mask, max(1, max(mask.shape) // 400))
    rows, columns = np.nonzero(counts)
    if len(rows) == 0 or np.ptp(columns) < 32:
        return 0.0
    weights = counts[rows, columns].astype(float)
    # Without this offset within the cell, the grid itself would make zero the sharpest angle.
    heights = rows + np.random.default_rng(0).random(len(rows))

    def sharpness(angle: float) -> float:
        levelled = heights + columns * np.tan(np.radians(angle))
        return float(np.square(np.bincount((levelled - levelled.min()).astype(int), weights)).sum())

    coarse = max(np.arange(-reach, reach + 0.1), key=sharpness)
    return round(float(max(coarse + np.linspace(-0.8, 0.8, 9), key=sharpness)), 1)


def writing_size(mask: np.ndarray) -> float:
    """The size of the writing in pixels, near its x-height. Zero on a blank page.

    It is how far a stretch of a few letters must be moved down to lose half of its overlap with itself. That
    depends little on the pen, and not on whether letters are joined or strokes are broken.
    """
    factor = int(np.clip(min(mask.shape) // 500, 1, 5))
    counts = pool(mask.view(np.uint8), factor, np.add, across=8 * factor)
    inked = np.flatnonzero(counts.any(axis=1))
    if not len(inked):
        return 0.0
    counts = counts[inked[0] : inked[-1] + 1]
    length = scipy.fft.next_fast_len(2 * len(counts), real=True)
    size = 30.0
    # The stretch is about five sizes long, so the estimate is repeated until it settles.
    for _ in range(4):
        starts = np.arange(0, counts.shape[1], max(1, round(size / (3 * factor))))
        halves = np.pad(np.add.reduceat(counts, starts, axis=1, dtype=np.float32), ((0, 0), (1, 1)))
        power = np.abs(scipy.fft.rfft(halves[:, 1:] + halves[:, :-1], length, axis=0)) ** 2
        overlap = scipy.fft.irfft(power.sum(axis=1), length)
        # Crowded or sloping lines overlap at every shift, so there the level is taken above that floor.
        floor = overlap[: min(int(2.5 * size / factor) + 2, length // 2 + 1)].min()
        level = max(0.45 * overlap[0], 0.75 * floor + 0.25 * overlap[0])
        shift = int(np.argmax(overlap < level))
        exact = shift - (level - overlap[shift]) / (overlap[shift - 1] - overlap[shift])
        previous, size = size, float(1.5 * factor * exact)
        if abs(size - previous) < 0.1 * size:
            break
    return size


def _otsu(histogram: np.ndarray) -> int:
    """The last level of the darker class, or -1 if there is only one level."""
    below = np.cumsum(histogram, dtype=float)
    moment = np.cumsum(histogram * np.arange(len(histogram)), dtype=float)
    variance = (moment[-1] * below - moment * below[-1]) ** 2 / np.maximum(below * (below[-1] - below), 1)
    return int(np.median(np.flatnonzero(variance == variance.max()))) if variance.any() else -1


def _darker_than_paper(page: np.ndarray, *, found: bool) -> np.ndarray:
    levels, block = paper_levels(page)
    outside = False if found else surroundings(page, levels, block)
    # At a shadow's edge, judge by the darker side, or the edge itself would be ink.
    levels = np.where(outside, 0, spread(levels, np.minimum))
    step = max(1, round((page.size / 400_000) ** 0.5))
    rows, columns = (np.arange(0, side, step) // block for side in page.shape)
    ground = levels[rows][:, columns]
    inside = ground > 0
    shades = np.minimum(page[::step, ::step][inside] * np.uint16(255) // ground[inside], 255)
    if not shades.size:
        return np.zeros(page.shape, bool)
    histogram = np.bincount(shades, minlength=256)
    lower, median = np.searchsorted(np.cumsum(histogram), [0.35 * shades.size, 0.6 * shades.size])
    # Where ink is scarce, Otsu's method would divide the paper's grain: give it the grain as one level.
    grain = int(max(1, median - max(LEAST_CONTRAST, min(9 * (median - lower), median / 3))))
    histogram[median] += histogram[grain:median].sum()
    histogram[grain:median] = 0
    threshold = min(_otsu(histogram) + 1, grain)
    return page < enlarge(np.rint(levels * (threshold / 255)).astype(np.uint8), block, page.shape)


def _erase_borders(mask: np.ndarray) -> None:
    """Clear the ink that runs inward from an edge, where much of that edge is dark."""
    sides = (mask, mask[::-1], mask.T, mask.T[::-1])
    views = [view for view in sides if view.shape[1] > CHARACTER_SIDE and view[0].mean() > 0.4]
    for view, border in [(view, np.logical_and.accumulate(view, axis=0)) for view in views]:
        view[border] = False


def _erase_specks(mask: np.ndarray, counts: np.ndarray) -> None:
    """Clear the tiny marks, and the small ones far from any writing. A dot near its letter stays."""
    cells = counts > 0
    labels, count = scipy.ndimage.label(cells, _NEIGHBOURS)
    if count == 0:
        return
    rows, columns = np.divmod(np.flatnonzero(cells), cells.shape[1])
    marks = labels[rows, columns]
    ink, area = np.bincount(marks, counts[rows, columns]), np.bincount(marks)
    strokes = (area >= 5) & (ink >= 2.5 * area) & (ink >= min(max(mask.shape) / 30, 100))
    if not strokes.any():
        mask[:] = False
        return
    typical = np.median(ink[strokes])
    reach = max(4, int(np.sqrt(typical) / 2))
    near = np.zeros((len(cells) // reach + 1, cells.shape[1] // reach + 1), bool)
    near[rows[strokes[marks]] // reach, columns[strokes[marks]] // reach] = True
    close = np.bincount(marks, spread(near, np.logical_or)[rows // reach, columns // reach]) > 0
    specks = ~(strokes | (close & (ink >= min(typical / 50, 10)) & (ink >= 1.5 * area)))[marks]
    within = np.arange(CELL)
    mask[
        np.minimum(rows[specks, None, None] * CELL + within[:, None], mask.shape[0] - 1),
        np.minimum(columns[specks, None, None] * CELL + within, mask.shape[1] - 1),
    ] = False
