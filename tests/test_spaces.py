import pytest

from widtune.config import Config
from widtune.data_prep.errors import WidtuneError
from widtune.search.cluster import gpu_fraction, share_out
from widtune.search.journal import Journal
from widtune.search.proposer import ConfigProposer, planned
from widtune.search.space import find_space, load_space
from widtune.search.tables import grid_table


def shipped(name):
    return load_space(find_space(name))


def typed(tmp_path, text):
    (tmp_path / "space.yaml").write_text(text, encoding="utf-8")
    return load_space(tmp_path / "space.yaml")


def journal_of(space):
    return Journal(id="0", model="m", space_name="s", space=space, data={}, seed=0)


def run(space, limit, score=lambda config: 0.5):
    journal = journal_of(space)
    proposer = ConfigProposer(journal, limit)
    while trial := proposer.propose():
        kept = {"top1": score(trial.config), "smooth": score(trial.config)}
        trial.outcome, trial.reports = "finished", [{"kept": kept, "seconds": 1}]
        journal.trials.append(trial)
    return journal


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("search: {tupel_size: [1, 2]}", "Unknown setting 'tupel_size'. Did you mean 'tuple_size'"),
        ("serach: {}", "Did you mean 'search'"),
        ("tuple_size: 3", "put it under fixed or search"),
        ("search: {aggregator: [average, mean]}", "aggregator: should be 'average', 'max' or 'akma'; got 'mean'"),
        ("search: {patch_size: {low: 4, high: 64}}", "patch_size: should be greater than or equal to 16; got 4"),
        ("search: {k: {values: [1], when: {aggregator: akmaa}}}", "got 'akmaa'"),
        ("search: {k: {values: [1], when: {aggregator: akma}}, aggregator: [akma]}", "must be listed before"),
        ("search: {k: {lo: 1, high: 3}}", "Did you mean 'low'"),
        ("fixed: {descriptor: [{brunch: net}]}", "Did you mean 'branch'"),
        ("fixed: {batch_size: 9}\nsearch: {accumulate: [1, 2]}", "accumulate must divide"),
        ("grid: true\nsearch: {k: {low: 1, high: 3}}", "A grid needs a list"),
        ("trials: 1\ntrials: 2", "line 2.*duplicate key"),
        ("extends: space.yaml", "cannot extend itself"),
        ("", "A space is a mapping"),
    ],
)
def test_a_bad_space_says_what_is_wrong(tmp_path, text, message):
    with pytest.raises(WidtuneError, match=message):
        typed(tmp_path, text)


def test_spaces_are_read_as_people_type_them(tmp_path):
    space = typed(
        tmp_path, "\ufefffixed:\r\n  learning_rate: 1e-4\r\n  augment: no\r\n  patch_count: 1e3\r\nsearch:\r\n"
    )
    assert space.config({}) == Config(learning_rate=0.0001, augment=False, patch_count=1000)


@pytest.mark.parametrize("name", ["iam_patches", "general", "demo"])
def test_the_default_budget_tries_akma_and_varies_all_four_settings(name):
    space = shipped(name)
    trials = run(space, space.trials).trials
    assert len(trials) == space.trials
    for setting in ("tuple_size", "k", "patch_size", "patch_count"):
        assert len({trial.values[setting] for trial in trials if setting in trial.values}) > 1
    assert all(("k" in trial.values) == (trial.config.aggregator == "akma") for trial in trials)


def test_a_small_space_is_exhausted_without_a_repeat(tmp_path):
    text = "fixed: {extractor: character, tuple_size: 20}\nsearch:\n  aggregator: [average, max, akma]\n"
    space = typed(tmp_path, text + "  k: {values: [1, 10, 20, 40], when: {aggregator: akma}}")
    trained = [trial.config.canonical() for trial in run(space, 50).trials]
    assert sorted((config.aggregator, config.k) for config in trained) == [("akma", 10), ("average", 1), ("max", 1)]


def test_optuna_moves_towards_better_scores(tmp_path):
    space = typed(tmp_path, "search: {weight_decay: {low: 0, high: 1}}")
    trials = run(space, 60, lambda config: 1 - abs(config.weight_decay - 0.8)).trials
    # At random, one in five would come this close.
    assert sum(abs(trial.config.weight_decay - 0.8) < 0.1 for trial in trials[20:]) >= 16


