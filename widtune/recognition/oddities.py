"""Writing with a pen or size that few writers have. Any two hands that share one would otherwise look alike."""

from dataclasses import replace

import numpy as np
import scipy

from widtune.recognition.pages import Page, rescale

LETTERS = (12, 48)
"""The height and width of a passage."""
STYLES = ((1, 2), (1, 3), (1, 0), (0.7, 1), (1.4, 1), (1.3, 2), (1.4, 0), (0.55, 1))
"""A zoom, and the width of a nib to trace the strokes with. A nib of 0 keeps only their cores."""


def odd_passage(page: Page, number: int) -> Page:
    """The start of a page, in the style that `number` chooses."""
    zoom, nib = STYLES[number % len(STYLES)]
    height, width = (round(side * page.letter / zoom) for side in LETTERS)
    pixels = rescale(page.pixels[:height, :width], zoom)
    pixels = scipy.ndimage.maximum_filter(pixels, nib) if nib else np.interp(pixels, [140, 255], [0, 255])
    return replace(page, pixels=pixels.astype(np.uint8), size=page.size * zoom)
