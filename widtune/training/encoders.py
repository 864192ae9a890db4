"""Fitting an embedder: a codebook and a metric for each block, from the training pages."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.cluster import KMeans
from sklearn.utils.extmath import randomized_svd

from widtune.config import Block, Config
from widtune.recognition.embedder import Embedder, Encoder, Pooling
from widtune.recognition.encoding import Codebook, Metric, shrink, unit
from widtune.recognition.features import FeatureReader, Features
from widtune.recognition.nets import Nets
from widtune.recognition.pages import Page
from widtune.recognition.threads import in_threads
from widtune.training.variations import odd_passage, variations

EVENNESS = 0.5
CODEBOOK_PAGES = 64
CODEBOOK_FEATURES = 40_000

PASSAGE_INK = 16.0
"""The writing in a passage that the metric is fitted on: two or three words."""
MOST_PASSAGES = 8000
ODD_PASSAGES = 160
VARIED_PAGES = 250
WITHIN = 400
"""The directions in which one writer's passages differ that are shrunk, at most."""
VARIED = 300
"""So many more, where the metric is also shown how pages change with another pen, size or slant."""
BETWEEN = 100
REMOVED = 16


def fit_embedder(
    blocks: Sequence[Block],
    nets: Nets,
    config: Config,
    pages: Sequence[Page],
    writers: Sequence[str],
    *,
    top_share: float = 1.0,
    thorough: bool,
) -> tuple[Embedder, list[np.ndarray]]:
    """Also returns each block's vectors of these pages. `top_share` is how the net's aggregator pools.

    A `thorough` fit reads variations of the pages too, and takes about four times as long.
    """
    read = FeatureReader(blocks, nets, config)
    rng = np.random.default_rng(config.seed)
    order = rng.permutation(len(pages))
    seen = dict(zip(order, in_threads(read, [pages[place] for place in order[:CODEBOOK_PAGES]]), strict=False))
    share = CODEBOOK_FEATURES // len(seen)
    poolings = [
        Pooling(
            fit_codebook(
                np.concatenate([rng.permutation(page[number].values)[:share] for page in seen.values()]), block
            )
        )
        if block.encoding == "vlad"
        else Pooling(None, top_share if block.branch == "net" else 1.0)
        for number, block in enumerate(blocks)
    ]
    counts = np.clip([round(page.ink / PASSAGE_INK) for page in pages], 2, 40)
    counts[order[np.cumsum(counts[order]) > MOST_PASSAGES]] = 0

    def pooled(page: Page, count: int = 0, features: Sequence[Features] = ()) -> list[np.ndarray]:
        """For each block, the vector of the page and then those of its passages."""
        return [
            pooling(found, _passages(found, page.letter, count))
            for found, pooling in zip(features or read(page), poolings, strict=True)
        ]

    def changes(place: int) -> list[np.ndarray]:
        by_block = map(np.concatenate, zip(*map(pooled, variations(pages[place], place)), strict=True))
        return [rows - rows.mean(axis=0) for rows in by_block]

    by_page = list(in_threads(lambda at: pooled(pages[at], counts[at], seen.pop(at, ())), range(len(pages))))
    odd = list(in_threads(pooled, (odd_passage(pages[at], style) for style, at in enumerate(order[:ODD_PASSAGES]))))
    changed = list(in_threads(changes, order[:VARIED_PAGES] if thorough else []))
    encoders, vectors, classes = [], [], np.unique(writers, return_inverse=True)[1]
    for number, (block, pooling) in enumerate(zip(blocks, poolings, strict=True)):
        passages = np.concatenate([rows[number][1:] for rows in by_page])
        labels = np.repeat(classes, [len(rows[number]) - 1 for rows in by_page])
        made = (np.concatenate([passages[:0], *(rows[number] for rows in kind)]) for kind in (odd, changed))
        metric = fit_metric(passages, labels, *made, centre=pooling.codebook is None)
        encoders.append(Encoder(block, pooling, metric))
        vectors.append(metric(np.stack([rows[number][0] for rows in by_page])))
    return Embedder(encoders, nets, config), vectors


def fit_codebook(features: np.ndarray, block: Block) -> Codebook:
    mean = features.mean(axis=0)
    variances, axes = np.linalg.eigh(np.cov(features - mean, rowvar=False))
    variances, axes = variances[::-1][: block.dimensions], axes[:, ::-1][:, : block.dimensions]
    # Whitening in part: in full, it would blow up the noise of the weakest directions.
    projection = (axes / (variances + 1e-4 * variances[0] + 1e-12) ** 0.35).astype(np.float32)
    points = unit((features - mean) @ projection)
    count = min(block.centres, len(points))
    centres = KMeans(count, init="random", n_init=1, max_iter=15, random_state=0).fit(points).cluster_centers_
    codebook = Codebook(mean, projection, centres, centres, np.array(EVENNESS, np.float32))
    _, shares = codebook.assign(features)
    return replace(codebook, usual=shares.T @ points / (shares.sum(axis=0)[:, None] + 1e-6))


def fit_metric(
    passages: np.ndarray, writers: np.ndarray, odd: np.ndarray, changes: np.ndarray, *, centre: bool
) -> Metric:
    """A page's passages differ mostly in their text, so `changes` adds how it moves with another pen, size or slant.

    Directions along which many writers differ alike are whitened, or two people would match for sharing just those.
    A pen or size that few of them have would escape that, so its directions are found from `odd` passages, and removed.
    """
    mean = passages.mean(axis=0) * centre
    names, labels = np.unique(writers, return_inverse=True)
    hands = np.stack([passages[labels == label].mean(axis=0) for label in range(len(names))])
    residuals = passages - hands[labels]
    changes = changes * (np.linalg.norm(residuals) / (np.linalg.norm(changes) + 1e-12))
    count = min(WITHIN, (len(passages) - len(hands)) // 3) + min(VARIED, len(changes) // 2)
    within = _strongest(np.concatenate([residuals, changes]), count)
    # Fitted on a few writers, many directions would only push those apart.
    count = min(BETWEEN, max(len(hands) // 4, (len(hands) - 20) * 2 // 3))
    hands = unit(shrink(hands - mean, *within))
    between = _strongest(hands, count)
    # With more than a tenth, the directions would be those of single writers.
    if removed := min(REMOVED, len(hands) // 10):
        nuisance, _ = _strongest(Metric(mean, *within, *between)(odd), removed)
        gains = np.full(len(nuisance), -1, np.float32)
        directions, rest = _strongest(shrink(hands, nuisance, gains), count)
        between = np.concatenate([nuisance, directions]), np.concatenate([gains, rest])
    return Metric(mean, *within, *between)


def _strongest(rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The directions in which rows spread most, and the gains that bring each down to the last of them."""
    count = max(1, min(count, rows.shape[1] // 2))
    _, spreads, directions = randomized_svd(rows, count, n_iter=1, n_oversamples=20, random_state=0)
    # Rounded as they will be stored, so that a reloaded model gives the same answers.
    return directions.astype(np.float16).astype(np.float32), (spreads[-1] + 1e-9) / (spreads + 1e-9) - 1


def _passages(features: Features, letter: float, count: int) -> list[np.ndarray]:
    """The features in reading order, in `count` equal runs."""
    if count == 0:
        return []
    rows, columns = features.places.T
    runs = np.array_split(np.lexsort((columns, rows // (5 * letter))), count)
    return [run for run in runs if len(run)]
