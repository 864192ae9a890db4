import math
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.prepare import prepare
from widtune.data_prep.synthetic import render_page, write_collection, write_iam_forms
from widtune.evaluation.corpus import Corpus
from widtune.models import KerasNet
from widtune.models.devices import FewShapes
from widtune.pretrained import BASE_FILE
from widtune.recognition.storage import export_identifier, load_file, load_identifier, save_identifier
from widtune.tracking.logged_model import load_registered
from widtune.training.feeder import Feeder
from widtune.training.finishing import ModelBuilder
from widtune.training.validation import fit_blocks, score_blocks

AKMA = {"aggregator": "akma", "k": 8, "tuple_size": 2, "patch_size": 32, "patch_count": 50, "schedule": "constant"}
FILTERS = {"descriptor": [{"branch": "gradients"}], "strangers": 0}


def trained_weights(trial, steps=3):
    list(trial.trainer.train(steps))
    return np.concatenate([weights.ravel() for weights in trial.network.extractor.get_weights()])


def judged(model, writer):
    return model.judge(model.query([render_page(writer, 9, lines=3)]))


def finished(trial, dataset):
    list(trial.run())
    return ModelBuilder.of(trial, Corpus([dataset])).finish([])[0]


def page_top1(trial, dataset):
    """On the test pages, by similarity alone."""
    pages = [(one.entry, trial.data.preparation.apply(one.images())) for one in Corpus([dataset]).samples("test")]
    data = replace(trial.data, queries=pages)
    return score_blocks(fit_blocks(trial.config.blocks, None, data, trial.config), data)["top1"]


def test_feeding_processes_give_the_samplers_own_batches(make_trial):
    sampler = make_trial().trainer.sampler
    with closing(Feeder(sampler, 2)) as feeder:
        next(feeder.batches(range(9)))
        for step, batch in enumerate(feeder.batches(range(3, 12)), 3):
            np.testing.assert_equal(batch, sampler.batch(step))


def test_pages_padded_to_few_shapes_give_the_same_features(make_trial):
    trial = make_trial()
    model, page = trial.network.local_features(["deep"]), trial.data.train[0][1].pixels[None, :96, :288, None]
    (few,), (plain,) = FewShapes(model)(page), KerasNet(model)(page)
    assert few.shape == plain.shape
    np.testing.assert_allclose(few[:, :-5, :-5], plain[:, :-5, :-5], atol=0.1)


def test_each_of_the_four_settings_changes_what_is_trained_and_nothing_else_does(make_trial):
    first = trained_weights(make_trial(**AKMA))
    np.testing.assert_array_equal(first, trained_weights(make_trial(**AKMA)))
    for change in ({"tuple_size": 3}, {"k": 16}, {"patch_size": 40}, {"patch_count": 60}):
        assert np.abs(first - trained_weights(make_trial(**AKMA | change))).max() > 1e-3, change


def test_tuples_are_dealt_anew_each_pass_from_the_same_patches(make_trial):
    sampler = make_trial(patch_count=12, tuple_size=4, augment=False).trainer.sampler

    def tuples(turn):
        steps = range(turn * sampler.steps_a_pass, (turn + 1) * sampler.steps_a_pass)
        return {frozenset(patch.tobytes() for patch in patches) for step in steps for patches in sampler.batch(step)[0]}

    assert tuples(0) != tuples(1)
    assert frozenset().union(*tuples(0)) == frozenset().union(*tuples(1))


def test_augmentation_changes_the_pen_size_and_slant_of_the_same_patches(make_trial):
    plain, labels = make_trial(augment=False, batch_size=24).trainer.sampler.batch(1)
    varied, same_labels = make_trial(batch_size=24).trainer.sampler.batch(1)
    np.testing.assert_array_equal(labels, same_labels)
    ink = varied.mean(axis=(1, 2, 3)) / plain.mean(axis=(1, 2, 3))
    assert ink.min() < 0.85 < 1.15 < ink.max()
    assert 0.35 < np.corrcoef(plain.ravel(), varied.ravel())[0, 1] < 0.95


def test_a_trial_can_start_from_the_net_that_base_runs(make_trial):
    trial = make_trial(weights="base")
    page = trial.data.train[0][1].pixels[None, :128, :256, None]
    (ours,) = KerasNet(trial.network.local_features(["deep"]))(page)
    assert np.corrcoef(ours.ravel(), load_file(BASE_FILE).nets["net"](page)[0].ravel())[0, 1] > 0.98


def test_budgets_are_counted_in_pixels(make_trial):
    small, large = (make_trial(megapixels=10, patch_size=side).trainer for side in (32, 64))
    assert small.steps == pytest.approx(4 * large.steps, abs=4)


