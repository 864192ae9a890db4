import numpy as np
import pytest

from widtune.evaluation.metrics import accuracy, cllr, equal_error_rate, interval, mean_average_precision, ranks
from widtune.evaluation.significance import paired_test, true_difference


def test_ties_and_nan_count_against_the_model():
    scores = np.array([[0.9, 0.1, 0.0], [0.5, 0.5, 0.1], [np.nan, 0.2, 0.1]])
    assert ranks(scores, np.array([0, 0, 0])).tolist() == [1, 2, 3]


def test_intervals_resample_writers_and_not_queries():
    hits = np.repeat([1.0, 0.0] * 5, 20)
    by_writer, by_query = interval(hits, np.repeat(list("abcdefghij"), 20)), interval(hits, list(map(str, range(200))))
    assert np.ptp(by_writer) > 3 * np.ptp(by_query)


def test_a_perfect_score_still_has_an_interval_and_sheets_are_reported_apart():
    assert accuracy(np.ones(30), list(map(str, range(30))))["interval"] == pytest.approx([0.884, 1], abs=1e-3)
    figures = accuracy(np.array([1, 1, 1, 11]), list("abcd"), [True, True, False, False])
    assert (figures["top1"], figures["same_sheet"]["top1"], figures["other_sheet"]["top10"]) == (0.75, 1, 0.5)


def test_the_paired_test_counts_writers():
    better, worse = np.ones(40, bool), np.arange(40) >= 10
    assert paired_test(better, worse, list(map(str, range(40))))["p_value"] == pytest.approx(2 / 2**10, abs=1e-3)
    assert paired_test(better, worse, ["one"] * 10 + list(map(str, range(30))))["p_value"] == 1


def test_equations_4_and_5_on_the_papers_firemaker_figures():
    # sqrt(0.0108² / 20 + 0.04² / 50) = 0.006151
    assert true_difference((0.9238, 0.0108, 20), (0.83, 0.04, 50)) == pytest.approx((0.08174, 0.10586), abs=1e-5)


def test_retrieval_and_verification_figures_by_hand():
    likeness = np.array([[1, 0.9, 0.8, 0.7]])
    figures = mean_average_precision(likeness, np.array(list("abaa")), np.array([[False, True, True, True]]))
    assert figures["map"] == pytest.approx((1 / 2 + 2 / 3) / 2)
    assert equal_error_rate(np.array([2.0, 4, 5, 6]), np.array([0.0, 1, 1.5, 3])) == pytest.approx(0.25)
    assert cllr(np.zeros(3), np.zeros(5)) == pytest.approx(1)
