"""The finder's training loop."""

from collections.abc import Iterator
from contextlib import closing

import keras
import numpy as np

from widtune.data_prep.grids import pool
from widtune.models.devices import has_gpu, use_xla
from widtune.models.segmentation import TURNS
from widtune.recognition.threads import cores
from widtune.training.feeder import Feeder
from widtune.training.finder.composer import WRITING, Composer

WEIGHTS = np.array([0.3, 2, 1.5, 0], np.float32)
"""Of paper, writing, clutter and unlabelled cells. Losing a stroke costs more than keeping a speck."""
TURN_TARGETS = np.vstack([np.eye(TURNS), np.full(TURNS, 1 / TURNS)]).astype(np.float32)
LEARNING_RATE = 3e-3


def fit_segmenter(net: keras.Model, composer: Composer, steps: int) -> Iterator[float]:
    """Yields the loss after each step."""
    rate = keras.optimizers.schedules.CosineDecay(0.0, steps, warmup_target=LEARNING_RATE, warmup_steps=steps // 50)
    losses = [keras.losses.BinaryCrossentropy(True), keras.losses.CategoricalCrossentropy(True)]
    net.compile(keras.optimizers.AdamW(rate, 0.02), losses, loss_weights=[1, 0.5], jit_compile=use_xla())
    with closing(Feeder(composer, cores() - 1 if has_gpu() else 0)) as feeder:
        for pictures, (kinds, turns) in feeder.batches(range(steps)):
            writing = kinds == WRITING
            inked = np.array([pool(cells, 4, np.logical_or) for cells in writing], np.float32)
            targets = [writing[..., None], np.broadcast_to(TURN_TARGETS[turns][:, None, None], (*inked.shape, TURNS))]
            net.reset_metrics()
            yield float(np.ravel(net.train_on_batch(pictures, targets, [WEIGHTS[kinds], inked]))[0])
