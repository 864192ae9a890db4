"""One config from its first step to its last, in rounds that each end with a score and a checkpoint."""

import io
import json
import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from widtune.config import Config
from widtune.models import Network
from widtune.training.data import TrainingData
from widtune.training.rungs import RUNGS
from widtune.training.sampler import Sampler
from widtune.training.trainer import Trainer
from widtune.training.validation import validate

CURVE_POINTS = 10
SAVE_SECONDS = 120
TELL_SECONDS = 2
SCORING_COST = 0.1
"""Of a pixel, against training on one."""

Report = dict[str, Any]


def open_trial(config: Config, data: TrainingData, cache: Path) -> Trial | UntrainedTrial:
    return (Trial if config.trains else UntrainedTrial)(config, data, cache)


class UntrainedTrial:
    """A config with no net of its own has one round. Its blocks are fitted once a search, so most cost seconds."""

    def __init__(self, config: Config, data: TrainingData, cache: Path) -> None:
        self.config, self.data, self.cache = config, data, cache
        self.reports: list[Report] = []

    def run(self, save: Callable[[bytes], object] = lambda _: None, *_: object) -> Iterator[Report]:
        if not self.reports:
            start, figures = time.monotonic(), validate(self.config, None, self.data, self.cache)
            spent = dict.fromkeys(("seconds", "scoring_seconds"), time.monotonic() - start)
            nothing = {"round": 0, "step": 0, "megapixels": 0.0, "losses": []}
            self.reports = [{**nothing, **spent, "progress": 1.0, "kept": figures, "complete": True, "last": True}]
            save(json.dumps(self.reports).encode())
        yield from self.reports

    def restore(self, checkpoint: bytes) -> None:
        self.reports = json.loads(checkpoint)

    def kept_network(self) -> None:
        return None


class Trial:
    def __init__(self, config: Config, data: TrainingData, cache: Path) -> None:
        self.config, self.data, self.cache = config, data, cache
        self.network = Network.build(config, len(data.writers) - len(data.strangers), data.preparation.levels)
        self.trainer = Trainer(self.network, Sampler(config, data))
        self.reports: list[Report] = []
        self._best: list[np.ndarray] = []
        self._seconds = 0.0

    @property
    def stops(self) -> list[int]:
        """The step at which each round ends. No early one is scored where that would cost more than it could save."""
        epochs, budget = self.config.epochs, self.trainer.steps * self.trainer.pixels_a_step
        scored = sum(page.pixels.size for _, page in (*self.data.train, *self.data.queries))
        rungs = [share for share in RUNGS if share == 1 or share * budget > scored * SCORING_COST]
        shares = [epoch / epochs for epoch in range(1, epochs + 1)] if epochs else rungs
        return sorted({math.ceil(round(share * self.trainer.steps, 6)) for share in shares})

    def run(
        self,
        save: Callable[[bytes], object] = lambda _: None,
        deadline: float = math.inf,
        tell: Callable[[float], object] = lambda _: None,
    ) -> Iterator[Report]:
        """A report for each round, those of a restored checkpoint first. Past `deadline`, the round is the last.

        In between, `tell` is given the share of the budget that has been trained on.
        """
        yield from list(self.reports)
        for stop in self.stops[len(self.reports) :]:
            if self.reports and self.reports[-1]["last"]:
                return
            first, losses = self.trainer.step, []
            mark = told = time.monotonic()
            for loss in self.trainer.train(stop):
                losses.append(loss)
                if time.time() > deadline:
                    break
                if time.monotonic() - told > TELL_SECONDS:
                    tell(self.trainer.step / self.trainer.steps)
                    told = time.monotonic()
                if time.monotonic() - mark > SAVE_SECONDS:
                    self._seconds, mark = self._seconds + time.monotonic() - mark, time.monotonic()
                    save(self.checkpoint())
            trained = time.monotonic()
            tell(self.trainer.step / max(1, self.trainer.steps))
            # Out of time, the user is waiting: keep what the winner's model would otherwise fit again.
            figures = validate(self.config, self.network, self.data, self.cache, keep=time.time() > deadline)
            self._seconds += time.monotonic() - mark
            scoring = time.monotonic() - trained + (self.reports[-1]["scoring_seconds"] if self.reports else 0)
            report = self._report(figures, first, losses, time.time() > deadline)
            self.reports.append({**report, "scoring_seconds": scoring})
            save(self.checkpoint())
            yield self.reports[-1]

    def _report(self, figures: Report, first: int, losses: list[float], late: bool) -> Report:
        config, step = self.config, self.trainer.step
        kept = self.reports[-1]["kept"] if self.reports else None
        # By epochs, the best one is kept, as in the papers. A budget in pixels ends on its lowest learning rate.
        if not (config.epochs and kept) or (figures["top1"], figures["smooth"]) > (kept["top1"], kept["smooth"]):
            kept = {**figures, "round": len(self.reports)}
            self._best = self.trainer.model.get_weights() if config.epochs else []
        waited = len(self.reports) - int(np.argmax([*(past["top1"] for past in self.reports), figures["top1"]]))
        complete = step == self.trainer.steps or waited >= (config.patience or math.inf)
        runs = np.array_split(np.arange(len(losses)), min(CURVE_POINTS, len(losses))) if losses else []
        return {
            "round": len(self.reports),
            "step": step,
            "progress": step / self.trainer.steps if self.trainer.steps else 1.0,
            "megapixels": step * self.trainer.pixels_a_step / 1e6,
            "seconds": self._seconds,
            "losses": [(first + int(run[-1]) + 1, float(np.take(losses, run).mean())) for run in runs],
            "top1": figures["top1"],
            "net_top1": figures["net_top1"],
            "smooth": figures["smooth"],
            "kept": kept,
            "complete": complete,
            "last": complete or late,
        }

    def checkpoint(self) -> bytes:
        state = self.trainer.state()
        notes = {"step": self.trainer.step, "seconds": self._seconds, "reports": self.reports, "state": len(state)}
        buffer = io.BytesIO()
        np.savez(buffer, *state, *self._best, notes=json.dumps(notes))
        return buffer.getvalue()

    def restore(self, checkpoint: bytes) -> None:
        stored = np.load(io.BytesIO(checkpoint))
        notes = json.loads(str(stored["notes"]))
        arrays = [stored[f"arr_{number}"] for number in range(len(stored) - 1)]
        self.trainer.restore(arrays[: notes["state"]], notes["step"])
        self._best, self._seconds, self.reports = arrays[notes["state"] :], notes["seconds"], notes["reports"]

    def kept_network(self) -> Network:
        """The network that the last report's `kept` scores belong to. Training cannot go on after this."""
        if self._best:
            self.trainer.model.set_weights(self._best)
        return self.network
