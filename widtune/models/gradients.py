"""The fixed branch: dense histograms of edge direction, which need no training."""

import keras
import numpy as np
from keras import layers

DIRECTIONS = 8


def build_gradients() -> keras.Model:
    """A page to the strength of its edges in each direction, over 4-pixel cells that lie 2 pixels apart."""
    rows, columns = np.mgrid[-1.5:2, -1.5:2]
    angles = np.arange(DIRECTIONS) * 2 * np.pi / DIRECTIONS
    slopes = columns[..., None] * np.cos(angles) + rows[..., None] * np.sin(angles)
    kernel = slopes * np.exp(-(rows**2 + columns**2) / (2 * 0.9**2))[..., None] / 255
    edges = layers.Conv2D(DIRECTIONS, 4, 2, "same", activation="relu", use_bias=False, name="edges")
    page = keras.Input((None, None, 1), dtype="uint8")
    model = keras.Model(
        page,
        layers.AveragePooling2D(2, 1, "same", name="cells")(edges(keras.ops.cast(page, "float32"))),
        name="gradients",
    )
    edges.set_weights([kernel[:, :, None]])
    model.trainable = False
    return model
