"""Pages to patches, and patches to tuples, as in Nguyen et al., sections 3.5 and 4.1.2."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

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
        for row in range(-(top % page.shape[0]), out.shape[0], page.shape[0]):
            for column in range(-(left % page.shape[1]), out.shape[1], page.shape[1]):
                tile, part = page[max(-row, 0) :, max(-column, 0) :], out[max(row, 0) :, max(column, 0) :]
                part[: tile.shape[0], : tile.shape[1]] = tile[: part.shape[0], : part.shape[1]]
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


@dataclass(frozen=True)
class Distortion:
    """Another size, width, slant and nib for some patches of one `shape`."""

    shape: Shape
    window: Shape
    """What to cut about each patch's centre."""
    slant: float
    margin: int
    """On either side of a patch, for the slant to draw on."""
    widening: int

    @classmethod
    def draw(cls, shape: Shape, rng: np.random.Generator) -> Distortion:
        zoom, stretch, slant = rng.triangular(-1, 0, 1, 3) * (0.5, 0.16, 0.45)
        margin = math.ceil(abs(slant) * shape[0] / 2)
        window = round(shape[0] * math.exp(zoom + stretch)), round((shape[1] + 2 * margin) * math.exp(zoom - stretch))
        return cls(shape, window, slant, margin, rng.choice(3, p=(0.75, 0.18, 0.07)))

    def __call__(self, windows: np.ndarray) -> np.ndarray:
        """All in one call, side by side."""
        (height, width), count = self.shape, math.prod(windows.shape[:-2])
        pitch, row = width + 2 * self.margin, np.moveaxis(windows, -2, 0).reshape(self.window[0], -1)
        across, down = self.window[1] / pitch, self.window[0] / height
        affine = (across, across * self.slant, -across * self.slant * height / 2, 0, down, 0)
        image = Image.fromarray(row).transform(
            (count * pitch, height), Image.Transform.AFFINE, affine, Image.Resampling.BILINEAR
        )
        row = np.array(image)
        for _ in range(self.widening):
            row[1:] = np.maximum(row[1:], row[:-1])
            row[:, 1:] = np.maximum(row[:, 1:], row[:, :-1])
        patches = row.reshape(height, *windows.shape[:-2], pitch)[..., self.margin : self.margin + width]
        return np.moveaxis(patches, 0, -2)


def change_pens(tuples: np.ndarray, rng: np.random.Generator) -> None:
    """Give each tuple another pen, in place: the soft edges of its strokes go toward ink or toward paper."""
    shifts = rng.uniform(-0.6, 0.6, (len(tuples), 1))
    curves = (np.linspace(0, 1, 256) - shifts.clip(0)) / (1 - np.abs(shifts))
    for patches, curve in zip(tuples, np.rint(255 * curves.clip(0, 1)).astype(np.uint8), strict=True):
        patches[:] = curve.take(patches)
