"""The gallery and the calibrator alone, on drawn embeddings, where strangers can be had by the thousand."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from widtune.pretrained import base_model
from widtune.recognition.calibrator import Comparison
from widtune.recognition.clustering import _log_odds, groups_of
from widtune.recognition.encoding import unit
from widtune.recognition.gallery import Entry, Gallery, Quality
from widtune.recognition.query import Look
from widtune.training.calibration import fit_calibrator
from widtune.training.probes import Probe
from widtune.training.rehearsals import Tint

LENGTH, LETTER = 128, 20


def writing(hands, ink, rng):
    noise = 0.6 + 60 / ink
    vectors = unit(hands + rng.normal(size=hands.shape) * np.sqrt(noise)).astype(np.float32)
    consistency = 1 / (1 + 2 * noise) + rng.normal(0, 0.02, len(hands))
    return vectors, np.array([Quality(ink, LETTER, one) for one in consistency])


def gallery_of(writers, vectors, quality):
    return Gallery.of([Entry(f"{writer:04}", "", "", "", "enrolled") for writer in writers], vectors, quality)


@pytest.fixture(scope="module")
def calibrator():
    rng = np.random.default_rng(0)
    hands = rng.normal(size=(110, LENGTH))
    probes = [
        Probe(str(writer), 0, 1 << part, Look(vector, Quality(*quality)))
        for part, ink in enumerate((200, 200, 54, 18, 18, 6))
        for writer, (vector, quality) in enumerate(zip(*writing(hands, ink, rng), strict=True))
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("widtune.training.rehearsals.TINT_SHARE", 0)  # So that the queries are like those it saw.
        patch.setattr("widtune.training.calibration.MOST_STEPS", 120)
        return fit_calibrator(probes, Gallery.empty(LENGTH), None)


def asked(calibrator, size, ink, known, rng):
    """The probabilities for 2,000 queries, and the column of each one's writer if they are known."""
    results, truths = [], []
    for _ in range(20):
        hands, truth = rng.normal(size=(size, LENGTH)), rng.integers(size, size=100)
        vectors, quality = writing(hands[truth] if known else rng.normal(size=(100, LENGTH)), ink, rng)
        scores = gallery_of(range(size), *writing(hands, 200, rng)).scores(vectors)
        results.append(calibrator.assess(Comparison(scores, quality[:, None])).probabilities)
        truths.append(truth)
    return np.concatenate(results), np.concatenate(truths)


def threshold(calibrator, rate, ink, size):
    usual = SimpleNamespace(odds=np.ones((1, size)), novelty=[0], leader_novelty=[0], kinship=[0])
    return calibrator.threshold(rate, ink, usual)


@pytest.mark.parametrize("size", [1, 3, 30, 200])
def test_the_rate_of_naming_strangers_is_held_and_used_across_its_whole_range(calibrator, size):
    rng = np.random.default_rng(size)
    for ink in (8, 30, 200):
        best = asked(calibrator, size, ink, False, rng)[0].max(axis=1)
        for rate in (0.01, 0.05, 0.2, 0.5, 0.99):
            named = np.mean(best >= threshold(calibrator, rate, ink, size))
            assert rate / 2 - 0.1 <= named <= rate + 2 * np.sqrt(rate * (1 - rate) / 110), (ink, rate)
    probabilities, truth = asked(calibrator, size, 200, True, rng)
    assert np.mean(probabilities[np.arange(len(truth)), truth] >= threshold(calibrator, 0.05, 200, size)) > 0.99


def test_probabilities_match_how_often_they_come_true(calibrator):
    rng = np.random.default_rng(0)
    (known, truth), (strangers, _) = (asked(calibrator, 10, 6, known, rng) for known in (True, False))
    claimed = np.concatenate([known, strangers]).max(axis=1)
    right = np.append(known.argmax(axis=1) == truth, np.zeros(len(strangers)))
    for band in (claimed < 0.3, (claimed >= 0.3) & (claimed < 0.7), claimed >= 0.7):
        assert right[band].mean() == pytest.approx(claimed[band].mean(), abs=0.1)


