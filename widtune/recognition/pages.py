"""Scans as a model sees them. Training, evaluation and identification all pass through `Preparation.apply`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from PIL import Image

from widtune.config import Config
from widtune.data_prep.cleanup import ink_mask, otsu_mask, writing_size
from widtune.data_prep.grids import pool
from widtune.data_prep.lines import ink_box
from widtune.data_prep.patches import cut, ink_corners, shuffled, uniform_corners

PAGE_SETTINGS = {"binarize", "writing_size", "scale"}
"""With `patch_size` on character sets, the settings that decide a page's pixels."""

CHARACTERS_A_ROW = 10
SHORT_WIDTH = 20
"""A short query is one line by this many times the collection's writing size: two or three words."""
MOST_ENLARGED = 30_000_000
"""Specks can pass for tiny writing, and must not have a large scan enlarged without end."""
SIZE_STEP = 2 ** (1 / 3)
"""A collection's scale is one of a series with this factor. A match survives half of one."""
SIZE_SPREAD = 0.25
"""The deviation of log writing size among people, at one resolution."""
SIZE_RANGE = 3.0
"""Where a model has no `spread`, writing this many times larger than the collection's is brought to its size."""
SCRAP_INK = 4
"""So few letters do not show their size, and enlarged they would pass for words."""
SPREAD = 2.0
"""Few hands are further than this factor from their collection's size. More is taken for another resolution."""


@dataclass(frozen=True)
class Page:
    """Writing at working scale: 0 is paper and 255 is ink."""

    pixels: np.ndarray
    letter: float
    """The collection's usual writing size, in these pixels."""
    size: float
    """This page's own writing size, in these pixels."""
    grey: bool = False
    """Not binarised, so the paper has its own shade."""
    characters: int = 0
    """If not zero, the page is a grid of this many separate characters."""

    @property
    def mask(self) -> np.ndarray:
        return otsu_mask(255 - self.pixels) if self.grey else self.pixels >= 64

    @cached_property
    def ink(self) -> float:
        """The amount of writing, in about letters. A thick pen gives no more than a thin one."""
        side = max(1, round(self.letter / 2))
        return float(np.count_nonzero(pool(self.mask, side, np.logical_or)) * (side / self.letter) ** 2 / 1.5)

    def top(self, ink: float) -> Page:
        """The first rows, with about so much writing."""
        if self.ink <= ink:
            return self
        above = np.cumsum(self.mask[:, ::4].sum(axis=1))
        return replace(self, pixels=self.pixels[: np.searchsorted(above, above[-1] * ink / self.ink) + 1])

    def turned(self, degrees: float) -> Page:
        image = Image.fromarray(self.pixels).rotate(degrees, Image.Resampling.BILINEAR, expand=True)
        return replace(self, pixels=np.asarray(image))


@dataclass(frozen=True)
class Scan:
    """A scan, cleaned and measured at its own resolution."""

    pixels: np.ndarray
    size: float
    enlarged: float = 1.0
    """The factor that it was enlarged by, which for a large scan is less than was asked."""
    corner: tuple[int, int] = (0, 0)
    """The top and left that were cropped off after that."""

    @classmethod
    def clean(cls, grey: np.ndarray, binarize: str, enlarge: float = 1.0, *, found: bool) -> Scan:
        enlarge = _bounded(enlarge, grey)
        grey = rescale(grey, enlarge, Image.Resampling.BICUBIC)
        mask = otsu_mask(grey) if binarize == "otsu" else ink_mask(grey, found=found)
        top, bottom, left, right = ink_box(mask, 0 if binarize == "none" else 16)
        mask = mask[top:bottom, left:right]
        pixels = 255 - grey[top:bottom, left:right] if binarize == "none" else mask.view(np.uint8) * 255
        return cls(pixels, writing_size(mask), enlarge, (top, left))