def test_the_learning_rate_warms_up_and_then_falls_as_a_cosine(make_trial):
    trainer = make_trial(megapixels=10, learning_rate=0.01).trainer
    warm, rates = math.ceil(0.03 * trainer.steps), []
    for step in (0, warm // 2, warm, (warm + trainer.steps) // 2, trainer.steps):
        trainer.model.optimizer.iterations.assign(step)
        rates.append(float(trainer.model.optimizer.learning_rate))
    assert rates == pytest.approx([0, 0.005, 0.01, 0.005, 0], abs=4e-4)


def test_training_beats_the_untrained_classifier(make_trial):
    *_, report = make_trial(decision="mean", megapixels=12, batch_size=24, query_patches=40).run()
    assert report["top1"] > 0.6  # Chance is one in six.


@pytest.mark.parametrize("settings", [{}, {"epochs": 3, "patch_count": 12, "accumulate": 2}])
def test_a_restored_trial_ends_with_the_same_weights(make_trial, settings):
    whole, checkpoints = make_trial(decision="mean", query_patches=4, **settings), []
    reports = list(whole.run(checkpoints.append))
    resumed = make_trial(decision="mean", query_patches=4, **settings)
    resumed.restore(checkpoints[0])
    assert [report["losses"][-1][1] for report in resumed.run()] == [report["losses"][-1][1] for report in reports]
    for one, other in zip(whole.trainer.state(), resumed.trainer.state(), strict=True):
        np.testing.assert_array_equal(one, other)


def test_patience_ends_a_trial_that_does_not_improve(make_trial):
    trial = make_trial(
        decision="mean",
        query_patches=4,
        head_norm=False,
        extractor="character",
        epochs=50,
        patience=2,
        patch_count=4,
        learning_rate=1e-30,
    )
    reports = list(trial.run())
    assert len(reports) == 3
    assert reports[-1]["complete"]
    assert reports[-1]["kept"]["round"] == 0


def test_a_loss_of_nan_is_an_error(make_trial):
    with pytest.raises(WidtuneError, match="NaN"):
        trained_weights(make_trial(learning_rate=1e38, schedule="constant"), 20)


@pytest.mark.parametrize(
    "settings",
    [
        {"descriptor": None, "quantize": True, "gradients_weight": 0.4},
        {"aggregator": "akma", "descriptor": [{"encoding": "pooled"}, {"branch": "gradients", "encoding": "pooled"}]},
        {"decision": "vote", "tuple_size": 1, "query_patches": 9, "binarize": "none", "normalize": True},
    ],
)
def test_a_reloaded_model_gives_the_same_answers(make_trial, tiny, tmp_path, settings):
    model = finished(make_trial(**settings), tiny)
    save_identifier(model, tmp_path / "model")
    reloaded = load_identifier(tmp_path / "model")
    for writer in (0, 3, 40):
        one, other = (judged(identifier, writer) for identifier in (model, reloaded))
        np.testing.assert_array_equal(one.scores, other.scores)
        assert model.answer(one, 3) == reloaded.answer(other, 3)


def test_the_name_box_gives_the_writer_away_unless_forms_are_cropped(make_trial, tmp_path):
    forms = write_iam_forms(tmp_path / "forms", writers=12, forms=3, one_hand=True)
    top1 = {}
    for crop in (True, False):
        dataset = prepare(forms, tmp_path / f"crop-{crop}", crop_forms=crop, progress=False)
        top1[crop] = page_top1(make_trial(dataset, **FILTERS), dataset)
    assert top1[True] <= 4 / 12
    assert top1[False] >= 10 / 12


def test_writers_who_differ_only_in_their_paper_score_at_chance(make_trial, tmp_path):
    from PIL import Image

    rng = np.random.default_rng(0)
    for writer in range(12):
        (tmp_path / "scans" / str(writer)).mkdir(parents=True)
        for page in range(3):
            grey = render_page(0, 3 * writer + page, lines=4).astype(float)
            paper = (0.7 + 0.025 * writer) * np.linspace(1, 1 - 0.02 * (writer % 5), grey.shape[1]) * grey
            paper[:: 30 + 4 * writer] *= 0.6 if writer % 2 else 1
            noisy = (paper + rng.normal(0, writer % 4, grey.shape)).clip(0, 255)
            Image.fromarray(noisy.astype(np.uint8)).save(tmp_path / "scans" / str(writer) / f"{page}.png")
    dataset = prepare(tmp_path / "scans", tmp_path / "paper", progress=False)
    assert page_top1(make_trial(dataset, **FILTERS), dataset) <= 4 / 12


OWN = """
import keras, tensorflow as tf

@keras.saving.register_keras_serializable("own")
class Shift(keras.layers.Layer):
    def call(self, x):
        return keras.ops.roll({}(keras.ops.cast(x, "float32")), {}, axis=-1)

def build(config):
    image = keras.Input((None, None, 1))
    return keras.Model(image, Shift()(keras.layers.Conv2D(8, 4, 4)(image)))
"""


def test_an_extractor_that_onnx_cannot_express_runs_its_own_models_code(make_trial, tiny, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own.py").write_text(OWN.format("tf.math.bessel_i0e", 0))
    model, scores = finished(trial := make_trial(extractor="own:build"), tiny), []
    for shift in (0, 1):
        save_identifier(model, folder := tmp_path / str(shift))
        trial.network.save(folder)
        (folder / "code").mkdir()
        (folder / "code" / "own.py").write_text(OWN.format("tf.math.bessel_i0e", shift))
        scores.append(judged(load_registered(folder), 0).scores)
    np.testing.assert_array_equal(scores[0], judged(model, 0).scores)
    assert np.abs(scores[0] - scores[1]).max() > 0.01
    with pytest.raises(WidtuneError, match="a file holds no code"):
        export_identifier(model, tmp_path / "model.widtune")


def test_a_calibrator_can_be_fitted_anew_on_made_up_sources(make_trial, tmp_path):
    scans = write_collection(tmp_path / "scans", writers=12, pages=1, lines=6)
    dataset = prepare(scans, tmp_path / "set", progress=False)
    model = finished(
        make_trial(dataset, calibration="anew", descriptor=[{"branch": "gradients", "scale": 0.5}]), dataset
    )
    assert (model.calibrator.strangers, model.calibrator.most_odds) == (3, pytest.approx(math.log(4)))
    assert not judged(model, 0).calibrated
