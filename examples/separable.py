"""An extractor of one's own. `own_extractor.yaml`, beside this file, searches it."""

from typing import Any

import keras
from keras import layers

from widtune.config import Config


@keras.saving.register_keras_serializable("separable")
class SignedRoot(layers.Layer):
    """A custom layer works as in any Keras model, once it is registered."""

    def call(self, x: Any) -> Any:
        return x * keras.ops.rsqrt(keras.ops.abs(x) + 0.1)


def build(config: Config) -> keras.Model:
    """From an image of any size, with ink near 1 and paper near 0, to a grid of local features."""
    image = keras.Input((None, None, 1))
    x = layers.Conv2D(32, 6, 2, "same", activation="relu")(image)
    for stride in (2, 1):
        x = layers.SeparableConv2D(64, 3, stride, "same", use_bias=False)(x)
        x = layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x))
    return keras.Model(image, SignedRoot()(x))
