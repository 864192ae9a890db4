"""Printed rules: finding them at any small slope, and erasing them from under the handwriting."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import scipy

from widtune.data_prep.grids import pool

CELL = 4
"""Side in pixels of the cells in which rules are sought."""

_STEEPEST = 0.1
_LEAST_DOTS = 30
_SPAN = 12
"""Cells in a segment. The steepest rule stays within two rows of cells over that length."""


@dataclass(frozen=True)
class Rule:
    rows: np.ndarray
    """The row of its centre in each column of the page."""
    thickness: int
    coverage: float
    """The share of the page's width that it crosses."""


def find_rules(mask: np.ndarray, cells: np.ndarray) -> list[Rule]:
    """The thin unbroken lines that cross half of `mask`, top first. `cells` is `mask` pooled by CELL."""
    segments = cells.shape[1] // _SPAN
    if segments < 6 or len(cells) < 3:
        return []
    thick = cells[:-1, : segments * _SPAN] | cells[1:, : segments * _SPAN]
    crossed = pool(thick, 1, np.logical_and, across=_SPAN)
    needed = max(6, segments // 2)
    # Writing crosses a segment here and there, but seldom five in a row. Most pages stop here.
    chained = crossed
    for _ in range(4):
        chained = chained[:, 1:] & (chained | np.roll(chained, 1, 0) | np.roll(chained, -1, 0))[:, :-1]
    if chained.any(axis=0).sum() < needed - 4:
        return []
    rows, columns = np.nonzero(crossed)
    # A Hough transform: each crossed segment votes for the row at mid-page of every line through it.
    reach = int(_STEEPEST * cells.shape[1] / 2)
    slopes = np.arange(-2 * reach, 2 * reach + 1) / cells.shape[1]
    offsets = (columns + 0.5) * _SPAN - cells.shape[1] / 2
    bins = len(cells) + 2 * reach + 2
    votes = np.stack(
        [np.bincount((rows - slope * offsets + reach + 0.5).astype(int), minlength=bins) for slope in slopes]
    )
    best = votes.max(axis=0)
    rules = []
    while best.max() >= needed:
        peak = int(best.argmax())
        slope = slopes[votes[:, peak] == best[peak]].mean()
        best[max(0, peak - 4) : peak + 5] = 0
        guess = (peak - reach + 1) * CELL + slope * (np.arange(mask.shape[1]) - mask.shape[1] / 2)
        if rule := _trace(mask, guess):
            rules.append(rule)
    return sorted(rules, key=lambda rule: rule.rows.mean())


def clipped_rules(rules: list[Rule], height: int) -> Iterator[Rule]:
    """On skewed ruled paper, the rules that leave the page at a corner and are too short to be found."""
    if len(rules) < 3:
        return
    spacing = np.median(np.diff([rule.rows.mean() for rule in rules]))
    for last, step in ((rules[0], -spacing), (rules[-1], spacing)):
        rows = last.rows + step
        while np.mean((rows > -CELL) & (rows < height + CELL)) > 0 and not 0 < rows.min() <= rows.max() < height:
            yield replace(last, rows=rows)
            rows = rows + step


def dotted_rules(mask: np.ndarray, kept: np.ndarray) -> np.ndarray | None:
    """The dots that stand in rows, if many like them lie outside what is `kept`. A script's own dots do not."""
    outside = mask[::2, ::2] & ~kept[::2, ::2]
    if not outside.any() or scipy.ndimage.label(outside[outside.any(axis=1)])[1] < _LEAST_DOTS:
        return None
    labels, count = scipy.ndimage.label(mask)
    rows, columns = np.divmod(np.flatnonzero(mask), mask.shape[1])
    own = labels[rows, columns]
    areas = np.bincount(own, minlength=count + 1).clip(1)
    y, x, shown = (np.bincount(own, values, count + 1) / areas for values in (rows, columns, kept[rows, columns]))
    dropped = (shown < 0.5) & (areas > 3) & (areas < mask.size / 5000)
    if dropped.sum() < _LEAST_DOTS:
        return None
    side = np.sqrt(usual := np.median(areas[dropped]))
    alike = np.flatnonzero((areas > usual / 2.5) & (areas < usual * 2.5))
    for along, level in ((x[alike], y[alike]), (y[alike], x[alike])):
        # In two grids of long cells, so that no row is missed for lying between two.
        cells = ((level / (3 * side) + shift) // 1 + 1j * ((along / (24 * side) + shift) // 1) for shift in (0, 0.5))
        counted = (np.unique(cell, return_inverse=True, return_counts=True) for cell in cells)
        in_row = alike[np.any([counts[cell] >= 3 for _, cell, counts in counted], axis=0)]
        if dropped[in_row].sum() >= max(_LEAST_DOTS, dropped.sum() / 2):
            return np.isin(np.arange(count + 1), in_row)[labels] & mask
    return None


def erase_rule(mask: np.ndarray, rule: Rule) -> None:
    """Clear the rule from `mask`, in place. A stroke that crosses it is taller than it, and stays."""
    reach = rule.thickness + 2
    rows, columns = _band(mask, rule.rows, 2 * reach)
    band = mask[rows, columns] & (np.diff(rows, axis=0, prepend=-1) > 0)
    tall = scipy.ndimage.binary_opening(band, np.ones((reach + 1, 1), bool))
    mask[rows[reach:-reach], columns] = tall[reach:-reach]


def _band(mask: np.ndarray, centre: np.ndarray, reach: int) -> tuple[np.ndarray, np.ndarray]:
    rows = np.rint(centre).astype(int) + np.arange(-reach, reach + 1)[:, None]
    return rows.clip(0, len(mask) - 1), np.arange(mask.shape[1])


def _trace(mask: np.ndarray, guess: np.ndarray) -> Rule | None:
    """Follow the line near `guess` at full size. A row of text fails here: it is neither thin nor smooth."""
    reach = 3 * CELL
    rows, columns = _band(mask, guess, reach)
    # In each column, only the run of ink nearest to the guess can be the rule.
    band = mask[rows, columns]
    runs = np.cumsum(~band, axis=0)
    nearest = np.where(band, np.abs(np.arange(-reach, reach + 1))[:, None], 2 * reach).argmin(axis=0)
    band &= runs == runs[nearest, columns]
    heights = band.sum(axis=0)
    if not heights.any():
        return None
    thickness = int(np.percentile(heights[heights > 0], 35))
    bare = np.flatnonzero((heights > 0) & (heights <= thickness + 1))
    if thickness > 1.5 * reach or len(bare) < 0.15 * len(columns):
        return None
    centres = (rows * band).sum(axis=0)[bare] / heights[bare]
    smooth = scipy.ndimage.median_filter(centres - guess[bare], size=61, mode="mirror")
    course = guess + np.polynomial.Polynomial.fit(bare, smooth, 3)(columns.clip(bare[0], bare[-1]))
    inked = mask[_band(mask, course, 1)].any(axis=0)
    unbroken = scipy.ndimage.minimum_filter1d(inked, 48)
    if np.mean(np.abs(centres - course[bare]) <= 1.5) < 0.7 or unbroken.mean() < 0.4:
        return None
    return Rule(course, thickness, float(inked.mean()))
