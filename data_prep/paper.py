"""What lies under the ink: the paper's brightness, the ground's polarity, and the desk around the sheet."""

import numpy as np
import scipy

from widtune.data_prep.grids import pool, spread

LEAST_CONTRAST = 24
"""Grey levels between a mark and its paper, below which it is grain."""


def is_bilevel(page: np.ndarray) -> bool:
    return all((pixels + np.uint8(1)).max() <= 1 for pixels in (page[::16, ::16], page))


def is_dithered(page: np.ndarray) -> bool:
    """Whether a black and white page shows its greys as dots. Writing has next to no pixel that stands alone."""
    if not is_bilevel(rows := page[::16]):
        return False
    changes = rows[:, 1:] != rows[:, :-1]
    return min(page.shape) > 128 and bool(np.count_nonzero(changes[:, 1:] & changes[:, :-1]) > 0.015 * rows.size)


def survey(page: np.ndarray) -> tuple[bool, float]:
    """Whether the marks are lighter than their ground, and the share of the page that has marks.

    Strokes cover less of their neighbourhood than the ground does. Judging that block by block
    keeps a dark desk or a dim photograph from passing for a negative.
    """
    sample = np.ascontiguousarray(page[:: (step := max(1, max(page.shape) // 600)), ::step])
    block = max(32 // step, max(sample.shape) // 40, 8)
    if min(page.shape) <= 128:
        block = max(block, min(sample.shape))
    light, dark = (pool(sample, block, combine).astype(np.float32) for combine in (np.maximum, np.minimum))
    starts = [np.arange(0, side, block) for side in sample.shape]
    areas = np.outer(*(np.minimum(block, side - at) for side, at in zip(sample.shape, starts, strict=True)))
    mean = pool(sample.astype(np.uint32), block, np.add) / areas
    middle = (light + dark) / 2
    boundary = (spread(light, np.minimum) < middle) & (spread(dark, np.maximum) > middle)
    marked = (light - dark > 2 * LEAST_CONTRAST) & ~boundary
    if not marked.any():
        marked = (light - dark > LEAST_CONTRAST) & ~boundary
    return bool(((middle - mean) * areas)[marked].sum() > 0), float(marked.mean())


def paper_levels(page: np.ndarray) -> tuple[np.ndarray, int]:
    """The paper's brightness on a grid of cells, and the side of a cell in pixels."""
    block = max(12, max(page.shape) // 160)
    if min(page.shape) <= 128:
        block = max(block, min(page.shape) // 2)
    return spread(spread(pool(page, block, np.maximum), np.maximum), np.minimum), block


def surroundings(page: np.ndarray, levels: np.ndarray, block: int) -> np.ndarray:
    """The cells of `paper_levels` that are desk or scanner lid. Shadows fade in; these begin at an edge."""
    bright = float(np.percentile(levels, 95))
    barriers = (spread(levels, np.minimum) < 0.8 * spread(levels, np.maximum)) | _textured(page, levels, block)
    outside = levels < 0.2 * bright
    if barriers.any():
        regions, count = scipy.ndimage.label(~barriers)
        sizes = np.bincount(regions.ravel(), minlength=count + 1)
        sizes[0] = 0
        sheet = np.zeros_like(outside)
        for region in np.flatnonzero(sizes > 0.05 * levels.size):
            cells = regions == region
            level = np.percentile(levels[cells], 75) / max(bright, 1)
            # A darker region is paper in shadow, unless it frames the rest.
            frames = all(side.any() for side in (cells[0], cells[-1], cells[:, 0], cells[:, -1]))
            if level > (0.85 if frames else 0.3):
                sheet |= cells
        if sheet.any():
            outside |= ~scipy.ndimage.binary_fill_holes(sheet)
    return outside


def _textured(page: np.ndarray, levels: np.ndarray, block: int) -> np.ndarray:
    """Cells of wood or cloth beside smooth paper. Even under dense writing, most of the paper is bare."""
    samples = [page[offset::block, offset::block] for offset in range(0, block, block // 4)]
    bare = np.zeros(levels.shape, np.float32)
    for sample in samples:
        rows, columns = sample.shape
        bare[:rows, :columns] += sample > 0.88 * levels[:rows, :columns]
        bare[rows:] += 1
        bare[:rows, columns:] += 1
    bare = scipy.ndimage.uniform_filter(bare / len(samples), 5)
    rough = (bare < 0.5) & (np.percentile(bare, 80) > 0.9)
    # The average blurs the desk's edge, so it is pushed back out; but not around a mere blot of ink.
    return scipy.ndimage.maximum_filter(rough, 5) if rough.mean() > 0.02 else np.zeros_like(rough)
