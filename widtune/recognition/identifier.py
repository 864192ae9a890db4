"""A whole model: from the pixels of a scan to ranked writers, and a name only where the evidence holds one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from widtune.config import Config
from widtune.data_prep.cleanup import BLANK, skew_angle
from widtune.data_prep.errors import WidtuneError
from widtune.models import Network
from widtune.recognition.calibration import Calibration, calibrate
from widtune.recognition.describer import Describer
from widtune.recognition.description import Card
from widtune.recognition.gallery import Entry, Gallery
from widtune.recognition.pages import Page, Preparation, Scan
from widtune.recognition.voting import Voter

TOO_LITTLE = "there is too little writing to tell"
STRANGER = "the hand is probably none of the known writers'"

SIZE_TOLERANCE = 0.2
"""In log units: how far one hand's measured size strays between pages at one resolution."""
COMMON_SIZES = 0.42
"""In log units about the median: nine hands in ten. Any hand, brought to a rarer size, resembles whoever has it."""
SIZE_STEPS = np.exp(np.linspace(-COMMON_SIZES, COMMON_SIZES, 5))
"""A match survives half a step."""
AMPLE_INK = 40
"""With less writing than this, sizes are rough and a chance likeness at some other size comes easily."""

Hidden = Callable[[Entry], bool]


@dataclass(frozen=True)
class Verdict:
    scores: np.ndarray
    """For each of the model's writers."""
    page: Page
    """The page as it was judged."""
    descriptor: np.ndarray | None = None
    """Of the page at the model's usual zoom, whichever look was kept."""
    units: float = 0.0
    """How far the best score stands above a stranger's, in their spreads."""
    reason: str | None = None
    """Why no writer is named."""


