"""Whether one hand wrote two samples. `verify` and the figures of `evaluate` compare pairs alike."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from widtune.recognition.calibration import Side, weighed
from widtune.recognition.enrolment import describe_all
from widtune.recognition.gallery import Entry, Gallery
from widtune.recognition.identifier import Identifier
from widtune.recognition.pages import Preparation, Scan
from widtune.recognition.verdict import TOO_LITTLE

OTHER_SIZE = 1.4
"""Two samples whose writing differs this much in size are also compared at one size."""
DISCOUNT = 0.7
"""That is a second chance for two hands, and takes away their difference in size. Its likeness counts this much."""
RARE_SIZE = 1.6
"""Any two hands look alike this far above or below the collection's size. They are compared only at that size."""
STRENGTHS = ((2, "no real"), (10, "weak"), (100, "moderate"), (math.inf, "moderately strong"))

Pairs = tuple[np.ndarray, np.ndarray]
"""The places of each pair's first and second page."""
Comparisons = tuple[np.ndarray, Side, Side]


class _OneSize(Preparation):
    def usual_zoom(self, scan: Scan) -> float:
        return self.letter / scan.size


def compare_pairs(
    identifier: Identifier, pages: Gallery, images: Callable[[int], Sequence[np.ndarray]], pairs: Pairs
) -> Comparisons:
    """The likeness and the two sides of each pair. `images` gives a page again, to be described at another size."""
    describer, gallery = identifier.parts()

    def compared(pages: Gallery, pairs: Pairs) -> Comparisons:
        descriptors = pages.descriptors.astype(np.float32)
        sides = Side.of(gallery.scores(descriptors), [max(entry.ink, 0.1) for entry in pages.entries])
        return (descriptors[: pairs[0].max() + 1] @ descriptors.T)[pairs], sides[pairs[0]], sides[pairs[1]]

    likeness, one, other = compared(pages, pairs)
    sizes = np.log([entry.size / identifier.preparation.letter for entry in pages.entries])[np.array(pairs)]
    rare = np.maximum(sizes.min(axis=0), -sizes.max(axis=0)) > math.log(RARE_SIZE)
    unlike = np.flatnonzero(rare | (np.ptp(sizes, axis=0) > math.log(OTHER_SIZE)))
    if not (identifier.preparation.follow_size and len(unlike)):
        return likeness, one, other
    rows, places = np.unique(np.concatenate([side[unlike] for side in pairs]), return_inverse=True)
    wanted = ((pages.entries[row], images(row)) for row in rows)
    resized = describe_all(describer, _OneSize(**vars(identifier.preparation)), wanted)
    again = compared(resized, (places[: len(unlike)], places[len(unlike) :]))
    again = (np.where(rare[unlike], 1, DISCOUNT) * again[0], *again[1:])
    better = rare[unlike] | (weighed(*again)[0] > weighed(likeness[unlike], one[unlike], other[unlike])[0])
    likeness[unlike[better]], one[unlike[better]], other[unlike[better]] = (part[better] for part in again)
    return likeness, one, other


def verify(identifier: Identifier, first: np.ndarray, second: np.ndarray) -> dict[str, Any]:
    """How much likelier two grey pages' likeness is if one hand wrote both than if two hands did."""
    calibration, images = identifier.calibration, [[first], [second]]
    unknown = Entry("", "", "", "", "probe")
    pages = describe_all(identifier.parts()[0], identifier.preparation, [(unknown, page) for page in images])
    likeness, one, other = compare_pairs(identifier, pages, images.__getitem__, (np.array([0]), np.array([1])))
    result: dict[str, Any] = {"likeness": round(likeness.item(), 4), "likelihood_ratio": None}
    if calibration is None:
        return {**result, "sentence": "No likelihood ratio: this model has too few writers to calibrate."}
    if min(entry.ink for entry in pages.entries) < calibration.least_ink:
        return {**result, "sentence": f"No likelihood ratio: {TOO_LITTLE}."}
    ratio = math.exp(calibration.log_ratio(likeness, one, other).item())
    bounded = any(math.isclose(ratio, bound) for bound in calibration.ratio_bounds)
    times = max(ratio, 1 / ratio)
    favoured, rival = (
        ("one person wrote both", "two people did") if ratio > 1 else ("two people wrote them", "one person did")
    )
    strength = next(words for limit, words in STRENGTHS if times < limit)
    sentence = (
        f"The likeness of these samples is {'at least' if bounded else 'about'} {float(f'{times:.2g}'):g} "
        f"times likelier if {favoured} than if {rival}: {strength} support."
    )
    sentence += " The model's calibration data supports no larger figure." * bounded
    sentence += (
        " It was calibrated on matches within one sheet, so it may undervalue matches between sheets."
        * calibration.same_sheet
    )
    return {
        **result,
        "likelihood_ratio": ratio,
        "bounds": list(calibration.ratio_bounds),
        "bounded": bounded,
        "sentence": sentence,
    }
