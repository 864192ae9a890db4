"""A whole model: from the pixels of a scan to ranked writers, and a name only where the evidence holds one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from widtune.config import Config
from widtune.data_prep.cleanup import BLANK
from widtune.data_prep.errors import WidtuneError
from widtune.models import Network
from widtune.recognition.calibration import Calibration, calibrate
from widtune.recognition.describer import Describer
from widtune.recognition.description import Card
from widtune.recognition.gallery import Entry, Gallery
from widtune.recognition.pages import Page, Preparation
from widtune.recognition.second_look import SecondLook
from widtune.recognition.verdict import STRANGER, TOO_LITTLE, Verdict
from widtune.recognition.voting import Voter

Hidden = Callable[[Entry], bool]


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

    def with_gallery(self, gallery: Gallery) -> Identifier:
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
            look = partial(self._look, hidden=hidden)
            again = SecondLook(self.preparation, self.gallery, self.calibration, self._threshold, look)
            verdict = again(images[0], scan, verdict)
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