@dataclass(frozen=True)
class Identifier:
    network: Network
    preparation: Preparation
    card: Card
    classes: Sequence[str] = ()
    """The writers of a classifier, as in the papers. A gallery model has the three parts below instead."""
    describer: Describer | None = None
    gallery: Gallery | None = None
    calibration: Calibration | None = None

    @property
    def config(self) -> Config:
        return self.network.config

    @property
    def writers(self) -> list[str]:
        return self.gallery.writers if self.gallery else list(self.classes)

    @cached_property
    def voter(self) -> Voter:
        return Voter(self.network, self.preparation, self.writers)

    def parts(self) -> tuple[Describer, Gallery]:
        if self.describer is None or self.gallery is None:
            raise WidtuneError(
                f"This needs a model whose decision is gallery; this one's is {self.config.decision}, "
                "a classifier of a fixed list of writers."
            )
        return self.describer, self.gallery

    def with_gallery(self, gallery: Gallery) -> "Identifier":
        return replace(self, gallery=gallery, calibration=calibrate(gallery))

    def caveat(self, stranger_rate: float | None = None) -> str | None:
        """What a reader must know if the rate of naming a stranger is not held."""
        rate = stranger_rate or self.config.stranger_rate
        if self.gallery is None:
            return "This model is a classifier: it is not calibrated, and names a known writer for any hand."
        if self.calibration is None:
            return "This model has too few writers to calibrate: it names its likeliest writer for any hand."
        if not self.calibration.holds(rate):
            return (
                f"This model has too few writers to calibrate in full: with {self.calibration.writers}, it cannot "
                f"show that it names at most {rate:.0%} of strangers."
            )
        return None

    def overlapping(self, query: Entry) -> Hidden:
        """The gallery entries that share pixels with a query. Parts of a sheet that we divided ourselves do not."""
        whole_sheet = query.digest not in self._digests
        return lambda entry: entry.digest == query.digest or (whole_sheet and entry.sheet == query.sheet)

    def judge(
        self, images: Sequence[np.ndarray], hidden: Hidden | None = None, stranger_rate: float | None = None
    ) -> Verdict:
        """Judge one grey page, or a writer's separate characters, without the `hidden` gallery entries."""
        scan = None if self.preparation.cell else self.preparation.clean(images[0])
        page = (
            self.preparation.resize(scan, self.preparation.usual_zoom(scan)) if scan else self.preparation.apply(images)
        )
        if not (scan.size if scan else page.ink):
            raise WidtuneError(BLANK)
        if self.gallery is None:
            return Verdict(self.voter.scores(page), page)
        verdict = self._look(page, hidden)
        if self.calibration is None:
            return verdict
        if scan and self.preparation.follow_size:
            verdict = self._look_again(images[0], scan, verdict, hidden)
        threshold = self._threshold if stranger_rate is None else self.calibration.threshold(stranger_rate)
        if verdict.page.ink < self.calibration.least_ink and threshold > -np.inf:
            return replace(verdict, reason=TOO_LITTLE)
        return verdict if verdict.units >= threshold else replace(verdict, reason=STRANGER)

    def probabilities(self, verdict: Verdict) -> np.ndarray:
        if self.calibration:
            return self.calibration.probabilities(verdict.scores, max(verdict.page.ink, 0.1))
        # A classifier's scores are its own probabilities. A gallery this small has only a ranking to give.
        return verdict.scores if self.gallery is None else (shares := (1 + verdict.scores) ** 4) / shares.sum()

    def answer(self, verdict: Verdict, top: int, stranger_rate: float | None = None) -> dict[str, Any]:
        writers, probabilities = self.writers, self.probabilities(verdict)
        order = np.argsort(-verdict.scores, kind="stable")[:top]
        return {
            "writer": None if verdict.reason else writers[order[0]],
            "reason": verdict.reason,
            "candidates": [{"writer": writers[at], "probability": round(float(probabilities[at]), 4)} for at in order],
            "calibrated": self.caveat(stranger_rate) is None,
            **({"synthetic": True} if self.card.synthetic else {}),
        }

    @cached_property
    def _digests(self) -> frozenset[str]:
        return frozenset(self.card.digests)

    @cached_property
    def _threshold(self) -> float:
        return self.calibration.threshold(self.config.stranger_rate) if self.calibration else -np.inf

    def _look(self, page: Page, hidden: Hidden | None) -> Verdict:
        describer, gallery = self.parts()
        descriptor = describer.describe(page)
        scores = gallery.scores_without(descriptor, hidden) if hidden else gallery.scores(descriptor)
        units = self.calibration.units(scores, max(page.ink, 0.1)) if self.calibration else 0.0
        return Verdict(scores, page, descriptor, units)

    def _look_again(self, grey: np.ndarray, scan: Scan, first: Verdict, hidden: Hidden | None) -> Verdict:
        """A scan may have another resolution than the gallery's, or lie askew, and no tag can be trusted to say.

        Unless the first look named a writer whose size is the page's, a few lines are tried at other sizes, and
        then the page at the size of the likeliest writer. That is another chance for a stranger, so it is kept
        only if it is far more alike than strangers are, and would name a writer by a clear margin.
        """
        assert self.calibration
        gallery, preparation, size = self.parts()[1], self.preparation, first.page.size
        letters = max(first.page.ink * (preparation.letter / size) ** 2, 1)
        scarcity = 1 + AMPLE_INK / letters

        def misfit(verdict: Verdict) -> float:
            return float(np.log(gallery.size_of(gallery.writers[verdict.scores.argmax()]) / verdict.page.size))

        def merit(verdict: Verdict) -> float:
            """Less for a size that is not the writer's, and for one that few hands have."""
            stray = max(0, abs(misfit(verdict)) - SIZE_TOLERANCE * np.sqrt(scarcity))
            return verdict.units - 10 * stray - 5 * np.log(verdict.page.size / preparation.letter) ** 2

        def common(verdict: Verdict) -> bool:
            return bool(abs(misfit(verdict) + np.log(verdict.page.size / preparation.letter)) <= COMMON_SIZES)

        def look(part: Scan, size: float) -> Verdict:
            return self._look(preparation.resize(part, size / scan.size, angle), hidden)

        plausible = letters < AMPLE_INK and abs(np.log(size / preparation.letter)) < 0.6
        if merit(first) >= self._threshold or plausible:
            return first
        angle = skew_angle(first.page.mask) if letters > AMPLE_INK else 0.0
        angle = angle if abs(angle) >= 2 else 0.0
        if scan.size < 0.75 * preparation.size:
            scan = Scan.clean(grey, preparation.binarize, 2 * preparation.enlarge)
        lines = scan.top(2 * AMPLE_INK / letters)
        if not (looks := [one for step in SIZE_STEPS if common(one := look(lines, preparation.letter * step))]):
            return first
        best = max(looks, key=merit)
        fitted = best.page.size * np.exp(np.clip(misfit(best), -0.15, 0.15))
        if not angle and abs(np.log(fitted / size)) < 0.1:
            return first
        second = look(scan, fitted)
        alike = second.scores.max() > (0.6 + scarcity) * self.calibration.usual_best(second.page.ink)
        margin = scarcity - 0.5
        if alike and common(second) and merit(second) > merit(first) and merit(second) - margin >= self._threshold:
            return replace(second, units=second.units - margin, descriptor=first.descriptor)
        return first
