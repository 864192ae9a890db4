"""Running a model well on the machine at hand."""

import threading
from functools import cache
from pathlib import Path
from typing import Any

import keras
import numpy as np

from widtune.config import Config


@cache
def has_gpu() -> bool:
    return any(str(device).lower().startswith(("gpu", "cuda")) for device in keras.distribution.list_devices())


def gpu_problem() -> str | None:
    """A GPU can be listed and still lack cuDNN, which only a convolution shows."""
    if not has_gpu():
        return "Keras cannot use it (an NVIDIA one needs widtune's `gpu` extra)"
    with keras.device("gpu:0"):
        keras.ops.convert_to_numpy(keras.layers.Conv2D(8, 3)(keras.ops.ones((2, 16, 16, 8))))
    return None


@cache
def has_bfloat16() -> bool:
    """Whether the CPU has bfloat16 instructions. Without them that type is emulated, and far slower."""
    cpuinfo = Path("/proc/cpuinfo")
    return cpuinfo.exists() and not {"avx512_bf16", "amx_bf16"}.isdisjoint(cpuinfo.read_text().split())


def choose_precision(config: Config) -> str:
    if config.precision != "auto":
        return config.precision
    fast = not has_gpu() and keras.backend.backend() == "tensorflow" and has_bfloat16()
    return "mixed_bfloat16" if fast and config.extractor != "resnet18" else "float32"


def set_precision(model: keras.Model, precision: str) -> None:
    """Weights stay float32, so a model trained on one machine runs in the best precision of another."""
    for layer in model.layers:
        if isinstance(layer, keras.Model):
            set_precision(layer, precision)
        elif not isinstance(layer, keras.layers.InputLayer):
            layer.dtype_policy = precision


def use_xla() -> bool | str:
    """On a CPU, TensorFlow's XLA is several times slower than its ordinary kernels."""
    return False if keras.backend.backend() == "tensorflow" and not has_gpu() else "auto"


class KerasNet:
    """A model as a compiled function from arrays of any size to float32 arrays. Safe to call from threads."""

    def __init__(self, model: keras.Model) -> None:
        outputs = [keras.ops.cast(output, "float32") for output in model.outputs]
        self._model = keras.Model(model.inputs[0], outputs)
        self._model.jit_compile = keras.backend.backend() == "jax"
        self._lock = threading.Lock()
        self._function: Any = None
        if keras.backend.backend() == "tensorflow":
            import tensorflow as tf

            # With a signature it is traced once. Keras would trace it again for new sizes.
            signature = [tf.TensorSpec(model.inputs[0].shape, model.inputs[0].dtype)]
            # Given `call` itself, TensorFlow would miss its optional arguments and format an error for every batch.
            traced = tf.function(lambda batch: self._model.call(batch), input_signature=signature, autograph=False)
            self._function = traced.get_concrete_function()

    def __call__(self, batch: np.ndarray) -> list[np.ndarray]:
        if self._function is not None:
            outputs = self._function(keras.ops.convert_to_tensor(batch, self._model.inputs[0].dtype))
        else:
            with self._lock:
                outputs = self._model.predict_on_batch(batch)
        return [np.asarray(output) for output in keras.tree.flatten(outputs)]


def compiles_each_shape() -> bool:
    """cuDNN tunes its kernels, and JAX compiles, for every new shape. Either takes as long as hundreds of pages."""
    return has_gpu() or keras.backend.backend() == "jax"


class FewShapes(KerasNet):
    """For pages: each side is padded with paper to a power of two, and the grids are cut back."""

    LEAST_SIDE = 256

    def __init__(self, model: keras.Model) -> None:
        super().__init__(model)
        self._grids = cache(lambda shape: keras.tree.lists_to_tuples(model.compute_output_shape(shape)))

    def __call__(self, batch: np.ndarray) -> list[np.ndarray]:
        sides = [max(self.LEAST_SIDE, 1 << (side - 1).bit_length()) for side in batch.shape[1:3]]
        padded = np.zeros((len(batch), *sides, 1), batch.dtype)
        padded[:, : batch.shape[1], : batch.shape[2]] = batch
        shapes = np.reshape(self._grids(batch.shape), (-1, 4))
        return [
            grid[:, :rows, :columns]
            for grid, (_, rows, columns, _) in zip(super().__call__(padded), shapes, strict=True)
        ]
