"""Accuracy with its uncertainty, and the figures of retrieval and verification."""

from collections.abc import Sequence
from typing import Any

import numpy as np

RESAMPLES = 2000


def ranks(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The place of the true writer for each query, from 1. A tie, or a NaN, counts against the model."""
    own = scores[np.arange(len(truth)), truth]
    return (~(scores < own[:, None])).sum(axis=1)


def totals_by_writer(values: np.ndarray, writers: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The sum and the number of each writer's values."""
    groups = np.unique(writers, return_inverse=True)[1]
    return np.bincount(groups, values), np.bincount(groups)


def interval(values: np.ndarray, writers: Sequence[str]) -> tuple[float, float]:
    """A 95% interval of the mean, resampling writers, since one writer's queries are not independent."""
    sums, counts = totals_by_writer(values, writers)
    drawn = np.random.default_rng(0).integers(len(sums), size=(RESAMPLES, len(sums)))
    low, high = np.quantile(sums[drawn].sum(axis=1) / counts[drawn].sum(axis=1), [0.025, 0.975])
    return float(low), float(high)


def rate(hits: np.ndarray, writers: Sequence[str]) -> tuple[float, list[float]]:
    """A share and its 95% interval."""
    low, high = interval(hits.astype(float), writers)
    # Resampling cannot show an error that never happened. There, take the exact bound for so many writers.
    unseen = 1 - 0.025 ** (1 / len(set(writers)))
    return float(hits.mean()), [1 - unseen if low == 1 else low, unseen if high == 0 else high]


def accuracy(places: np.ndarray, writers: Sequence[str], same_sheet: Sequence[bool] | None = None) -> dict[str, Any]:
    """`places` holds the ranks of the queries, with one row for each repeat."""
    places = np.atleast_2d(places)
    if not places.size:
        return {"top1": None, "queries": 0}
    top1, bounds = rate((places == 1).mean(axis=0), writers)
    figures = {
        "top1": top1,
        "interval": bounds,
        "top10": float((places <= 10).mean()),
        "queries": places.shape[1],
        "writers": len(set(writers)),
    }
    if len(places) > 1:
        figures |= {"repeats": len(places), "deviation": float((places == 1).mean(axis=1).std(ddof=1))}
    if same_sheet is not None:
        for name, chosen in (("same_sheet", np.array(same_sheet)), ("other_sheet", ~np.array(same_sheet))):
            figures[name] = accuracy(places[:, chosen], np.array(writers)[chosen].tolist())
    return figures


def smooth_scores(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """From 0 to 1: how far the true writer stands above the best other one. It breaks ties in top-1."""
    rows = np.arange(len(truth))
    others = scores.copy()
    others[rows, truth] = -np.inf
    margins = (scores[rows, truth] - others.max(axis=1)) / (scores.std(axis=1) + 1e-9)
    return 0.5 + 0.5 * np.tanh(margins / 2)


def mean_average_precision(similarity: np.ndarray, writers: np.ndarray, usable: np.ndarray) -> dict[str, Any]:
    """Leave-one-out retrieval: each row ranks the `usable` columns. The rows are the first columns."""
    from sklearn.metrics import average_precision_score

    same = np.equal.outer(writers[: len(similarity)], writers)
    rows = np.flatnonzero((same & usable).any(axis=1))
    if not len(rows):
        return {"map": None, "queries": 0}
    precisions = np.array(
        [average_precision_score(same[row, usable[row]], similarity[row, usable[row]]) for row in rows]
    )
    mean, bounds = rate(precisions, [writers[row] for row in rows])
    return {"map": mean, "interval": bounds, "queries": len(rows)}


def equal_error_rate(genuine: np.ndarray, impostor: np.ndarray) -> float:
    from sklearn.metrics import roc_curve

    false, true, _ = roc_curve(np.arange(len(genuine) + len(impostor)) < len(genuine), np.append(genuine, impostor))
    return float(np.interp(0, false + true - 1, false))


def cllr(genuine: np.ndarray, impostor: np.ndarray) -> float:
    """The cost of natural log likelihood ratios, in bits: 0 is perfect, and 1 is no better than not answering."""
    return float((np.logaddexp(0, -genuine).mean() + np.logaddexp(0, impostor).mean()) / (2 * np.log(2)))
