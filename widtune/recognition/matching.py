"""Which strokes of a page speak for a writer, and which passages of two hands are most alike."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import scipy

from widtune.data_prep.lines import ink_box
from widtune.recognition.embedder import Embedder
from widtune.recognition.pages import SHORT_WIDTH, Page


def credit_map(embedder: Embedder, page: Page, template: np.ndarray) -> np.ndarray:
    """The page's score for a writer, shared out over its pixels. Pooled blocks cannot be, and are left out."""
    read, credits = embedder.read(page), np.zeros(page.pixels.shape, np.float32)
    vector = embedder(page, read).vector
    for encoder, features, part in zip(embedder.encoders, read, embedder.columns, strict=True):
        if codebook := encoder.pooling.codebook:
            shares = codebook.credit(features.values, encoder.metric.pull_back(template[part]))
            rows, columns = features.places.astype(int).clip(0, np.subtract(credits.shape, 1)).T
            np.add.at(credits, (rows, columns), shares * (vector[part] @ template[part]) / shares.sum())
    return credits


def passages_of(page: Page) -> list[Page]:
    """A few words of one line each, the densest first."""
    mask, reach, found = page.mask, round(1.6 * max(page.size, page.letter / 2)), []
    _, _, start, stop = ink_box(mask, 0)
    edges = np.linspace(start, stop, max(1, round((stop - start) / (SHORT_WIDTH * page.letter))) + 1)
    for left, right in pairwise(edges.astype(int).tolist()):
        ink = scipy.ndimage.gaussian_filter1d(mask[:, left:right].sum(axis=1) / (right - left), reach / 3)
        rows = np.flatnonzero(ink == scipy.ndimage.maximum_filter1d(ink, 2 * reach + 1))
        for row in rows[np.diff(rows, prepend=-reach) >= reach].tolist():
            found.append((ink[row], page.pixels[max(0, row - reach) : row + reach, left:right]))
    found.sort(key=lambda passage: -passage[0])
    return [replace(page, pixels=pixels) for ink, pixels in found if ink >= found[0][0] / 3]


def most_alike(similarity: np.ndarray, count: int) -> list[tuple[int, int, float]]:
    """The row, column and similarity of the most alike pairs of passages. None is in two pairs."""
    similarity, pairs = similarity.copy(), []
    for _ in range(min(count, *similarity.shape)):
        row, column = divmod(int(similarity.argmax()), similarity.shape[1])
        pairs.append((row, column, float(similarity[row, column])))
        similarity[row, :] = similarity[:, column] = -np.inf
    return pairs
