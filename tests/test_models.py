import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from keras import Model, layers

from widtune.config import STRIDES, Config
from widtune.data_prep.errors import WidtuneError
from widtune.models import Aggregate, KerasNet, Network, build_extractor, build_gradients
from widtune.recognition.voting import decide

# One tuple of n = 2 images, L = 2 and D = 2: eight values a channel.
FEATURES = np.array([[[1, 0], [2, 0], [3, 8], [4, 0], [5, 0], [6, 4], [7, 0], [12, 0]]], np.float32)


def aggregate(kind, values, k=1):
    return np.asarray(Aggregate(kind, k)(values))


@pytest.mark.parametrize(
    ("kind", "k", "by_hand"),
    [
        ("average", 1, [40 / 8, 12 / 8]),
        ("max", 1, [12, 8]),
        ("akma", 2, [(12 + 7) / 2, (8 + 4) / 2]),
        ("akma", 3, [(12 + 7 + 6) / 3, (8 + 4 + 0) / 3]),
        ("akma", 50, [40 / 8, 12 / 8]),
    ],
)
def test_aggregators_equal_equations_1_to_3(kind, k, by_hand):
    np.testing.assert_allclose(aggregate(kind, FEATURES, k), [by_hand], rtol=1e-6)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    arrays(np.float32, (2, 9, 3), elements=st.floats(-9, 9, width=32)), st.integers(1, 12), st.permutations(range(9))
)
def test_akma_ignores_order_and_lies_between_average_and_max(values, k, order):
    akma = aggregate("akma", values, k)
    np.testing.assert_allclose(akma, aggregate("akma", values[:, order], k), atol=1e-5)
    assert (aggregate("average", values) - 1e-5 <= akma).all()
    assert (akma <= aggregate("max", values) + 1e-5).all()


@pytest.mark.parametrize(
    ("extractor", "grid"),
    [("subregion", (4, 4, 1024)), ("character", (1, 1, 1024)), ("resnet18", (2, 2, 512)), ("compact", (16, 16, 192))],
)
def test_every_extractor_keeps_the_contract(extractor, grid, tmp_path):
    config = Config(extractor=extractor, patch_size=64, tuple_size=2, decision="mean")
    network = Network.build(config, 5, (0, 255))
    assert network.extractor.compute_output_shape((1, 64, 64, 1))[1:] == grid
    assert grid[0] == (1 if extractor == "character" else 64 // STRIDES[extractor])
    tuples = np.random.default_rng(0).integers(256, size=(3, 2, 64, 64), dtype=np.uint8)
    (logits,) = KerasNet(network.classifier((64, 64)))(tuples)
    assert logits.shape == (3, 5)
    (page,) = KerasNet(network.local_features([None]))(np.zeros((1, 96, 160, 1), np.uint8))
    assert page.shape[2] > page.shape[1] > grid[0]
    network.save(tmp_path)
    np.testing.assert_array_equal(
        KerasNet(Network.load(tmp_path, config, (0, 255)).classifier((64, 64)))(tuples)[0], logits
    )


def test_the_nets_have_the_papers_sizes():
    assert (
        build_extractor(Config(extractor="subregion")).count_params()
        == 25 * (32 + 32 * 64 + 64 * 256 + 256 * 1024) + 1376
    )
    trainable = sum(np.prod(weight.shape) for weight in build_extractor(Config(extractor="resnet18")).trainable_weights)
    # The original's 11,689,512, less its classifier and two of its three colour channels.
    assert trainable == 11_689_512 - 513_000 - 2 * 64 * 49


def test_missing_imagenet_weights_say_how_to_get_them(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(WidtuneError, match="--set weights="):
        build_extractor(Config(extractor="resnet18", weights="imagenet"))
    (tmp_path / "other.safetensors").write_bytes(b"not weights")
    with pytest.raises(WidtuneError, match="does not hold the weights"):
        build_extractor(Config(extractor="resnet18", weights=str(tmp_path / "other.safetensors")))


def test_gradient_filters_answer_to_the_direction_of_an_edge():
    page = np.zeros((1, 32, 32, 1), np.uint8)
    page[:, :, 16:] = 255
    (cells,) = KerasNet(build_gradients())(page)
    assert cells[0, 8, 7].argmax() == 0
    assert cells[0, 8, 2].max() == 0


def test_mean_and_vote_differ_and_probability_breaks_tied_votes():
    probabilities = np.array([[0.51, 0.49], [0.51, 0.49], [0.0, 1.0]])
    assert decide(probabilities, "mean").argmax() == 1
    assert decide(probabilities, "vote").argmax() == 0
    assert decide(probabilities[1:], "vote").argmax() == 1


@pytest.mark.parametrize(("extractor", "layer"), [("compact", "deep"), ("resnet18", "layer2_1")])
def test_a_page_is_read_without_batch_normalisation_and_gives_the_same_features(extractor, layer):
    network, rng = (
        Network.build(Config(extractor=extractor, precision="float32"), 2, (0, 255)),
        np.random.default_rng(0),
    )
    for norm in (one for one in network.extractor.layers if isinstance(one, layers.BatchNormalization)):
        norm.set_weights([rng.uniform(0.5, 1.5, weight.shape) for weight in norm.get_weights()])
    page = rng.integers(256, size=(1, 64, 96, 1), dtype=np.uint8)
    reader = network.local_features([layer, None])
    plain = Model(network.extractor.inputs[0], [network.extractor.get_layer(layer).output, *network.extractor.outputs])
    for ours, theirs in zip(KerasNet(reader)(page), KerasNet(plain)(page / np.float32(255)), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4 * np.abs(theirs).max())
    assert not [one for one in reader.layers[-1].layers if isinstance(one, layers.BatchNormalization)]
