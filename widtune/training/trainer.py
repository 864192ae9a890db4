"""Gradient steps on one network, and the state needed to take them up again."""

import math
import weakref
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
from keras import ops

from widtune.config import Config
from widtune.data_prep.errors import WidtuneError
from widtune.models import Network, choose_precision
from widtune.models.devices import has_gpu, use_xla
from widtune.recognition.threads import cores
from widtune.training.feeder import Feeder
from widtune.training.sampler import Sampler

WARM_UP = 0.03
MOST_FEEDERS = 12


def budget(sampler: Sampler) -> tuple[int, int]:
    """The number of steps, and the pixels in each."""
    config = sampler.config
    pixels = config.batch_size * config.tuple_size * math.prod(sampler.shape)
    if config.epochs:
        return config.epochs * config.reshuffles * sampler.steps_a_pass, pixels
    return math.ceil(config.megapixels * 1e6 / pixels), pixels


class Trainer:
    def __init__(self, network: Network, sampler: Sampler) -> None:
        config = network.config
        self.config, self.sampler, self.step = config, sampler, 0
        self.steps, self.pixels_a_step = budget(sampler)
        self.model = network.classifier(sampler.shape)
        self.model.compile(
            _optimizer(config, self.steps),
            keras.losses.CategoricalCrossentropy(from_logits=True, label_smoothing=config.label_smoothing),
            jit_compile=use_xla(),
            auto_scale_loss=False,
        )
        self.model.optimizer.build(self.model.trainable_variables)
        self._writers = self.model.output_shape[-1]
        self._feeder: Feeder | None = None

    def train(self, until: int) -> Iterator[float]:
        """Yields the loss after each step. A CPU's steps take thirty times as long as cutting their batches."""
        if self._feeder is None:
            self._feeder = Feeder(self.sampler, min(cores() - 1, MOST_FEEDERS) if has_gpu() else 0)
            weakref.finalize(self, self._feeder.close)
        with closing(self._feeder.batches(range(self.step, until))) as batches:
            for batch in batches:
                loss = self.train_on(*batch)
                self.step += 1
                if not math.isfinite(loss):
                    raise WidtuneError(f"The loss went to NaN at step {self.step}. Lower learning_rate.")
                yield loss

    def train_on(self, tuples: np.ndarray, labels: np.ndarray) -> float:
        targets = keras.utils.to_categorical(labels, self._writers).astype(np.float32)
        parts = zip(np.split(tuples, self.config.accumulate), np.split(targets, self.config.accumulate), strict=True)
        self.model.reset_metrics()
        return [float(self.model.train_on_batch(*part)) for part in parts][-1]

    def state(self) -> list[np.ndarray]:
        """The weights first, as `model.get_weights` gives them, then all else that a step changes."""
        return [variable.numpy() for variable in self._variables()]

    def restore(self, state: list[np.ndarray], step: int) -> None:
        for variable, value in zip(self._variables(), state, strict=True):
            variable.assign(value)
        self.step = step

    def _variables(self) -> list[keras.Variable]:
        weights = self.model.weights
        seeds = [variable for variable in self.model.variables if "seed_generator" in variable.path]
        return [*weights, *seeds, *self.model.optimizer.variables]


@dataclass(frozen=True)
class _Cosine(keras.optimizers.schedules.LearningRateSchedule):
    """Keras's `CosineDecay` with a warm-up, but no branch: traced for every weight, that costs a second a trial."""

    peak: float
    updates: int
    """Keras counts a schedule in updates, whatever the number of parts that each is accumulated from."""

    def __call__(self, step: Any) -> Any:
        step, warm = ops.cast(step, "float32"), max(1, math.ceil(WARM_UP * self.updates))
        angle = ops.maximum(step - warm, 0) * (math.pi / max(1, self.updates - warm))
        return ops.minimum(step / warm, 0.5 + 0.5 * ops.cos(angle)) * self.peak


def _optimizer(config: Config, steps: int) -> keras.Optimizer:
    shared = {
        "learning_rate": _Cosine(config.learning_rate, steps) if config.schedule == "cosine" else config.learning_rate,
        "global_clipnorm": config.clip_norm,
        "gradient_accumulation_steps": config.accumulate if config.accumulate > 1 else None,
    }
    if config.optimizer == "sgd":
        optimizer = keras.optimizers.SGD(momentum=0.9, **shared)
    elif config.optimizer == "adam":
        optimizer = keras.optimizers.Adam(**shared)
    else:
        optimizer = keras.optimizers.AdamW(weight_decay=config.weight_decay, **shared)
    scaled = choose_precision(config) == "mixed_float16"
    return keras.optimizers.LossScaleOptimizer(optimizer) if scaled else optimizer
