"""What a search says of its settings, on made-up scores."""

import numpy as np
import pytest

from widtune.evaluation.effects import Scored, effect_of


def search(seed, count, gain=0.06):
    """A tuple of 3 gains. `idle` does nothing, but mostly goes with it, as under Optuna."""
    rng, trials = np.random.default_rng(seed), []
    for number in range(count):
        size = (2, 3, 4)[number % 3]
        idle = "ab"[(size == 3) ^ (rng.random() < 0.25)]
        values = {"tuple_size": size, "idle": idle, "rate": rng.uniform(0, 1)}
        trials.append(Scored(values, 0.8 + gain * (size == 3) + rng.normal(0, 0.01)))
    return trials


def test_a_planted_effect_is_found_within_its_interval():
    effect = effect_of("tuple_size", search(0, 18), 1500)
    assert (effect["best"], effect["clear"], effect["trials"]) == (3, True, 18)
    assert effect["interval"][0] < 0.06 < effect["interval"][1]
    assert effect["sentence"].startswith(f"tuple_size: 3 beats {effect['worst']} by ")


@pytest.mark.parametrize("name", ["idle", "rate"])
def test_a_setting_that_does_nothing_is_seldom_called_clear(name):
    effects = [effect_of(name, search(seed, 12), 1500) for seed in range(60)]
    assert sum(effect["clear"] for effect in effects) <= 6
    assert all(effect["clear"] != ("no difference beyond noise" in effect["sentence"]) for effect in effects)


def test_a_whole_number_is_the_same_value_as_its_float():
    effect = effect_of("k", [Scored({"k": k}, 0.9) for k in (1, 1.0, 2, 2)] * 3, 500)
    assert effect["effect"] == pytest.approx(0, abs=1e-9)


def test_one_query_more_in_every_trial_is_still_noise():
    trials = [Scored({"k": k}, 0.9 + (k == 8) / 200) for k in (4, 8) * 4]
    assert not effect_of("k", trials, 200)["clear"]


@pytest.mark.parametrize(
    ("values", "words"),
    [([{}, {}], "not tried"), ([{"k": 4}, {"k": 4}], "only one value"), ([{"k": 4}, {"k": 8}], "too few trials")],
)
def test_too_few_trials_give_no_interval(values, words):
    effect = effect_of("k", [Scored(one, 0.1 + 0.8 * place) for place, one in enumerate(values)], 500)
    assert (effect["clear"], effect["interval"], words in effect["sentence"]) == (False, None, True)
