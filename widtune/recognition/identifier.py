"""A whole model: the stages in a row, and the one place where a writer is named."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NotRequired, TypedDict

import numpy as np

from widtune.config import Config, suggestion
from widtune.data_prep.cleanup import BLANK
from widtune.data_prep.errors import WidtuneError
from widtune.recognition.calibrator import Assessment, Calibrator, Comparison, cohort_score
from widtune.recognition.embedder import Embedder
from widtune.recognition.features import Features
from widtune.recognition.finder import TextFinder
from widtune.recognition.gallery import Entry, Gallery, Quality, Scores
from widtune.recognition.metadata import Card
from widtune.recognition.nets import Nets
from widtune.recognition.pages import Page, Preparation
from widtune.recognition.query import Look, Query, nearest_steps, stacked
from widtune.recognition.threads import in_threads
from widtune.recognition.voting import Voter

TOO_LITTLE = "there is too little writing to tell"
UNFAMILIAR = "the page is unlike any handwriting that the model was calibrated on"
STRANGER = "the hand is probably none of the known writers'"
UNSURE = "the evidence for the likeliest writer is too weak"


class Candidate(TypedDict):
    writer: str
    probability: float


class Answer(TypedDict):
    writer: str | None
    reason: str | None
    candidates: list[Candidate]
    threshold: float
    calibrated: bool
    synthetic: NotRequired[bool]


@dataclass(frozen=True)
class Verdict:
    """What a model makes of one query. The arrays have a place for each of its writers."""

    scores: np.ndarray
    """As the page was scanned. Minus infinity for a writer who was hidden."""
    probabilities: np.ndarray
    threshold: float = 0.0
    reason: str | None = None
    """Why no writer is named."""
    calibrated: bool = False
    resized: bool = False
    """The likeliest writer matched better with both sides at one size."""

    @cached_property
    def order(self) -> np.ndarray:
        """The writers, the likeliest first."""
        return np.lexsort((-self.scores, -self.probabilities))

    def rank(self, column: int, among: np.ndarray) -> int:
        """From 1. A tie, or a NaN, counts against the model."""
        level = (self.probabilities == self.probabilities[column]) & (self.scores < self.scores[column])
        return int((among & ~(level | (self.probabilities < self.probabilities[column]))).sum())


@dataclass(frozen=True)
class Identifier:
    config: Config
    preparation: Preparation
    card: Card
    nets: Nets
    classes: Sequence[str] = ()
    """The writers of a classifier, as in the papers. A gallery model has the parts below instead."""
    embedder: Embedder | None = None
    gallery: Gallery | None = None
    calibrator: Calibrator | None = None
    cohort: Gallery | None = None
    finder: TextFinder | None = None
    """None in a model that was trained on whole pages, which reads all their ink."""

    @property
    def writers(self) -> list[str]:
        return self.gallery.writers if self.gallery else list(self.classes)

    @cached_property
    def voter(self) -> Voter:
        return Voter(self.nets["classifier"], self.config, self.preparation)

    def parts(self) -> tuple[Embedder, Gallery]:
        if self.embedder is None or self.gallery is None:
            raise WidtuneError(
                f"This needs a model whose decision is gallery; this one's is {self.config.decision}, "
                "a classifier of a fixed list of writers."
            )
        return self.embedder, self.gallery

    def look(self, page: Page, features: Sequence[Features] = ()) -> Look:
        embedding = self.parts()[0](page, features)
        assert self.cohort
        cohort = float(cohort_score(self.cohort.similarity(embedding.vector[None]))[0])
        return Look(embedding.vector, Quality(embedding.ink, embedding.size, embedding.consistency, cohort))

    def query(self, images: Sequence[np.ndarray]) -> Query:
        if (query := Query(images, self.preparation, self.look)).blank:
            raise WidtuneError(BLANK)
        return query

    def enrolled(self, pages: Iterable[tuple[Entry, Sequence[np.ndarray]]]) -> Identifier:
        def embed(labelled: tuple[Entry, Sequence[np.ndarray]]) -> Gallery:
            return known_as(labelled[0], Query(labelled[1], self.preparation, self.look))

        return replace(self, gallery=Gallery.joined([self.parts()[1], *in_threads(embed, pages)]))

    def reading(self, zones: Sequence[str]) -> Identifier:
        """These types of zone, of the pages that have a layout."""
        if zones and not self.finder:
            raise WidtuneError("This model was trained on whole pages, and reads no layout. Use base, or retrain it.")
        return replace(self, finder=replace(self.finder, zones=tuple(zones))) if zones and self.finder else self

    def among(self, writers: Collection[str]) -> Identifier:
        """Knowing these writers alone. The calibrator allows for the size of the gallery."""
        if not writers:
            return self
        gallery, wanted = self.parts()[1], set(writers)
        if absent := sorted(wanted - set(gallery.members)):
            raise WidtuneError(f"The model has no writer {absent[0]!r}. {suggestion(absent[0], gallery.writers)[:200]}")
        return replace(self, gallery=gallery.only(lambda entry: entry.writer in wanted))

    def emptied(self, sizes: Sequence[float]) -> Identifier:
        """With nobody known, and at the scale of a new collection whose writers have these sizes."""
        empty = Gallery.empty(self.parts()[0].length)
        return replace(self, gallery=empty, preparation=self.preparation.for_collection(self.config, sizes))

    def caveat(self, stranger_rate: float | None = None) -> str | None:
        """What a reader must know if the rate of naming a stranger has not been shown."""
        rate = stranger_rate or self.config.stranger_rate
        if self.calibrator is None:
            return "This model is a classifier: it is not calibrated, and names a known writer for any hand."
        if not self.calibrator.shows(rate, max(1, len(self.writers))):
            return (
                f"This model was calibrated on too few writers ({self.calibrator.strangers}) to show that a gallery "
                f"of {len(self.writers)} names at most {100 * rate:g}% of strangers."
            )
        return None

    def overlapping(self, query: Entry) -> list[int]:
        """The gallery's rows that share pixels with a query. Parts of a sheet that we divided ourselves do not."""
        keys = {query.digest} if query.digest in self._digests else {query.digest, f"sheet {query.sheet}"}
        return sorted({row for key in keys for row in self._rows.get(key, ())})

    def assess(self, query: Query, hidden: Collection[int] = ()) -> tuple[np.ndarray, Scores, Assessment]:
        """The columns of the writers who are left without the `hidden` rows, and the query against those."""
        gallery = self.parts()[1]
        assert self.calibrator
        columns, scores = gallery.without(query.first.vector[None], hidden)

        def at_their_sizes() -> Comparison:
            steps = nearest_steps(gallery.second.writer_quality[columns, 1], query.page.letter)
            needed, places = np.unique(steps, return_inverse=True)
            vectors, quality = stacked([query.resized(step) for step in needed.tolist()])
            again = gallery.second.without(vectors, hidden)[1]
            similarity = again.similarity[places, np.arange(len(places))]
            return Comparison(again._replace(similarity=similarity[None]), quality[places][None])

        first = Comparison(scores, np.array([[query.first.quality]]))
        return columns, scores, self.calibrator.assess(first, at_their_sizes if self.preparation.follow_size else None)

    def judge(self, query: Query, stranger_rate: float | None = None, hidden: Collection[int] = ()) -> Verdict:
        if self.calibrator is None:
            return Verdict(votes := self.voter.scores(query.page), votes)
        rate, ink = stranger_rate or self.config.stranger_rate, query.page.ink
        # Only thresholds that were measured along the whole path allow for the glance.
        if self.calibrator.strangers and (glance := query.glance):
            columns, scores, assessment = self.assess_look(glance, hidden)
            verdict = self._decide(columns, scores, assessment, rate, ink)
            if not verdict.reason and self.calibrator.settles(assessment).item():
                return verdict
        return self._decide(*self.assess(query, hidden), rate, ink)

    def judge_row(self, row: Gallery) -> Verdict:
        """From what a gallery would keep of a page."""
        assert self.calibrator
        views = zip(self.parts()[1].views, row.views, strict=False)
        first, *second = (Comparison(known.scores(own.vectors()), own.quality[None]) for known, own in views)
        assessment = self.calibrator.assess(first, second.pop if second else None)
        columns, rate = np.arange(len(self.writers)), self.config.stranger_rate
        return self._decide(columns, first.scores, assessment, rate, row.quality[0, 0])

    def assess_look(self, look: Look, hidden: Collection[int] = ()) -> tuple[np.ndarray, Scores, Assessment]:
        assert self.calibrator
        columns, scores = self.parts()[1].without(look.vector[None], hidden)
        return columns, scores, self.calibrator.assess(Comparison(scores, np.array([[look.quality]])))

    def _decide(self, columns: np.ndarray, among: Scores, assessment: Assessment, rate: float, ink: float) -> Verdict:
        assert self.calibrator
        scores, probabilities = np.full(len(self.writers), -np.inf), np.zeros(len(self.writers))
        scores[columns], probabilities[columns] = among.similarity[0], assessment.probabilities[0]
        threshold = self.calibrator.threshold(rate, ink, assessment)
        # No threshold was measured on such samples, so none can hold the rate.
        least = min(ink, among.quality[assessment.probabilities[0].argmax(), 0])
        unseen = TOO_LITTLE if least < self.calibrator.scale.ink[0] else None if assessment.familiar[0] else UNFAMILIAR
        doubt = None if probabilities.max() >= threshold else STRANGER if probabilities.sum() < 0.5 else UNSURE
        calibrated = not unseen and self.calibrator.shows(rate, len(columns))
        reason = None if rate >= 1 else unseen or doubt
        return Verdict(scores, probabilities, threshold, reason, calibrated, bool(assessment.resized[0]))

    def page_as_judged(self, query: Query, verdict: Verdict) -> Page:
        if not verdict.resized:
            return query.page
        size = self.parts()[1].second.writer_quality[verdict.order[0], 1]
        return query.at_size(nearest_steps(size, query.page.letter).item())

    def answer(self, verdict: Verdict, top: int) -> Answer:
        writers = self.writers
        answer = Answer(
            writer=None if verdict.reason else writers[verdict.order[0]],
            reason=verdict.reason,
            candidates=[
                Candidate(writer=writers[at], probability=_shown(verdict.probabilities[at]))
                for at in verdict.order[:top]
            ],
            threshold=_shown(verdict.threshold),
            calibrated=verdict.calibrated,
        )
        if self.card.synthetic:
            answer["synthetic"] = True
        return answer

    @cached_property
    def _digests(self) -> frozenset[str]:
        return frozenset(self.card.digests)

    @cached_property
    def _rows(self) -> dict[str, list[int]]:
        rows = defaultdict(list)
        for row, entry in enumerate(self.gallery.entries if self.gallery else ()):
            rows[entry.digest].append(row)
            rows[f"sheet {entry.sheet}"].append(row)
        return rows


def gallery_of(entry: Entry, look: Look) -> Gallery:
    return Gallery.of([entry], look.vector[None], [look.quality])


def known_as(entry: Entry, query: Query) -> Gallery:
    """With all that a gallery keeps of a page."""
    first, second = gallery_of(entry, query.first), query.normalised
    return first.with_normalised(gallery_of(entry, second)) if second else first


def _shown(probability: float) -> float:
    return float(f"{probability:.4g}")
