"""ResNet-18 on one grey channel, as Punjabi et al. use it, and its ImageNet weights."""

from pathlib import Path
from typing import Any

import keras
from keras import layers

from widtune.config import Config
from widtune.data_prep.errors import WidtuneError

IMAGENET = "timm/resnet18.a1_in1k"


def resnet18(config: Config) -> keras.Model:
    """Layers are named after the PyTorch original's, with `_` for its dots."""
    image = keras.Input((None, None, 1))
    # ImageNet's filters expect light to be high, and our pages have it low.
    x = layers.Rescaling(-1.0, name="lightness")(image)
    x = layers.ReLU(name="relu")(_convolution(x, 64, 7, 2, "conv1", "bn1"))
    x = layers.MaxPooling2D(3, 2, name="pool")(layers.ZeroPadding2D(1, name="pool_padding")(x))
    for stage, filters in enumerate((64, 128, 256, 512), 1):
        x = _residual(x, filters, 1 if stage == 1 else 2, f"layer{stage}_0")
        x = _residual(x, filters, 1, f"layer{stage}_1")
    model = keras.Model(image, x, name="resnet18")
    if config.weights:
        load_weights(model, find_weights(config.weights))
    return model


def _convolution(x: Any, filters: int, kernel: int, stride: int, name: str, norm: str) -> Any:
    # With a stride, Keras's "same" pads one side more than the other, and PyTorch does not.
    if stride > 1 and kernel > 1:
        x = layers.ZeroPadding2D(kernel // 2, name=f"{name}_padding")(x)
    x = layers.Conv2D(filters, kernel, stride, "valid" if stride > 1 else "same", use_bias=False, name=name)(x)
    return layers.BatchNormalization(momentum=0.9, epsilon=1e-5, name=norm)(x)


def _residual(x: Any, filters: int, stride: int, name: str) -> Any:
    y = _convolution(x, filters, 3, stride, f"{name}_conv1", f"{name}_bn1")
    y = _convolution(layers.ReLU(name=f"{name}_relu")(y), filters, 3, 1, f"{name}_conv2", f"{name}_bn2")
    if stride > 1:
        x = _convolution(x, filters, 1, stride, f"{name}_downsample_0", f"{name}_downsample_1")
    return layers.ReLU(name=name)(layers.Add(name=f"{name}_add")([x, y]))


def find_weights(weights: str) -> Path:
    """The safetensors file for `imagenet`, which is downloaded once, or for a path."""
    if weights != "imagenet":
        if not Path(weights).is_file():
            raise WidtuneError(f"weights must be imagenet or a .safetensors file; there is no {weights}.")
        return Path(weights)
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(IMAGENET, "model.safetensors"))
    except Exception as error:
        raise WidtuneError(
            f"The ImageNet weights could not be downloaded. Fetch model.safetensors from "
            f"https://huggingface.co/{IMAGENET} where there is a network, and add --set weights=ITS_PATH."
        ) from error


def load_weights(model: keras.Model, path: Path) -> None:
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    try:
        stored = {name.replace(".", "_"): value for name, value in load_file(path).items()}
        # Summing the three colour kernels is the same as giving each of them the grey image.
        stored["conv1_weight"] = stored["conv1_weight"].sum(axis=1, keepdims=True)
        for layer in model.layers:
            if isinstance(layer, layers.Conv2D):
                layer.set_weights([stored[f"{layer.name}_weight"].transpose(2, 3, 1, 0)])
            elif isinstance(layer, layers.BatchNormalization):
                parts = ("weight", "bias", "running_mean", "running_var")
                layer.set_weights([stored[f"{layer.name}_{part}"] for part in parts])
    except (SafetensorError, KeyError, ValueError) as error:
        raise WidtuneError(f"{path} does not hold the weights of a PyTorch ResNet-18: {error}.") from error