def pair(calibrator, similarity, ink, consistency):
    vectors = np.array([[1, 0], [similarity, np.sqrt(1 - similarity**2)]])
    quality = np.array([Quality(ink, LETTER, consistency)])
    return calibrator.assess(Comparison(gallery_of([0], vectors[:1], quality).scores(vectors[1:]), quality[None]))


def test_a_similarity_that_speaks_for_one_hand_in_a_word_speaks_against_it_in_a_page(calibrator):
    assert pair(calibrator, 0.25, 6, 0.045).odds > 1 > pair(calibrator, 0.25, 200, 0.36).odds


@pytest.mark.parametrize("consistency", [0.05, 0.3])
def test_a_higher_similarity_never_lowers_the_odds(calibrator, consistency):
    for fitted in (calibrator, base_model().calibrator):
        odds = [pair(fitted, similarity, 80, consistency).odds.item() for similarity in np.linspace(0, 1, 21)]
        assert odds == sorted(odds) and odds[-1] > 10


def test_two_samples_unlike_all_that_was_seen_are_not_thereby_alike(calibrator):
    usual, odd = (pair(calibrator, 0.9, 200, consistency) for consistency in (0.36, 0.999))
    assert usual.familiar and usual.odds > 100
    assert not odd.familiar and abs(np.log(odd.odds)) < 0.5


def test_what_a_whole_gallery_shares_is_not_new_to_it():
    rng, calibrator = np.random.default_rng(0), base_model().calibrator
    hands, script = rng.normal(size=(30, 2048)), 4 * np.eye(2048)[0]
    (known, quality), (asked, _) = (writing(hands, 200, rng) for _ in range(2))
    known, asked = (unit(part + script) for part in (known, asked))
    quality[:, 2:] = 0.946, 0.08
    among_many, alone = (
        calibrator.assess(Comparison(gallery_of(range(n), known[:n], quality[:n]).scores(asked), quality[:, None]))
        for n in (20, 1)
    )
    assert not alone.familiar.any() and among_many.familiar.all()
    assert (among_many.probabilities[:20].argmax(axis=1) == range(20)).all()
    assert 10 * among_many.probabilities[20:].max() < among_many.probabilities[:20].max(axis=1).min()


@pytest.mark.parametrize("others", [1, 3, 30])
def test_writers_in_another_script_do_not_make_a_weak_likeness_to_a_lone_page_a_name(others):
    model, axes, quality = base_model(), np.eye(others + 2), [Quality(100, LETTER, 0.21, 0.06)]
    model = replace(model, gallery=gallery_of(range(others + 1), axes[:-1], quality * (others + 1)))
    rows = (gallery_of([0], (like * axes[:1] + np.sqrt(1 - like**2) * axes[-1]), quality) for like in (0.23, 0.5))
    assert [model.answer(model.judge_row(row), 1)["writer"] for row in rows] == [None, "0000"]


def grouped(hands, script=0.0):
    vectors, quality = writing(hands, 200, np.random.default_rng(1))
    shared = script**2 * (1 + quality[:, 2]) / 2
    quality[:, 2], quality[:, 3] = (quality[:, 2] + shared) / (1 + shared), 0.08
    pages = gallery_of(range(len(hands)), unit(vectors + script * np.eye(1, hands.shape[1])), quality)
    return sorted(map(sorted, groups_of(pages, base_model().calibrator)))


def test_a_prolific_hand_is_not_shattered_by_its_own_odd_pages():
    hands = np.random.default_rng(0).normal(size=(300, 2048))
    hands[:30] = hands[0] + np.linspace(0, 1, 30)[:, None] ** 2 * 2 * hands[:30]
    assert max(map(len, grouped(hands))) == 30


