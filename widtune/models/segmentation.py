"""The text finder's net: a small U-Net that says where the handwriting is, and which way up."""

from typing import Any

import keras
from keras import layers

TURNS = 4


def build_segmenter() -> keras.Model:
    """A reduced YCbCr page, with sides that 32 divides, to two grids of logits.

    The first has a cell for 2 pixels: whether it holds handwriting. The second has one for 8: by how many quarter
    turns anticlockwise that writing was turned.
    """
    page = keras.Input((None, None, 3), dtype="uint8")
    x = _convolution(layers.Rescaling(1 / 64, -2.5)(page), 16, 4, 2)
    skips = [x]
    for filters, repeats in ((24, 1), (48, 1), (64, 1), (64, 3)):
        x = _convolution(x, filters, 3, 2)
        for _ in range(repeats):
            x = _convolution(x, filters, 3)
        skips.append(x)
    x = _joined(_convolution(_joined(x, skips[3]), 64, 3), skips[2])
    eighth = _convolution(x, 32, 3)
    x = _joined(_convolution(_joined(eighth, skips[1]), 16, 3), skips[0])
    outputs = [layers.Conv2D(1, 1, name="handwriting")(x), layers.Conv2D(TURNS, 1, name="turns")(eighth)]
    return keras.Model(page, outputs, name="segmenter")


def _convolution(x: Any, filters: int, kernel: int, stride: int = 1) -> Any:
    x = layers.Conv2D(filters, kernel, stride, "same", use_bias=False)(x)
    return layers.ReLU()(layers.BatchNormalization(momentum=0.95)(x))


def _joined(coarse: Any, fine: Any) -> Any:
    enlarged = layers.UpSampling2D()(layers.Conv2D(fine.shape[-1], 1)(coarse))
    return layers.ReLU()(layers.Add()([enlarged, fine]))
