"""Local features: a vector for each place on a page that holds ink."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from widtune.config import Block, Config
from widtune.recognition.nets import Nets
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


def layers_of(blocks: Sequence[Block]) -> list[str | None]:
    """The outputs that the net must have for these blocks, in order."""
    return list(dict.fromkeys(block.layer for block in blocks if block.branch == "net"))


class FeatureReader:
    """Reads the local features of several blocks. Blocks of a net at one scale share a forward pass."""

    def __init__(self, blocks: Sequence[Block], nets: Nets, config: Config) -> None:
        self.blocks, self._nets, self._layers, self._least = blocks, nets, layers_of(blocks), config.patch_size
        self._local = config.binarize != "none" and (config.extractor == "compact" or not self._layers)

    def __call__(self, page: Page) -> list[Features]:
        parts: list[list[Features]] = [[] for _ in self.blocks]
        for scale in {block.scale for block in self.blocks}:
            pixels = rescale(page.pixels, scale)
            rows, columns = (
                _near_ink(pixels, axis) if self._local else np.arange(pixels.shape[axis]) for axis in (0, 1)
            )
            slabs = self._slabs(pixels[rows][:, columns] if self._local else pixels)
            inks = self._slabs(rescale(page.mask.view(np.uint8) * 255, scale)) if page.grey else slabs
            blocks = [(block, found) for block, found in zip(self.blocks, parts, strict=True) if block.scale == scale]
            for top, slab in slabs.items():
                image, most = slab[None, :, :, None], MOST_PLACES // len(slabs)
                grids = {role: self._nets[role](image) for role in {block.branch for block, _ in blocks}}
                for block, found in blocks:
                    grid = grids[block.branch][self._layers.index(block.layer) if block.branch == "net" else 0][0]
                    values, places = (_histograms if block.branch == "gradients" else _cells)(grid, inks[top], most)
                    down, across = (places + (top - MARGIN, -MARGIN)).astype(int).T
                    places = np.stack([rows.take(down, mode="clip"), columns.take(across, mode="clip")], axis=1)
                    found.append(Features(values, places / scale))
        return [
            found[0] if len(found) == 1 else Features(*map(np.concatenate, zip(*found, strict=True))) for found in parts
        ]

    def _slabs(self, pixels: np.ndarray) -> dict[int, np.ndarray]:
        """By their first row. Padded to multiples of 32, so that every stride divides them."""
        height = math.ceil(len(pixels) / math.ceil(pixels.size / SLAB_PIXELS))
        slabs = {}
        for top in range(0, len(pixels), height):
            slab = pixels[top : top + height]
            sides = [math.ceil(max(side + 2 * MARGIN, self._least) / 32) * 32 for side in slab.shape]
            slabs[top] = np.zeros(sides, np.uint8)
            slabs[top][MARGIN:, MARGIN:][: slab.shape[0], : slab.shape[1]] = slab
        return slabs


def _near_ink(pixels: np.ndarray, axis: int) -> np.ndarray:
    """The rows or columns left when blank stretches are cut to 24 pixels. `compact` and the filters see no further."""
    inked = np.logical_or.reduceat(pixels.any(axis=1 - axis), np.arange(0, pixels.shape[axis], 8))
    near = np.convolve(inked, np.ones(4))[2 : 2 + len(inked)] > 0
    return np.flatnonzero(near.repeat(8)[: pixels.shape[axis]] | (not inked.any()))


def _inked(ink: np.ndarray, grid: np.ndarray, least: int, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the grid's cells that hold ink, left to right, thinned evenly if there are many."""
    image, size = Image.fromarray(ink), (grid.shape[1], grid.shape[0])
    cover = np.asarray(image.resize(size, Image.Resampling.BOX, reducing_gap=1.0))
    cells = np.flatnonzero(min(least, cover.max()) <= cover.T)
    if len(cells) > most:
        cells = cells[np.linspace(0, len(cells) - 1, most).astype(int)]
    columns, rows = np.divmod(cells, grid.shape[0])
    return rows, columns


def _cells(grid: np.ndarray, ink: np.ndarray, most: int) -> Features:
    rows, columns = _inked(ink, grid, 8, most)
    strides = np.divide(ink.shape, grid.shape[:2])
    return Features(grid[rows, columns], (np.stack([rows, columns], axis=1) + 0.5) * strides)


def _histograms(grid: np.ndarray, ink: np.ndarray, most: int) -> Features:
    """Like RootSIFT at every inked place: L1 normalised, then the square root."""
    rows, columns = _inked(ink, grid, 32, most)
    offsets = (WINDOW[:, None] * grid.shape[1] + WINDOW).ravel()
    cells = (rows * grid.shape[1] + columns)[:, None] + offsets
    values = grid.reshape(-1, grid.shape[2]).take(cells, axis=0, mode="clip").reshape(len(rows), -1)
    np.sqrt(values, out=values)
    values /= np.sqrt(np.einsum("ij,ij->i", values, values))[:, None] + 1e-6
    return Features(values, np.stack([rows, columns], axis=1) * 2 + 2)
