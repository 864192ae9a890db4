"""Whether two accuracies differ by more than chance."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from widtune.evaluation.metrics import interval, totals_by_writer

FLIPS = 20_000


def paired_test(first: np.ndarray, second: np.ndarray, writers: Sequence[str]) -> dict[str, Any]:
    """Two models' hits on the same queries. The two-sided p-value flips the sign of each writer's difference."""
    differences = second.astype(float) - first
    return {
        "difference": float(differences.mean()),
        "interval": list(interval(differences, writers)),
        "p_value": sign_flip_p(totals_by_writer(differences, writers)[0]),
    }


def sign_flip_p(differences: np.ndarray) -> float:
    """The two-sided p-value of the sum of some writers' differences."""
    sums = differences[differences != 0]
    flipped = np.random.default_rng(0).choice(np.array([-1, 1], np.int8), (FLIPS, len(sums))) @ sums
    return float(((np.abs(flipped) >= abs(sums.sum()) - 1e-9).sum() + 1) / (FLIPS + 1))


def true_difference(ours: tuple[float, float, int], theirs: tuple[float, float, int]) -> tuple[float, float]:
    """Equations 4 and 5 of Nguyen et al.: the 95% interval of a difference of two (mean, deviation, runs).

    It covers only what was redrawn between the runs, such as the test tuples, and not the choice of writers.
    """
    variance = ours[1] ** 2 / ours[2] + theirs[1] ** 2 / theirs[2]
    return ours[0] - theirs[0] - 1.96 * variance**0.5, ours[0] - theirs[0] + 1.96 * variance**0.5
