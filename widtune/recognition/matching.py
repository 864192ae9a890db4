"""Which strokes of a page speak for a writer, and which passages of two hands are most alike."""

import numpy as np

from widtune.data_prep.lines import strips
from widtune.recognition.identifier import Identifier
from widtune.recognition.pages import SHORT_WIDTH, Page


def credit_map(identifier: Identifier, page: Page, writer: str) -> np.ndarray:
    """The page's score for a writer, shared out over its pixels. Pooled blocks cannot be, and are left out."""
    embedder, gallery = identifier.parts()
    template, vector = gallery.template(writer), embedder(page).vector
    credits = np.zeros(page.pixels.shape, np.float32)
    for encoder, features, part in zip(embedder.encoders, embedder.read(page), embedder.columns, strict=True):
        if codebook := encoder.pooling.codebook:
            shares = codebook.credit(features.values, encoder.metric.pull_back(template[part]))
            rows, columns = features.places.astype(int).clip(0, np.subtract(credits.shape, 1)).T
            np.add.at(credits, (rows, columns), shares * (vector[part] @ template[part]) / shares.sum())
    return credits


def passages_of(page: Page) -> list[Page]:
    boxes = strips(page.mask, round(SHORT_WIDTH * page.letter))
    return [
        Page(page.pixels[top:bottom, left:right], page.letter, page.size, page.grey)
        for top, bottom, left, right in boxes
    ] or [page]


def sample_line(page: Page) -> np.ndarray:
    """A few words from where the writing is densest, black on white."""
    height, width, mask = round(3.6 * page.letter), round(SHORT_WIDTH * page.letter), page.mask
    middle = int(np.convolve(mask[:, ::4].sum(axis=1), np.ones(min(len(mask), height // 4 + 1)), "same").argmax())
    band = mask[max(0, middle - height // 2) :][:height]
    left = int(np.convolve(band.sum(axis=0), np.ones(min(width, band.shape[1])), "valid").argmax())
    return np.where(band[:, left : left + width], np.uint8(0), np.uint8(255))


def most_alike(similarity: np.ndarray, count: int) -> list[tuple[int, int, float]]:
    """The row, column and similarity of the most alike pairs of passages. None is in two pairs."""
    similarity, pairs = similarity.copy(), []
    for _ in range(min(count, *similarity.shape)):
        row, column = divmod(int(similarity.argmax()), similarity.shape[1])
        pairs.append((row, column, float(similarity[row, column])))
        similarity[row, :] = similarity[:, column] = -np.inf
    return pairs
