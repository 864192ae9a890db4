"""The papers' decisions: the trained classifier, on patches drawn from the page."""

import numpy as np

from widtune.config import Config
from widtune.data_prep.patches import cut
from widtune.recognition.nets import Forward
from widtune.recognition.pages import Page, Preparation

BATCH_PIXELS = 2_000_000


def decide(probabilities: np.ndarray, decision: str) -> np.ndarray:
    """From each tuple's probabilities to a score for each writer. The scores add up to 1.

    `mean` is that of Nguyen et al. `vote` is that of Punjabi et al.; summed probability breaks its ties.
    """
    mean = probabilities.mean(axis=0)
    if decision == "mean":
        return mean
    votes = np.bincount(probabilities.argmax(axis=1), minlength=len(mean))
    return (votes + mean) / (len(probabilities) + 1)


class Voter:
    def __init__(self, classify: Forward, config: Config, preparation: Preparation) -> None:
        self._classify, self.config, self.preparation = classify, config, preparation
        self._shape = preparation.patch_shape(config)

    def scores(self, page: Page, patches: int | None = None, repeat: int = 0) -> np.ndarray:
        """The same page and `repeat` always draw the same patches."""
        config = self.config
        tuples = max(1, (patches or config.query_patches) // config.tuple_size)
        rng = np.random.default_rng([repeat, *page.pixels.shape, int(page.pixels.sum())])
        corners = self.preparation.draw_corners(page, config, tuples * config.tuple_size, rng)
        step = config.tuple_size * max(1, BATCH_PIXELS // (config.tuple_size * self._shape[0] * self._shape[1]))
        logits: list[np.ndarray] = []
        for chunk in np.split(corners, range(step, len(corners), step)):
            batch = np.empty((len(chunk), *self._shape), np.uint8)
            for (top, left), patch in zip(chunk, batch, strict=True):
                cut(page.pixels, top, left, patch, wrap=config.text_padding)
            logits.extend(self._classify(batch.reshape(-1, config.tuple_size, *self._shape))[0])
        odds = np.exp(logits - np.max(logits, axis=1, keepdims=True))
        return decide(odds / odds.sum(axis=1, keepdims=True), config.decision)
