"""The same writing with another pen, size or slant. The metric learns from it what to disregard."""

from dataclasses import replace

import numpy as np
import scipy
from PIL import Image

from widtune.recognition.pages import Page

ODD_LETTERS = (12, 48)
"""The height and width of an odd passage."""
ODD_STYLES = ((1, 1), (1, 2), (1, -0.55), (0.7, 0), (1.4, 0), (1.3, 1), (1.4, -0.55), (0.55, 0))
"""Zooms and pens."""
VARIED_LETTERS = (32, 64)
"""About a page. Over a few words, the changes are mostly noise."""
VARIATIONS = 3


def odd_passage(page: Page, number: int) -> Page:
    """The start of a page, with a pen or size that few writers have. Any two hands that share one look alike."""
    zoom, pen = ODD_STYLES[number % len(ODD_STYLES)]
    return _rewritten(_start(page, ODD_LETTERS, zoom), (zoom, zoom), pen)


def variations(page: Page, seed: int) -> list[Page]:
    """The start of a page, and the same as its writer might have written it on other days."""
    pages, rng = [_start(page, VARIED_LETTERS)], np.random.default_rng(seed)
    # A Latin hypercube: the few variations of one page differ widely in every respect.
    levels = rng.permuted(np.tile(np.arange(VARIATIONS), (5, 1)), axis=1).T + rng.random((VARIATIONS, 5))
    for zoom, stretch, slant, tilt, pen in (2 * levels / VARIATIONS - 1) * (0.45, 0.15, 0.4, 0.07, 1):
        zooms = np.exp(zoom - stretch), np.exp(zoom + stretch)
        pages.append(_rewritten(pages[0], zooms, pen * (2 if pen > 0 else 0.7), slant, tilt))
    return pages


def _start(page: Page, letters: tuple[int, int], zoom: float = 1) -> Page:
    height, width = (round(side * page.letter / zoom) for side in letters)
    return replace(page, pixels=page.pixels[:height, :width])


def _rewritten(page: Page, zooms: tuple[float, float], pen: float, slant: float = 0, tilt: float = 0) -> Page:
    return replace(page, pixels=redrawn(page.pixels, zooms, pen, slant, tilt), size=page.size * zooms[0])


def redrawn(ink: np.ndarray, zooms: tuple[float, float], pen: float, slant: float = 0, tilt: float = 0) -> np.ndarray:
    """`zooms` are down and across. A `pen` above 0 widens strokes by so many pixels; below, it keeps their cores."""
    height, width = np.ceil(np.multiply(ink.shape, zooms)).astype(int).tolist()
    image = Image.fromarray(ink).resize((width, height), Image.Resampling.HAMMING)
    if slant or tilt:
        shear = (1, slant, -slant * height / 2, tilt, 1, -tilt * width / 2)
        image = image.transform(image.size, Image.Transform.AFFINE, shear, Image.Resampling.BILINEAR)
    pixels = np.asarray(image)
    if pen > 0:
        return scipy.ndimage.maximum_filter(pixels, 1 + round(pen))
    return np.interp(np.arange(256), [-255 * pen, 255], [0, 255]).astype(np.uint8).take(pixels)
