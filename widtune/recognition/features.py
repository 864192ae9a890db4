"""Local features: a vector for each place on a page that holds ink."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image

from widtune.config import Block
from widtune.models import Forward, Network, build_gradients
from widtune.recognition.pages import Page, rescale

MOST_PLACES = 40_000
"""Bounds the work on a huge page. Thinning an ordinary one costs accuracy."""
SLAB_PIXELS = 1_500_000
"""A larger page goes through the net in slabs, which bounds the memory."""
MARGIN = 8
WINDOW = np.array([-3, -1, 1, 3])
"""The 4 × 4 cells around a place that make a gradient descriptor."""


class Features(NamedTuple):
    values: np.ndarray
    places: np.ndarray
    """The row and column of each, in pixels of the page."""


@cache
def _gradients() -> Forward:
    return Forward(build_gradients())


class FeatureReader:
    """Reads the local features of several blocks. Blocks of the net at one scale share a forward pass."""

    def __init__(self, blocks: Sequence[Block], network: Network | None) -> None:
        self.blocks = blocks
        self._layers = list(dict.fromkeys(block.layer for block in blocks if block.branch == "net"))
        self._least = network.config.patch_size if network else 0
        if network and self._layers:
            self._net = Forward(network.local_features(self._layers))
        if any(block.branch == "gradients" for block in blocks):
            self._gradients = _gradients()

    def __call__(self, page: Page) -> list[Features]:
        parts: list[list[Features]] = [[] for _ in self.blocks]
        ink = page.mask.view(np.uint8) * 255 if page.grey else page.pixels
        for scale in {block.scale for block in self.blocks}:
            pixels = rescale(page.pixels, scale)
            slabs = list(
                zip(
                    self._slabs(pixels),
                    self._slabs(rescale(ink, scale) if page.grey else pixels),
                    strict=True,
                )
            )
            for (top, slab), (_, slab_ink) in slabs:
                grids = None
                for block, found in zip(self.blocks, parts, strict=True):
                    if block.scale != scale:
                        continue
                    if block.branch == "net":
                        grids = grids or self._net(slab[None, :, :, None])
                        features = _cells(grids[self._layers.index(block.layer)][0], slab_ink, len(slabs))
                    else:
                        grid = self._gradients(slab[None, :, :, None])[0][0]
                        features = _histograms(grid, slab_ink, len(slabs))
                    found.append(Features(features.values, (features.places + (top - MARGIN, -MARGIN)) / scale))
        return [
            found[0] if len(found) == 1 else Features(*map(np.concatenate, zip(*found, strict=True))) for found in parts
        ]

    def _slabs(self, pixels: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Padded to multiples of 32, so that every stride divides them and few shapes need compiling."""
        height = -(-len(pixels) // -(-pixels.size // SLAB_PIXELS))
        for top in range(0, len(pixels), height):
            slab = pixels[top : top + height]
            sides = [-(-max(side + 2 * MARGIN, self._least) // 32) * 32 for side in slab.shape]
            padded = np.zeros(sides, np.uint8)
            padded[MARGIN:, MARGIN:][: slab.shape[0], : slab.shape[1]] = slab
            yield top, padded


def _inked(ink: np.ndarray, grid: np.ndarray, least: int, slabs: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the grid's cells that hold ink, thinned evenly if there are too many."""
    image, size = Image.fromarray(ink), (grid.shape[1], grid.shape[0])
    cover = np.asarray(image.resize(size, Image.Resampling.BOX, reducing_gap=1.0))
    cells = np.flatnonzero(cover >= min(least, cover.max()))
    if len(cells) > (most := MOST_PLACES // slabs):
        cells = cells[np.linspace(0, len(cells) - 1, most).astype(int)]
    return np.divmod(cells, grid.shape[1])


def _cells(grid: np.ndarray, ink: np.ndarray, slabs: int) -> Features:
    rows, columns = _inked(ink, grid, 8, slabs)
    strides = np.divide(ink.shape, grid.shape[:2])
    return Features(grid[rows, columns], (np.stack([rows, columns], axis=1) + 0.5) * strides)


def _histograms(grid: np.ndarray, ink: np.ndarray, slabs: int) -> Features:
    """Like RootSIFT at every inked place: L1 normalised, then the square root."""
    rows, columns = _inked(ink, grid, 32, slabs)
    offsets = (WINDOW[:, None] * grid.shape[1] + WINDOW).ravel()
    cells = (rows * grid.shape[1] + columns)[:, None] + offsets
    values = grid.reshape(-1, grid.shape[2]).take(cells, axis=0, mode="clip").reshape(len(rows), -1)
    np.sqrt(values, out=values)
    values /= np.sqrt(np.einsum("ij,ij->i", values, values))[:, None] + 1e-6
    return Features(values, np.stack([rows, columns], axis=1) * 2 + 2)
