"""Fitting a describer: a codebook and a metric for each block, from the training pages."""

from collections.abc import Sequence

import numpy as np

from widtune.config import Block
from widtune.models import Network
from widtune.recognition.describer import Describer, Encoder, pool
from widtune.recognition.encoding import Codebook, Metric
from widtune.recognition.features import FeatureReader, Features
from widtune.recognition.gallery import Entry
from widtune.recognition.pages import Page
from widtune.recognition.threads import in_threads
from widtune.recognition.variations import odd_passage, variations

PASSAGE_INK = 16.0
"""The writing in a passage that the metric is fitted on: two or three words."""
MOST_PASSAGES = 6000
CODEBOOK_PAGES = 64
CODEBOOK_FEATURES = 40_000
ODD_PASSAGES = 160
VARIED_PAGES = 250


def fit_describer(
    blocks: Sequence[Block], network: Network | None, pages: Sequence[Page], entries: Sequence[Entry], *, thorough: bool
) -> tuple[Describer, list[np.ndarray]]:
    """Also returns each block's vectors of these pages.

    A `thorough` fit reads variations of the pages too, and takes about four times as long.
    """
    read = FeatureReader(blocks, network)
    rng = np.random.default_rng(0)
    order = rng.permutation(len(pages))
    seen = dict(zip(order, in_threads(read, [pages[place] for place in order[:CODEBOOK_PAGES]]), strict=False))
    share = CODEBOOK_FEATURES // len(seen)
    codebooks = [
        Codebook.fit(np.concatenate([rng.permutation(page[number].values)[:share] for page in seen.values()]))
        if block.encoding == "vlad"
        else None
        for number, block in enumerate(blocks)
    ]
    counts = np.clip([round(entry.ink / PASSAGE_INK) for entry in entries], 2, 40)
    counts[order[np.cumsum(counts[order]) > MOST_PASSAGES]] = 0

    def pooled(page: Page, count: int = 0, features: Sequence[Features] = ()) -> list[np.ndarray]:
        """For each block, the vector of the page and then those of its passages."""
        return [
            pool(found, codebook, network, [slice(None), *_passages(found, page.letter, count)])
            for found, codebook in zip(features or read(page), codebooks, strict=True)
        ]

    def changes(place: int) -> list[np.ndarray]:
        by_block = map(np.concatenate, zip(*map(pooled, variations(pages[place], place)), strict=True))
        return [rows - rows.mean(axis=0) for rows in by_block]

    by_page = list(in_threads(lambda at: pooled(pages[at], counts[at], seen.pop(at, ())), range(len(pages))))
    oddities = list(
        in_threads(pooled, (odd_passage(pages[at], style) for style, at in enumerate(order[:ODD_PASSAGES])))
    )
    changed = list(in_threads(changes, order[:VARIED_PAGES] if thorough else []))
    encoders, vectors, writers = [], [], np.unique([entry.writer for entry in entries], return_inverse=True)[1]
    for number, (block, codebook) in enumerate(zip(blocks, codebooks, strict=True)):
        passages = np.concatenate([rows[number][1:] for rows in by_page])
        labels = np.repeat(writers, [len(rows[number]) - 1 for rows in by_page])
        made = (np.concatenate([passages[:0], *(rows[number] for rows in kind)]) for kind in (oddities, changed))
        metric = Metric.fit(passages, labels, *made, centre=codebook is None)
        encoders.append(Encoder(block, codebook, metric))
        vectors.append(metric(np.stack([rows[number][0] for rows in by_page])))
    return Describer(encoders, network, read), vectors


def _passages(features: Features, letter: float, count: int) -> list[np.ndarray]:
    """The features in reading order, in `count` equal runs."""
    if count == 0:
        return []
    rows, columns = features.places.T
    runs = np.array_split(np.lexsort((columns, rows // (5 * letter))), count)
    return [run for run in runs if len(run)]
