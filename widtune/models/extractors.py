"""Extractors: an image of any size, with ink near 1 and paper near 0, to a grid of local features."""

import importlib
from collections.abc import Callable
from typing import Any

import keras
from keras import layers

from widtune.config import Config
from widtune.data_prep.errors import WidtuneError
from widtune.models.resnet import resnet18
from widtune.pretrained import BASE_NET


def compact(config: Config) -> keras.Model:
    """Small enough for a CPU. It keeps a fine grid: a few words give VLAD more from many cells than from deep ones.

    VLAD reads the layer `deep`, before its ReLU.
    """
    image = x = keras.Input((None, None, 1))
    stages = (("stem", 24, 6, 2), ("lower", 48, 4, 2), ("middle", 48, 3, 1), ("upper", 64, 3, 1), ("deep", 64, 3, 1))
    for name, filters, kernel, stride in stages:
        x = layers.Conv2D(filters, kernel, stride, "same", use_bias=False, name=f"{name}_convolution")(x)
        x = layers.BatchNormalization(momentum=0.9, name=name)(x)
        x = layers.ReLU(name=f"{name}_relu")(x)
    model = keras.Model(image, layers.Conv2D(192, 1, activation="relu", name="wide")(x), name="compact")
    if config.weights:
        model.load_weights(BASE_NET)
    return model


def subregion(config: Config) -> keras.Model:
    """Nguyen et al., figure 2: 64×64 to 4×4×1024."""
    image = keras.Input((None, None, 1))
    return keras.Model(image, _pooled_convolutions(image, (32, 64, 256, 1024)), name="subregion")


def character(config: Config) -> keras.Model:
    """Nguyen et al., figure 3: 64×64 to 1×1×1024. The paper's text gives no widths; these are `subregion`'s.

    The dense layer is written as a convolution over the whole map, so that it can also slide over a page.
    """
    image = keras.Input((None, None, 1))
    x = _pooled_convolutions(image, (32, 64, 256))
    x = layers.Conv2D(1024, -(-config.patch_size // 8), activation="relu", name="dense")(x)
    return keras.Model(image, x, name="character")


def _pooled_convolutions(x: Any, widths: tuple[int, ...]) -> Any:
    # The paper's text gives the convolutions a stride of 2 as well, which cannot give its shapes.
    for stage, filters in enumerate(widths, 1):
        x = layers.Conv2D(filters, 5, padding="same", activation="relu", name=f"convolution{stage}")(x)
        x = layers.MaxPooling2D(2, padding="same", name=f"pool{stage}")(x)
    return x


BUILDERS: dict[str, Callable[[Config], keras.Model]] = {
    "compact": compact,
    "subregion": subregion,
    "character": character,
    "resnet18": resnet18,
}


def build_extractor(config: Config) -> keras.Model:
    module, _, function = config.extractor.partition(":")
    try:
        builder = BUILDERS.get(config.extractor) or getattr(importlib.import_module(module), function)
    except (ImportError, AttributeError) as error:
        raise WidtuneError(f"extractor {config.extractor!r} cannot be loaded: {error}.") from error
    model = builder(config)
    if not isinstance(model, keras.Model) or model.input_shape != (None, None, None, 1):
        raise WidtuneError(f"{config.extractor} must return a Keras model on Input((None, None, 1)).")
    if len(model.output_shape) != 4:
        raise WidtuneError(
            f"{config.extractor} must give a grid (batch, rows, columns, channels); got {model.output_shape}."
        )
    return model
