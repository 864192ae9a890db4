"""Whether one hand wrote two samples: each is asked about with the other as the only known writer.

`verify`, the case report and the figures of `evaluate` all come through `Identifier.assess`.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NotRequired, TypedDict

import numpy as np

from widtune.data_prep.records import decode_page
from widtune.recognition.copies import Imprint
from widtune.recognition.gallery import ANYONE
from widtune.recognition.identifier import TOO_LITTLE, Identifier, gallery_of, known_as
from widtune.recognition.pages import Preparation
from widtune.recognition.query import Look, Query
from widtune.recognition.threads import in_threads

STRENGTHS = ((2, "no real"), (10, "weak"), (100, "moderate"), (math.inf, "moderately strong"))
COPY = "these are the same writing, or one is a copy of the other, which says nothing of who wrote it"


class Verification(TypedDict):
    likeness: float
    likelihood_ratio: float | None
    bounds: NotRequired[list[float]]
    bounded: NotRequired[bool]
    copy: NotRequired[bool]
    sentence: str


class Suspect(Verification):
    writer: str
    pages: int


class Case(TypedDict):
    suspects: list[Suspect]
    """The likeliest first."""
    none_of_these: float | None
    """Its probability, from even odds that the writer is a suspect, and with all suspects equally likely."""


class Specimen:
    """One page, which plays the known writer and the query in turn."""

    def __init__(self, identifier: Identifier, query: Query) -> None:
        self.query = query
        self._queries = {identifier.preparation: self.query}
        alone = identifier.emptied([self.query.scanned_size])
        self.as_known = replace(alone, gallery=known_as(ANYONE, self.as_query(alone)))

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


def log_ratio_as_scanned(identifier: Identifier, first: Look, second: Look) -> float:
    """The same for two parts of one scan, which need no second look."""
    pairs = ((first, second), (second, first))
    assessed = (replace(identifier, gallery=gallery_of(ANYONE, known)).assess_look(asked) for known, asked in pairs)
    return float(np.log([assessment.odds.item() for *_, assessment in assessed]).mean())


def verify(identifier: Identifier, first: Query, second: Query) -> Verification:
    """How much likelier two pages' similarity is if one hand wrote both than if two hands did."""
    one, other = in_threads(partial(Specimen, identifier), (first, second))
    similarity = float(one.as_query(one.as_known).first.vector @ other.as_query(one.as_known).first.vector)
    ink = min(side.as_query(side.as_known).page.ink for side in (one, other))
    copy = Imprint(first.grey).shares_writing(Imprint(second.grey))
    return _weighed(identifier, similarity, log_ratio(one, other), ink, copy=copy)


def weigh_case(identifier: Identifier, query: Query, pages: Sequence[tuple[str, bytes]]) -> Case:
    """Each known writer, from all their pages together, against people at large.

    `pages`, each a writer and a PNG, are searched for copies.
    """
    gallery, imprint, suspects = identifier.parts()[1], Imprint(query.grey), []
    shared = in_threads(lambda page: imprint.shares_writing(Imprint(decode_page(page[1]))), pages)
    copied = {writer for (writer, _), same in zip(pages, shared, strict=True) if same}
    for writer, rows in gallery.members.items():
        _, scores, assessment = replace(identifier, gallery=gallery.take(rows)).assess(query)
        ink, evidence = min(query.page.ink, scores.quality[0, 0]), math.log(assessment.odds.item())
        weighed = _weighed(identifier, scores.similarity.item(), evidence, ink, copy=writer in copied)
        suspects.append(Suspect(writer=writer, pages=len(rows), **weighed))
    ratios = [ratio for suspect in suspects if (ratio := suspect["likelihood_ratio"]) is not None]
    suspects.sort(key=lambda one: (not one.get("copy"), -(one["likelihood_ratio"] or 0), -one["likeness"]))
    return Case(
        suspects=suspects, none_of_these=1 / (1 + sum(ratios) / len(ratios)) if len(ratios) == len(suspects) else None
    )


def _weighed(identifier: Identifier, similarity: float, evidence: float, ink: float, *, copy: bool) -> Verification:
    assert identifier.calibrator
    similarity, most = round(similarity, 4), identifier.calibrator.most_odds
    if copy:
        return Verification(
            likeness=similarity, likelihood_ratio=None, copy=True, sentence=f"No likelihood ratio: {COPY}."
        )
    if ink < identifier.calibrator.scale.ink[0]:
        return Verification(likeness=similarity, likelihood_ratio=None, sentence=f"No likelihood ratio: {TOO_LITTLE}.")
    bounded, times = abs(evidence) >= most, math.exp(min(abs(evidence), most))
    favoured, rival = (
        ("one person wrote both", "two people did") if evidence > 0 else ("two people wrote them", "one person did")
    )
    strength = next(words for limit, words in STRENGTHS if times < limit)
    amount = f"at least {times:.0f}" if bounded else f"about {float(f'{times:.2g}'):g}"
    sentence = (
        f"The similarity of these samples is {amount} times likelier if {favoured} than if {rival}: {strength} support."
    )
    return Verification(
        likeness=similarity,
        likelihood_ratio=times if evidence > 0 else 1 / times,
        bounds=[math.exp(-most), math.exp(most)],
        bounded=bounded,
        sentence=sentence + " The model's calibration data supports no larger figure." * bounded,
    )