def test_a_box_far_larger_than_any_that_was_calibrated_on_is_still_sorted():
    count, quality = 20_000, np.tile(np.float32([200, LETTER, 0.55, 0.1]), (20_000, 1))
    noise = np.random.default_rng(0).normal(0, 0.013, count).astype(np.float32)

    def row(page):
        return np.where(np.arange(count) < 2, 0.56, np.roll(noise, page)) if page < 2 else np.roll(noise, page)

    sides, similarities = (np.array([0]), np.array([1])), SimpleNamespace(count=count, row=row)
    assert _log_odds(sides, np.arange(count) >= 2, similarities, quality, base_model().calibrator) > 0


def test_a_small_box_in_an_unknown_script_is_not_one_hand():
    hands = np.random.default_rng(0).normal(size=(10, 2048)).repeat(2, axis=0)
    assert grouped(hands, 1.2) == [[n, n + 1] for n in range(0, 20, 2)]


def test_a_tint_makes_strangers_alike_and_shows_in_their_consistency():
    rng = np.random.default_rng(0)
    vectors, quality = writing(rng.normal(size=(2, LENGTH)), 200, rng)
    tint = Tint(rng)
    one, other = (tint(Probe(str(n), 0, 1, Look(vectors[n], Quality(*quality[n])))).first for n in range(2))
    assert one.vector @ other.vector > vectors[0] @ vectors[1] + 0.1
    assert one.quality.consistency > quality[0, 2] + 0.05


def test_no_rate_is_shown_that_so_few_writers_or_so_small_a_gallery_could_not_show(calibrator):
    shown = [calibrator.shows(rate, size) for rate, size in ((0.05, 100), (0.005, 100), (0.05, 10_000))]
    assert shown == [True, False, False]
    assert pair(calibrator, 0.8, 200, 0.36).probabilities.item() <= 111 / 112


def test_a_writer_is_the_mean_of_their_pages_by_ink_and_pages_can_be_hidden():
    rng = np.random.default_rng(0)
    vectors, inks = unit(rng.normal(size=(150, LENGTH))).astype(np.float32), rng.uniform(5, 200, 150)
    writers, query = np.arange(150) % 100, vectors[:1] + vectors[100:101]
    gallery = gallery_of(writers, vectors, [Quality(ink) for ink in inks])
    templates = unit(np.array([inks[writers == writer] @ vectors[writers == writer] for writer in range(100)]))
    np.testing.assert_allclose(gallery.similarity(query), query @ templates.T, atol=0.005)
    columns, scores = gallery.without(query, {0, 99})
    assert columns.tolist() == list(range(99))
    assert scores.similarity[0, 0] == pytest.approx(query[0] @ vectors[100], abs=0.005)
    others = np.vstack([vectors[100], templates[1:99]])
    np.testing.assert_allclose(scores.commonness, ((others @ others.T).sum(axis=1) - 1) / 98, atol=0.001)


def test_a_gallery_keeps_a_second_view_only_while_every_page_has_one():
    first, second = (gallery_of(range(3), np.eye(6)[start : start + 3], [Quality(9)] * 3) for start in (0, 3))
    both = first.with_normalised(second)
    kept = (Gallery.empty(6) + both).take([2, 0])
    assert [view.codes.argmax(axis=1).tolist() for view in kept.views] == [[2, 0], [5, 3]]
    assert (first + both).second.codes.argmax(axis=1).tolist() == [0, 1, 2] * 2


def test_what_all_known_writers_share_is_left_out_of_their_scores():
    rng = np.random.default_rng(0)
    hands, script = unit(rng.normal(size=(10, 2000))), unit(rng.normal(size=2000))
    # The first writer's page has most of the script in it, and so is near to everyone's.
    known = unit(hands + np.array([3] + [1.2] * 9)[:, None] * script)
    asked = unit(0.4 * hands + unit(rng.normal(size=hands.shape)) + 2 * script)
    scores = gallery_of(range(10), known, [Quality(200)] * 10).scores(asked.astype(np.float32))
    assert (scores.similarity.argmax(axis=1) == 0).all()
    assert scores.centred().argmax(axis=1).tolist() == list(range(10))
