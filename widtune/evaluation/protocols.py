"""Asking a model about labelled pages, through the same function that answers users."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from widtune.data_prep.errors import WidtuneError
from widtune.evaluation.corpus import Sample
from widtune.evaluation.metrics import accuracy, ranks, rate
from widtune.recognition.gallery import Entry, Gallery
from widtune.recognition.identifier import Identifier
from widtune.recognition.threads import in_threads


@dataclass(frozen=True)
class Outcome:
    entry: Entry
    rank: int | None
    """Of the true writer. None for a stranger."""
    best: str
    named: bool
    descriptor: np.ndarray | None
    reserved: bool


def ask(identifier: Identifier, samples: Iterable[Sample], among: Sequence[str] | None = None) -> list[Outcome]:
    """No page is scored against itself, and one whose writer has no other page in the gallery is left out.

    Ranks count only the writers `among`, where that is given.
    """
    writers = identifier.writers
    columns = {writer: column for column, writer in enumerate(writers)}
    counted = np.isin(writers, writers if among is None else among)

    def judge(sample: Sample) -> Outcome | None:
        try:
            verdict = identifier.judge(sample.images(), identifier.overlapping(sample.entry))
        except WidtuneError as error:
            raise WidtuneError(f"{sample.entry.source}: {error}") from error
        scores, column = np.where(counted, verdict.scores, -np.inf), columns.get(sample.entry.writer)
        if column is not None and verdict.scores[column] == -1:
            return None
        rank = None if column is None else int(ranks(scores[None], np.array([column]))[0])
        descriptor = None if verdict.descriptor is None else verdict.descriptor.astype(np.float16)
        return Outcome(
            sample.entry.measured(verdict.usual or verdict.page),
            rank,
            writers[scores.argmax()],
            not verdict.reason,
            descriptor,
            sample.reserved,
        )

    return [outcome for outcome in in_threads(judge, samples) if outcome]


def timed_ask(identifier: Identifier, samples: Sequence[Sample], among: Sequence[str]) -> tuple[list[Outcome], float]:
    """`ask`, and the CPU seconds that a query took once the model was warm."""
    ask(identifier, samples[:1])
    start = time.process_time()
    outcomes = ask(identifier, samples, among)
    return outcomes, (time.process_time() - start) / max(1, len(samples))


def closed_set(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    known = [outcome for outcome in outcomes if outcome.rank]
    return _accuracy(np.array([outcome.rank for outcome in known]), [outcome.entry for outcome in known])


def net_alone(identifier: Identifier, outcomes: Sequence[Outcome]) -> dict[str, Any] | None:
    """The accuracy of the trained net's blocks without the fixed ones."""
    if identifier.describer is None:
        return closed_set(outcomes)
    describer, gallery = identifier.parts()
    parts = [
        part
        for part, encoder in zip(describer.columns, describer.encoders, strict=True)
        if encoder.block.branch == "net"
    ]
    known = [outcome for outcome in outcomes if outcome.rank and outcome.descriptor is not None]
    if not parts or not known:
        return None
    columns = np.r_[tuple(parts)]
    own = Gallery(gallery.entries, gallery.descriptors[:, columns])
    scores = [
        own.scores_without(np.take(outcome.descriptor, columns), identifier.overlapping(outcome.entry))  # type: ignore[arg-type]
        for outcome in known
    ]
    truth = np.array([own.columns[outcome.entry.writer] for outcome in known])
    return _accuracy(ranks(np.stack(scores), truth), [outcome.entry for outcome in known])


def redrawn(
    identifier: Identifier, samples: Iterable[Sample], counts: Sequence[int], repeats: int
) -> list[dict[str, Any]]:
    """A classifier's accuracy for each count of test patches, drawn anew in each repeat, as the papers do."""

    def place(sample: Sample) -> tuple[Entry, np.ndarray]:
        page = identifier.preparation.apply(sample.images())
        scores = [identifier.voter.scores(page, count, repeat) for count in counts for repeat in range(repeats)]
        truth = np.full(len(scores), identifier.writers.index(sample.entry.writer))
        return sample.entry, ranks(np.stack(scores), truth).reshape(len(counts), repeats)

    entries, places = zip(*map(place, samples), strict=True)
    return [_accuracy(of_count, entries) for of_count in np.stack(places, axis=-1)]


def open_set(identifier: Identifier, outcomes: Sequence[Outcome]) -> dict[str, Any] | None:
    """How often a known writer gets the right name, and a stranger any name.

    Where the data has no strangers, each known writer plays one, hidden from the gallery. That flatters a little.
    """
    gallery, calibration = identifier.gallery, identifier.calibration
    if gallery is None or calibration is None:
        return None
    known = [outcome for outcome in outcomes if outcome.rank]
    strangers = [outcome for outcome in outcomes if not outcome.rank]
    named = [outcome.named for outcome in strangers]
    if not strangers:
        threshold = calibration.threshold(identifier.config.stranger_rate)
        for outcome in known:
            scores = gallery.scores(np.asarray(outcome.descriptor))
            scores[gallery.columns[outcome.entry.writer]] = -1
            named.append(calibration.units(scores, outcome.entry.ink) >= threshold)
    other_sheet = [outcome for outcome in known if not outcome.entry.same_sheet]
    return {
        "named_rightly": _share([outcome.named and outcome.rank == 1 for outcome in known], known),
        "named_rightly_other_sheet": _share(
            [outcome.named and outcome.rank == 1 for outcome in other_sheet], other_sheet
        ),
        "named_wrongly": _share([outcome.named and outcome.rank != 1 for outcome in known], known),
        "strangers_named": _share(named, strangers or known),
        "strangers_simulated": not strangers,
    }


def _accuracy(places: np.ndarray, entries: Sequence[Entry]) -> dict[str, Any]:
    return accuracy(places, [entry.writer for entry in entries], [entry.same_sheet for entry in entries])


def _share(hits: Sequence[bool], outcomes: Sequence[Outcome]) -> dict[str, Any] | None:
    if not outcomes:
        return None
    share, bounds = rate(np.array(hits), [outcome.entry.writer for outcome in outcomes])
    return {"rate": share, "interval": bounds, "queries": len(outcomes)}
