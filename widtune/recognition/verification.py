"""Whether one hand wrote two samples: each is asked about with the other as the only known writer.

`verify` and the figures of `evaluate` both come through `log_ratio`.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NotRequired, TypedDict

import numpy as np

from widtune.recognition.gallery import Entry
from widtune.recognition.identifier import TOO_LITTLE, Identifier, gallery_of
from widtune.recognition.pages import Preparation
from widtune.recognition.query import Query

STRENGTHS = ((2, "no real"), (10, "weak"), (100, "moderate"), (math.inf, "moderately strong"))
_ANYONE = Entry("", "", "", "", "enrolled")


class Verification(TypedDict):
    likeness: float
    likelihood_ratio: float | None
    bounds: NotRequired[list[float]]
    bounded: NotRequired[bool]
    sentence: str


class Specimen:
    """One page, which plays the known writer and the query in turn."""

    def __init__(self, identifier: Identifier, images: Sequence[np.ndarray]) -> None:
        self._images, self.query = images, identifier.query(images)
        self._queries = {identifier.preparation: self.query}
        alone = identifier.emptied([self.query.scanned_size])
        self.as_known = replace(alone, gallery=gallery_of(_ANYONE, self.as_query(alone).first))

    def as_query(self, identifier: Identifier) -> Query:
        preparation: Preparation = identifier.preparation
        if preparation not in self._queries:
            self._queries[preparation] = self.query.for_scale(preparation)
        return self._queries[preparation]


def log_ratio(first: Specimen, second: Specimen) -> float:
    """The natural log of the likelihood ratio of one hand against two, before it is bounded."""
    pairs = ((first.as_known, second), (second.as_known, first))
    odds = [known.assess(asked.as_query(known))[2].odds.item() for known, asked in pairs]
    return float(np.log(odds).mean())


def verify(identifier: Identifier, first: np.ndarray, second: np.ndarray) -> Verification:
    """How much likelier two grey pages' similarity is if one hand wrote both than if two hands did."""
    identifier.parts()
    assert identifier.calibrator
    one, other = Specimen(identifier, [first]), Specimen(identifier, [second])
    looks = one.as_query(one.as_known).first, other.as_query(one.as_known).first
    similarity, most = round(float(looks[0].vector @ looks[1].vector), 4), identifier.calibrator.most_odds
    if min(side.as_query(side.as_known).page.ink for side in (one, other)) < identifier.calibrator.scale.ink[0]:
        return Verification(likeness=similarity, likelihood_ratio=None, sentence=f"No likelihood ratio: {TOO_LITTLE}.")
    evidence = log_ratio(one, other)
    bounded, times = abs(evidence) >= most, math.exp(min(abs(evidence), most))
    favoured, rival = (
        ("one person wrote both", "two people did") if evidence > 0 else ("two people wrote them", "one person did")
    )
    strength = next(words for limit, words in STRENGTHS if times < limit)
    sentence = (
        f"The similarity of these samples is {'at least' if bounded else 'about'} {float(f'{times:.2g}'):g} "
        f"times likelier if {favoured} than if {rival}: {strength} support."
    )
    return Verification(
        likeness=similarity,
        likelihood_ratio=times if evidence > 0 else 1 / times,
        bounds=[math.exp(-most), math.exp(most)],
        bounded=bounded,
        sentence=sentence + " The model's calibration data supports no larger figure." * bounded,
    )
