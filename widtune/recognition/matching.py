"""Two samples against each other, and which strokes of a page speak for a writer."""

import math
from typing import Any

import numpy as np

from widtune.data_prep.lines import strips
from widtune.recognition.calibration import Side, weighed
from widtune.recognition.identifier import TOO_LITTLE, Identifier
from widtune.recognition.pages import SHORT_WIDTH, Page

OTHER_RESOLUTION = 1.4
"""Two samples whose writing differs this much in size are also compared at one size."""
STRENGTHS = ((2, "no real"), (10, "weak"), (100, "moderate"), (math.inf, "moderately strong"))


def verify(identifier: Identifier, first: np.ndarray, second: np.ndarray) -> dict[str, Any]:
    """How much likelier two grey pages' likeness is if one hand wrote both than if two hands did."""
    describer, gallery = identifier.parts()
    preparation, calibration = identifier.preparation, identifier.calibration
    pages = [preparation.apply([grey]) for grey in (first, second)]
    looks = [pages]
    if preparation.follow_size and abs(math.log(pages[0].size / pages[1].size)) > math.log(OTHER_RESOLUTION):
        scans = map(preparation.clean, (first, second))
        looks.append([preparation.resize(scan, preparation.letter / scan.size) for scan in scans])

    def compared(pages: list[Page]) -> tuple[float, Side, Side]:
        descriptors = np.stack([describer.describe(page) for page in pages])
        sides = Side.of(gallery.scores(descriptors), [max(page.ink, 0.1) for page in pages])
        return float(descriptors[0] @ descriptors[1]), sides[0], sides[1]

    likeness, one, other = max(map(compared, looks), key=lambda comparison: weighed(*comparison)[0])
    result: dict[str, Any] = {"likeness": round(likeness, 4), "likelihood_ratio": None}
    if calibration is None:
        return {**result, "sentence": "No likelihood ratio: this model has too few writers to calibrate."}
    if min(page.ink for page in pages) < calibration.least_ink:
        return {**result, "sentence": f"No likelihood ratio: {TOO_LITTLE}."}
    ratio = math.exp(calibration.log_ratio(likeness, one, other))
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


def credit_map(identifier: Identifier, page: Page, writer: str) -> np.ndarray:
    """The page's score for a writer, shared out over its pixels. Pooled blocks cannot be, and are left out."""
    describer, gallery = identifier.parts()
    template, descriptor = gallery.templates[gallery.columns[writer]], describer.describe(page)
    credits = np.zeros(page.pixels.shape, np.float32)
    for encoder, features, part in zip(describer.encoders, describer.read(page), describer.columns, strict=True):
        if encoder.codebook:
            shares = encoder.codebook.credit(features.values, encoder.metric.pull_back(template[part]))
            rows, columns = features.places.astype(int).clip(0, np.subtract(credits.shape, 1)).T
            np.add.at(credits, (rows, columns), shares * (descriptor[part] @ template[part]) / shares.sum())
    return credits


def passages_of(page: Page) -> list[Page]:
    boxes = strips(page.mask, round(SHORT_WIDTH * page.letter))
    return [
        Page(page.pixels[top:bottom, left:right], page.letter, page.size, page.grey)
        for top, bottom, left, right in boxes
    ] or [page]


def most_alike(
    identifier: Identifier, ours: list[Page], theirs: list[Page], count: int
) -> list[tuple[Page, Page, float]]:
    """The most alike pairs of passages. None is in two pairs."""
    describe = identifier.parts()[0].describe
    likeness = np.stack(list(map(describe, ours))) @ np.stack(list(map(describe, theirs))).T
    pairs = []
    for _ in range(min(count, *likeness.shape)):
        row, column = np.unravel_index(likeness.argmax(), likeness.shape)
        pairs.append((ours[row], theirs[column], float(likeness[row, column])))
        likeness[row, :] = likeness[:, column] = -np.inf
    return pairs
