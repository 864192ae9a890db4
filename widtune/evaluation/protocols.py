"""Asking a model about labelled pages, through the same function that answers users."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from widtune.data_prep.errors import WidtuneError
from widtune.evaluation.corpus import Sample
from widtune.evaluation.metrics import accuracy, ranks, rate
from widtune.recognition.gallery import Entry, Gallery
from widtune.recognition.identifier import Identifier
from widtune.recognition.query import Look
from widtune.recognition.threads import in_threads


@dataclass(frozen=True)
class Outcome:
    entry: Entry
    rank: int | None
    """Of the true writer. None for a stranger."""
    best: str
    named: bool
    look: Look | None
    named_as_stranger: bool | None = None
    """Whether anyone is named once its writer is hidden from the gallery."""


def ask(
    identifier: Identifier, samples: Iterable[Sample], among: Sequence[str] | None = None, *, as_strangers: bool = True
) -> list[Outcome]:
    """No page is scored against itself, and one whose writer has no other page in the gallery is left out.

    Ranks count only the writers `among`, where that is given.
    """
    writers, gallery = identifier.writers, identifier.gallery
    columns = {writer: column for column, writer in enumerate(writers)}
    counted = np.isin(writers, writers if among is None else among)

    def judge(sample: Sample) -> Outcome | None:
        try:
            query = identifier.query(sample.images())
        except WidtuneError as error:
            raise WidtuneError(f"{sample.entry.source}: {error}") from error
        hidden, column = set(identifier.overlapping(sample.entry)), columns.get(sample.entry.writer)
        own = set(gallery.members.get(sample.entry.writer, ())) if gallery else set()
        if gallery and ((own and own <= hidden) or len(hidden) == len(gallery.entries)):
            return None
        verdict = identifier.judge(query, None, hidden)
        order = verdict.order[counted[verdict.order]]
        rank = None if column is None else verdict.rank(column, counted)
        outcome = Outcome(sample.entry, rank, writers[order[0]], not verdict.reason, query.first if gallery else None)
        if as_strangers and gallery and own and len(own | hidden) < len(gallery.entries):
            return replace(outcome, named_as_stranger=not identifier.judge(query, None, own | hidden).reason)
        return outcome

    return [outcome for outcome in in_threads(judge, samples) if outcome]


def timed_ask(identifier: Identifier, samples: Sequence[Sample], among: Sequence[str]) -> tuple[list[Outcome], float]:
    """`ask`, and the CPU seconds that a query took once the model was warm."""
    ask(identifier, samples[:1], as_strangers=False)
    start = time.process_time()
    outcomes = ask(identifier, samples, among, as_strangers=False)
    return outcomes, (time.process_time() - start) / max(1, len(samples))


def closed_set(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    known = [outcome for outcome in outcomes if outcome.rank]
    return _accuracy(np.array([outcome.rank for outcome in known]), [outcome.entry for outcome in known])


def net_alone(identifier: Identifier, outcomes: Sequence[Outcome]) -> dict[str, Any] | None:
    """The accuracy of the trained net's blocks without the fixed ones."""
    if identifier.embedder is None:
        return closed_set(outcomes)
    embedder, gallery = identifier.parts()
    parts = [part for part, block in zip(embedder.columns, embedder.blocks, strict=True) if block.branch == "net"]
    known = [(outcome.entry, outcome.look.vector) for outcome in outcomes if outcome.rank and outcome.look]
    if not parts or not known:
        return None
    columns = np.r_[tuple(parts)]
    own, places = Gallery(gallery.entries, gallery.codes[:, columns], gallery.quality), []
    for entry, vector in known:
        present, scores = own.without(vector[None, columns], identifier.overlapping(entry))
        places.append(ranks(scores.similarity, np.flatnonzero(present == own.columns[entry.writer])).item())
    return _accuracy(np.array(places), [entry for entry, _ in known])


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


def open_set(outcomes: Sequence[Outcome]) -> dict[str, Any] | None:
    """How often a known writer gets the right name, and a stranger any name.

    Where the data has no strangers, each known writer plays one, hidden from the gallery. That flatters a little.
    """
    if not any(outcome.look for outcome in outcomes):
        return None
    known = [outcome for outcome in outcomes if outcome.rank]
    strangers = [outcome for outcome in outcomes if not outcome.rank]
    playing = strangers or [outcome for outcome in known if outcome.named_as_stranger is not None]
    named = [outcome.named if strangers else bool(outcome.named_as_stranger) for outcome in playing]
    other_sheet = [outcome for outcome in known if not outcome.entry.same_sheet]
    return {
        "named_rightly": _share([outcome.named and outcome.rank == 1 for outcome in known], known),
        "named_rightly_other_sheet": _share(
            [outcome.named and outcome.rank == 1 for outcome in other_sheet], other_sheet
        ),
        "named_wrongly": _share([outcome.named and outcome.rank != 1 for outcome in known], known),
        "strangers_named": _share(named, playing),
        "strangers_simulated": not strangers,
    }


def _accuracy(places: np.ndarray, entries: Sequence[Entry]) -> dict[str, Any]:
    return accuracy(places, [entry.writer for entry in entries], [entry.same_sheet for entry in entries])


def _share(hits: Sequence[bool], outcomes: Sequence[Outcome]) -> dict[str, Any] | None:
    if not outcomes:
        return None
    share, bounds = rate(np.array(hits), [outcome.entry.writer for outcome in outcomes])
    return {"rate": share, "interval": bounds, "queries": len(outcomes)}
