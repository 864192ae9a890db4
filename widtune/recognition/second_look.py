"""A scan may have another resolution than the gallery's, or lie askew, and no tag can be trusted to say."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from widtune.data_prep.cleanup import skew_angle
from widtune.recognition.calibration import Calibration
from widtune.recognition.gallery import Gallery
from widtune.recognition.pages import Page, Preparation, Scan
from widtune.recognition.verdict import Verdict

SIZE_TOLERANCE = 0.2
"""In log units: how far one hand's measured size strays between pages at one resolution."""
COMMON_SIZES = 0.42
"""In log units about the median: nine hands in ten. Any hand, brought to a rarer size, resembles whoever has it."""
SIZE_STEPS = np.exp(np.linspace(-COMMON_SIZES, COMMON_SIZES, 5))
"""A match survives half a step."""
AMPLE_INK = 40
"""With less writing than this, sizes are rough and a chance likeness at some other size comes easily."""


@dataclass(frozen=True)
class SecondLook:
    preparation: Preparation
    gallery: Gallery
    calibration: Calibration
    threshold: float
    look: Callable[[Page], Verdict]

    def __call__(self, grey: np.ndarray, scan: Scan, first: Verdict) -> Verdict:
        """Unless `first` named a writer whose size is the page's, a few lines are tried at other sizes, and then
        the page at the size of the likeliest writer.

        That is another chance for a stranger, so it is kept only if it is far more alike than strangers are, and
        would name a writer by a clear margin: a wider one, if it is less alike than a writer's own pages are.
        """
        preparation, size = self.preparation, first.page.size
        letters = max(first.page.ink * (preparation.letter / size) ** 2, 1)
        scarcity = 1 + AMPLE_INK / letters
        plausible = letters < AMPLE_INK and abs(np.log(size / preparation.letter)) < 0.6
        if self._merit(first, scarcity) >= self.threshold or plausible:
            return first
        angle = skew_angle(first.page.mask) if letters > AMPLE_INK else 0.0
        angle = angle if abs(angle) >= 2 else 0.0
        if scan.size < 0.75 * preparation.size:
            scan = Scan.clean(grey, preparation.binarize, 2 * preparation.enlarge)
        lines = scan.top(2 * AMPLE_INK / letters)
        looks = [self._at(lines, preparation.letter * step, angle) for step in SIZE_STEPS]
        if not (looks := list(filter(self._common, looks))):
            return first
        best = max(looks, key=lambda verdict: self._merit(verdict, scarcity))
        fitted = best.page.size * np.exp(np.clip(self._misfit(best), -0.15, 0.15))
        if not angle and abs(np.log(fitted / size)) < 0.1:
            return first
        second = self._at(scan, fitted, angle)
        alike = second.scores.max() > (0.6 + scarcity) * self.calibration.usual_best(second.page.ink)
        faint = second.scores.max() < 0.9 * self.calibration.usual_match(second.page.ink)
        merit, margin = self._merit(second, scarcity), scarcity + (1.5 if faint else -0.5)
        if alike and self._common(second) and merit > self._merit(first, scarcity) and merit - margin >= self.threshold:
            return replace(second, units=second.units - margin, descriptor=first.descriptor, usual=first.page)
        return first

    def _at(self, scan: Scan, size: float, angle: float) -> Verdict:
        return self.look(self.preparation.resize(scan, size / scan.size, angle))

    def _writers_size(self, verdict: Verdict) -> float:
        return self.gallery.size_of(self.gallery.writers[verdict.scores.argmax()])

    def _misfit(self, verdict: Verdict) -> float:
        return float(np.log(self._writers_size(verdict) / verdict.page.size))

    def _common(self, verdict: Verdict) -> bool:
        return bool(abs(np.log(self._writers_size(verdict) / self.preparation.letter)) <= COMMON_SIZES)

    def _merit(self, verdict: Verdict, scarcity: float) -> float:
        """Less for a size that is not the writer's, and for one that few hands have."""
        stray = max(0, abs(self._misfit(verdict)) - SIZE_TOLERANCE * np.sqrt(scarcity))
        return verdict.units - 10 * stray - 5 * np.log(verdict.page.size / self.preparation.letter) ** 2