def test_seeds_are_ranked_by_their_mean(tmp_path):
    scores = {(2, 0): 0.99, (2, 1): 0.5, (3, 0): 0.8, (3, 1): 0.9}
    journal = run(
        typed(tmp_path, "seeds: [0, 1]\nsearch: {tuple_size: [2, 3]}"), 2, lambda c: scores[c.tuple_size, c.seed]
    )
    assert (len(journal.trials), journal.best().config.tuple_size, journal.best().config.seed) == (4, 3, 1)


def test_set_fixes_or_searches_a_setting():
    space = shipped("general").overridden({"patch_size": 40, "learning_rate": [0.1, 0.2], "k": [3]})
    trials = run(space, 8).trials
    assert {trial.config.patch_size for trial in trials} == {40}
    assert {trial.config.learning_rate for trial in trials if trial.config.trains} == {0.1, 0.2}
    assert {trial.values.get("k") for trial in trials} == {None, 3}


def test_the_papers_grids_have_their_cells_and_recipes():
    table = shipped("nguyen_table1")
    assert (len(table.grid_cells()), len(planned(journal_of(table))), table.prunes) == (14, 11, False)
    config = table.config({})
    assert (config.patch_count, config.reshuffles, config.batch_size, config.learning_rate) == (500, 20, 10, 1e-4)
    assert len(planned(journal_of(shipped("nguyen_figure9")))) == 160


def test_published_values_stand_only_beside_the_same_data_set():
    journal = run(shipped("nguyen_table2").overridden({"cells": [{"subset": "iam"}]}), None)
    row = {"top1": 0.9, "deviation": 0.01, "repeats": 20, "query_patches": 20}
    journal.trials[0].rows = [{**row, "writers": 650}, {**row, "writers": 287, "query_patches": 100}]
    one, five = grid_table(journal, {"iam": "iam"})
    assert (one["published_top1"], five["published_top1"]) == pytest.approx((0.9012, 0.9314))
    assert one["difference_to_rival"][0] < 0.01 < one["difference_to_rival"][1]
    assert five["note"] == "published on 650 writers, here 287"
    assert "published_top1" not in grid_table(journal, {"iam": "folders"})[0]


@pytest.mark.parametrize(
    ("nodes", "trials", "gpus", "expected"),
    [
        ([{"CPU": 2}], 8, None, (1, 0, 2)),
        ([{"CPU": 16}], 4, None, (4, 0, 4)),
        ([{"CPU": 16, "memory": 8 * 2**30}], 99, None, (4, 0, 4)),
        ([{"CPU": 4}, {"CPU": 16, "GPU": 2}, {"CPU": 16, "GPU": 2}], 99, None, (8, 1, 4)),
        ([{"CPU": 16, "GPU": 1}], 99, 0.25, (4, 0.25, 4)),
    ],
)
def test_resources_are_worked_out_from_the_cluster(nodes, trials, gpus, expected):
    resources = share_out([{"memory": 2**40, **node} for node in nodes], trials, None, gpus)
    assert (resources.cpus, resources.gpus, resources.at_once) == expected


@pytest.mark.parametrize(("share", "cores", "at_once"), [(0.9, 16, 1), (0.3, 16, 3), (0.02, 16, 8), (0.02, 4, 2)])
def test_trials_are_packed_on_a_gpu_by_their_need(share, cores, at_once):
    nodes = [{"CPU": cores, "GPU": 1}]
    assert share_out(nodes, 99, None, gpu_fraction(nodes, share)).at_once == at_once


def test_a_quarter_of_the_default_trials_train_and_other_nets_start_from_nothing():
    assert 4 <= sum(trial.config.trains for trial in run(shipped("general"), 24).trials) <= 7
    others = run(shipped("general").overridden({"extractor": "subregion"}), 6).trials
    assert {(trial.config.weights, trial.config.blocks) for trial in others} == {
        (None, Config(extractor="subregion").blocks)
    }


def test_asking_for_a_gpu_that_is_not_there_is_refused():
    with pytest.raises(WidtuneError, match="no node has more than 0 GPUs"):
        share_out([{"CPU": 2}], 4, None, 0.5)
