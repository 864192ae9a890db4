"""Pages to patches, and patches to tuples, as in Nguyen et al., sections 3.5 and 4.1.2."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image

Shape = tuple[int, int]


def ink_corners(mask: np.ndarray, count: int, size: int, window: int, rng: np.random.Generator) -> np.ndarray:
    """The top left corners of patches whose centres are drawn by the density of ink.

    The density is `mask` under a `window` × `window` average filter. Drawing an ink pixel and moving it
    uniformly within the window gives exactly that distribution, with no need to compute the map.
    """
    ink = np.flatnonzero(mask)
    if not len(ink):
        return uniform_corners((mask.shape[0], mask.shape[1]), count, (size, size), rng)
    centres = np.stack(np.divmod(rng.choice(ink, count), mask.shape[1]), axis=1)
    return centres + rng.integers(window, size=(count, 2)) - window // 2 - size // 2


def uniform_corners(area: Shape, count: int, shape: Shape, rng: np.random.Generator) -> np.ndarray:
    return rng.integers(np.maximum(np.subtract(area, shape), 0) + 1, size=(count, 2))


def cut(page: np.ndarray, top: int, left: int, out: np.ndarray, *, wrap: bool = False) -> None:
    """Fill `out` from `page`. Beyond its edges lies blank paper or, with `wrap`, the page again.

    Wrapping is the text padding of Punjabi et al., without the padded page ever being stored.
    """
    bottom, right = top + out.shape[0], left + out.shape[1]
    if top >= 0 and left >= 0 and bottom <= page.shape[0] and right <= page.shape[1]:
        out[:] = page[top:bottom, left:right]
    elif wrap:
        rows = page.take(range(top, bottom), axis=0, mode="wrap")
        out[:] = rows.take(range(left, right), axis=1, mode="wrap")
    else:
        inside = page[max(top, 0) : max(bottom, 0), max(left, 0) : max(right, 0)]
        out[:] = 0
        out[max(-top, 0) :, max(-left, 0) :][: inside.shape[0], : inside.shape[1]] = inside


def shuffled(count: int, length: int, rng: np.random.Generator) -> np.ndarray:
    """`length` numbers below `count`, of which none comes again before all have come."""
    return np.concatenate([rng.permutation(count) for _ in range(-(-length // count))])[:length]


def draw_tuples(
    pool_sizes: Sequence[int], tuple_size: int, tuples: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """One reshuffle: `tuples` (the paper's m) tuples of each writer, in random order.

    Returns the writer of each tuple, and its members as places in that writer's pool of patches.
    """
    members = np.concatenate([shuffled(size, tuples * tuple_size, rng) for size in pool_sizes])
    order = rng.permutation(len(pool_sizes) * tuples)
    return order // tuples, members.reshape(-1, tuple_size)[order]


def other_size(shape: Shape, rng: np.random.Generator) -> Shape:
    """The window to cut, so that once `resized` to `shape` its writing is a little larger, smaller or wider."""
    zoom, stretch = np.exp(rng.uniform(-1, 1, 2) * (0.2, 0.06))
    return round(shape[0] * zoom * stretch), round(shape[1] * zoom / stretch)


def resized(patches: np.ndarray, shape: Shape) -> np.ndarray:
    """All in one call, as a column of patches. Each may colour the outer row of the next."""
    column = Image.fromarray(patches.reshape(-1, patches.shape[-1]))
    size = (shape[1], math.prod(patches.shape[:-2]) * shape[0])
    return np.asarray(column.resize(size, Image.Resampling.BICUBIC)).reshape(*patches.shape[:-2], *shape)


def change_pens(tuples: np.ndarray, rng: np.random.Generator) -> None:
    """Give each tuple another pen, in place: the soft edges of its strokes go toward ink or toward paper."""
    shifts = rng.uniform(-0.6, 0.6, (len(tuples), 1))
    curves = (np.linspace(0, 1, 256) - shifts.clip(0)) / (1 - np.abs(shifts))
    for patches, curve in zip(tuples, np.rint(255 * curves.clip(0, 1)).astype(np.uint8), strict=True):
        patches[:] = curve.take(patches)