@dataclass(frozen=True)
class Preparation:
    """How a model scales its pages. Measured on training pages only."""

    binarize: str
    enlarge: float
    """Small writing is enlarged before it is binarised, or the fine shape of its strokes would be lost."""
    size: float
    """The median writing size of the collection, after that."""
    zoom: float
    follow_size: bool
    """Whether a page far from `size` is brought to it."""
    cell: int
    """The side that each character of a character set is brought to. Zero for running text."""
    canvas: tuple[int, int] = (0, 0)
    """The largest height and width of a training page, which `text_padding` and `whole_page` fill."""
    levels: tuple[float, float] = (0.0, 255.0)
    """The mean and deviation of training pixels."""
    spread: float | None = None
    """Writing that is further than this factor from `size` is brought that near to it."""
    found: bool = False
    """Whether its pages come from a text finder, and have nothing left on them to clean away."""

    @classmethod
    def fit(cls, config: Config, size: float, characters: bool, found: bool) -> Preparation:
        zoom = config.scale * (config.writing_size / size if config.writing_size else 1)
        cell = config.patch_size if characters else 0
        follow_size = config.writing_size is not None and not characters
        enlarge = 2 * zoom if follow_size and zoom > 0.85 and config.binarize != "none" else 1.0
        return cls(
            config.binarize,
            enlarge,
            size * enlarge,
            zoom / enlarge,
            follow_size,
            cell,
            spread=SPREAD if follow_size else None,
            found=found,
        )

    @property
    def letter(self) -> float:
        return self.cell / 2 or self.size * self.zoom

    def apply(self, images: Sequence[np.ndarray]) -> Page:
        """One grey page, or the separate characters that stand for one."""
        if self.cell:
            return self._grid(images)
        (grey,) = images
        return self.scale(self.clean(grey))

    def for_collection(self, config: Config, sizes: Sequence[float]) -> Preparation:
        """For known pages with these writing sizes, one a writer, if so many could hardly differ as much by chance."""
        if not sizes:
            return self
        shift = np.log(np.median(sizes) * self.enlarge / self.size)
        if not self.follow_size or abs(shift) < 2 * SIZE_SPREAD / np.sqrt(len(sizes)):
            return self
        factor = SIZE_STEP ** round(shift / np.log(SIZE_STEP))
        fitted = Preparation.fit(config, self.size / self.enlarge * factor, characters=False, found=self.found)
        return replace(fitted, canvas=self.canvas, levels=self.levels, spread=self.spread)

    def clean(self, grey: np.ndarray) -> Scan:
        scan = Scan.clean(grey, self.binarize, self.enlarge, found=self.found)
        return self.sharpened(grey, scan) if self.spread else scan

    def sharpened(self, grey: np.ndarray, scan: Scan) -> Scan:
        """Small writing is enlarged before it is binarised, as a collection of its size would be."""
        if not 0 < scan.size < self.letter:
            return scan
        larger = Scan.clean(grey, self.binarize, 2 * scan.enlarged, found=self.found)
        return larger if larger.size else scan

    def scale(self, scan: Scan) -> Page:
        """The size of a hand helps to tell it, so pages share one zoom unless that cannot be right."""
        zoom = self.zoom * self.enlarge / scan.enlarged
        ratio = scan.size * zoom / self.letter
        if self.spread and ratio < 1 / self.spread and (scrap := self.resize(scan, zoom)).ink < SCRAP_INK:
            return scrap
        if self.spread and ratio:
            return self.resize(scan, zoom * float(np.clip(ratio, 1 / self.spread, self.spread)) / ratio)
        return self.resize(scan, zoom / ratio if self.follow_size and ratio > SIZE_RANGE else zoom)

    def resize(self, scan: Scan, zoom: float) -> Page:
        zoom = _bounded(zoom, scan.pixels)
        return Page(rescale(scan.pixels, zoom), self.letter, scan.size * zoom, self.binarize == "none")

    def _grid(self, images: Sequence[np.ndarray]) -> Page:
        cell, columns = self.cell, min(len(images), CHARACTERS_A_ROW)
        pixels = np.zeros((-(-len(images) // columns) * cell, columns * cell), np.uint8)
        for place, grey in enumerate(images):
            ink = 255 - grey if self.binarize == "none" else otsu_mask(grey).view(np.uint8) * 255
            side = max(ink.shape)
            square = np.empty((side, side), np.uint8)
            cut(ink, (ink.shape[0] - side) // 2, (ink.shape[1] - side) // 2, square)
            top, left = np.multiply(divmod(place, columns), cell)
            pixels[top : top + cell, left : left + cell] = rescale(square, cell / side)
        return Page(pixels, self.letter, self.letter, self.binarize == "none", len(images))

    def patch_shape(self, config: Config) -> tuple[int, int]:
        return self.canvas if config.whole_page else (config.patch_size, config.patch_size)

    def draw_corners(self, page: Page, config: Config, count: int, rng: np.random.Generator) -> np.ndarray:
        """Where the patches of a page lie, as (top, left)."""
        if config.whole_page:
            return np.zeros((1, 2), int)
        if page.characters:
            places = shuffled(page.characters, count, rng)
            return np.stack(np.divmod(places, CHARACTERS_A_ROW), axis=1) * self.cell
        if config.sampling == "ink":
            return ink_corners(page.mask, count, config.patch_size, config.ink_window, rng)
        area = self.canvas if config.text_padding else (page.pixels.shape[0], page.pixels.shape[1])
        return uniform_corners(area, count, self.patch_shape(config), rng)


def _bounded(zoom: float, pixels: np.ndarray) -> float:
    return min(zoom, max(1.0, (MOST_ENLARGED / pixels.size) ** 0.5))


def rescale(pixels: np.ndarray, zoom: float, resampling: Image.Resampling = Image.Resampling.HAMMING) -> np.ndarray:
    if zoom == 1:
        return pixels
    size = (max(1, round(pixels.shape[1] * zoom)), max(1, round(pixels.shape[0] * zoom)))
    return np.asarray(Image.fromarray(pixels).resize(size, resampling, reducing_gap=1.0))
