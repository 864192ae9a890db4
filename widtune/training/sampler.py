"""Training batches. Each depends only on the seed and the step, so a resumed trial sees the same ones."""

from typing import Any

import numpy as np

from widtune.config import Config
from widtune.data_prep.patches import Distortion, Shape, change_pens, cut, draw_tuples
from widtune.training.data import TrainingData, mapped_pages

DISTORTIONS = 8
"""How many an augmented batch has."""


class Sampler:
    """Draws `patch_count` patches of each page once, then deals each writer's into new tuples every pass."""

    def __init__(self, config: Config, data: TrainingData) -> None:
        entries, pages = zip(*data.fitted, strict=True)
        preparation, labels = data.preparation, np.unique([entry.writer for entry in entries], return_inverse=True)[1]
        self.config, self.shape = config, preparation.patch_shape(config)
        self.batch_shape: tuple[int, ...] = (config.batch_size, config.tuple_size, *self.shape)
        self._pixels, self._folder = [page.pixels for page in pages], data.folder
        self._writers = {entry.writer for entry in entries}
        self._distortable = not preparation.cell  # A larger window would take in the next character.
        rng = np.random.default_rng(config.seed)
        pools: list[list[np.ndarray]] = [[] for _ in range(max(labels) + 1)]
        for number, (page, label) in enumerate(zip(pages, labels, strict=True)):
            count = min(config.patch_count, page.characters or config.patch_count)
            corners = preparation.draw_corners(page, config, count, rng)
            pools[label].append(np.insert(corners, 0, number, axis=1).astype(np.int32))
        self._pools = [np.concatenate(pool) for pool in pools]
        # Every writer has as many tuples a pass, whatever their number of pages: the classes are balanced.
        median = int(np.median([len(pool) for pool in self._pools]))
        self._tuples = max(median // config.tuple_size, -(-config.batch_size // len(pools)))
        self.steps_a_pass = self._tuples * len(pools) // config.batch_size
        self._dealt = (-1, np.empty(0), np.empty(0))

    def __getstate__(self) -> dict[str, Any]:
        """Another process maps the pages for itself."""
        return vars(self) | {"_pixels": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._pixels = [page.pixels for entry, page in mapped_pages(self._folder) if entry.writer in self._writers]

    def batch(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        """Tuples of uint8 patches, and their writers."""
        config = self.config
        turn, place = divmod(step, self.steps_a_pass)
        if self._dealt[0] != turn:
            sizes, rng = [len(pool) for pool in self._pools], np.random.default_rng([config.seed, 1, turn])
            self._dealt = (turn, *draw_tuples(sizes, config.tuple_size, self._tuples, rng))
        chosen = slice(place * config.batch_size, (place + 1) * config.batch_size)
        labels, members = self._dealt[1][chosen], self._dealt[2][chosen]
        rng = np.random.default_rng([config.seed, 2, step])
        if config.augment and self._distortable:
            groups = np.array_split(np.arange(len(labels)), min(DISTORTIONS, len(labels)))
            tuples = np.empty((*members.shape, *self.shape), np.uint8)
            for group in groups:
                distort = Distortion.draw(self.shape, rng)
                tuples[group] = distort(self._cut(labels[group], members[group], distort.window))
        else:
            tuples = self._cut(labels, members, self.shape)
        if config.augment:
            change_pens(tuples, rng)
        return tuples, labels

    def _cut(self, labels: np.ndarray, members: np.ndarray, window: Shape) -> np.ndarray:
        """A window about the centre of each patch."""
        down, across = (self.shape[0] - window[0]) // 2, (self.shape[1] - window[1]) // 2
        tuples = np.empty((*members.shape, *window), np.uint8)
        for label, places, patches in zip(labels, members, tuples, strict=True):
            for (page, top, left), patch in zip(self._pools[label][places].tolist(), patches, strict=True):
                cut(self._pixels[page], top + down, left + across, patch, wrap=self.config.text_padding)
        return tuples
