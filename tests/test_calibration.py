"""On drawn descriptors, where strangers can be had by the thousand."""

import numpy as np
import pytest

from widtune.recognition.calibration import Side, calibrate
from widtune.recognition.encoding import unit
from widtune.recognition.gallery import Entry, Gallery

INKS = (300, 80, 20, 20, 6)


def writing(hands, ink, rng):
    return unit(hands + rng.normal(size=hands.shape) * np.sqrt(0.3 + 60 / ink)).astype(np.float32)


def gallery_of(hands, rng):
    roles = ("trained", "held out", "probe", "probe", "probe")
    entries = [
        Entry(f"{writer:04}", f"{writer}-{min(piece, 1)}", f"{writer}-{min(piece, 1)}", "", role, ink=ink)
        for piece, (ink, role) in enumerate(zip(INKS, roles, strict=True))
        for writer in range(len(hands))
    ]
    return Gallery.of(entries, np.concatenate([writing(hands, ink, rng) for ink in INKS]))


@pytest.mark.parametrize("writers", [40, 400])
def test_the_rate_of_naming_strangers_is_held_at_every_amount_of_ink(writers):
    rng = np.random.default_rng(writers)
    hands = rng.normal(size=(writers + 1500, 256))
    gallery = gallery_of(hands[:writers], rng)
    calibration = calibrate(gallery)
    for rate in (0.05, 0.2):
        for ink in (8, 30, 250):
            units = [calibration.units(scores, ink) for scores in gallery.scores(writing(hands[writers:], ink, rng))]
            assert np.mean(np.array(units) >= calibration.threshold(rate)) <= rate
    known = gallery.scores(writing(hands[:writers], 100, rng))
    assert min(calibration.units(scores, 100) for scores in known) > calibration.threshold(0.05)


def test_a_small_gallery_asks_more_of_more_writing_than_it_was_calibrated_on():
    rng = np.random.default_rng(0)
    calibration = calibrate(gallery_of(rng.normal(size=(8, 256)), rng))
    scores = np.array([calibration.usual_match(80), *[0] * 7])
    assert calibration.units(scores, 80) > calibration.threshold(0.05) > calibration.units(scores, 800)


def test_probabilities_match_how_often_they_come_true():
    rng = np.random.default_rng(0)
    hands = rng.normal(size=(1000, 96))
    gallery = gallery_of(hands[:200], rng)
    calibration = calibrate(gallery)
    truth = np.concatenate([np.tile(np.arange(200), 4), np.arange(200, 1000)])
    scores = gallery.scores(writing(hands[truth], 12, rng))
    claimed = np.array([calibration.probabilities(row, 12).max() for row in scores])
    right = scores.argmax(axis=1) == truth
    for band in (claimed < 0.3, (claimed >= 0.3) & (claimed < 0.7), claimed >= 0.7):
        assert right[band].mean() == pytest.approx(claimed[band].mean(), abs=0.15)


def test_a_lead_that_speaks_for_one_hand_in_a_few_words_speaks_against_it_in_a_page():
    rng = np.random.default_rng(0)
    pairs = calibrate(gallery_of(rng.normal(size=(100, 256)), rng)).pairs
    assert pairs.log_ratio(3.0, ink=6) > 0 > pairs.log_ratio(3.0, ink=150)


def test_likelihood_ratios_are_bounded_by_the_writers_seen_and_few_writers_are_not_enough():
    rng = np.random.default_rng(0)
    calibration = calibrate(gallery_of(rng.normal(size=(10, 256)), rng))
    assert np.exp(calibration.log_ratio(np.array([-1.0, 1.0]), Side(300, 0.1), Side(300, 0.1))) == pytest.approx(
        [1 / 11, 11]
    )
    assert not calibration.holds(0.05)
    assert calibrate(gallery_of(rng.normal(size=(3, 256)), rng)) is None
