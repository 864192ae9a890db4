"""Measuring registered models on labelled pages."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from widtune.api.data import is_source, named_dataset, prepared
from widtune.api.session import Session, opened
from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.layouts import Sample as File
from widtune.data_prep.layouts import open_source
from widtune.evaluation import protocols
from widtune.evaluation.corpus import Corpus, Sample, read_labelled
from widtune.evaluation.pairwise import pairwise_figures
from widtune.evaluation.significance import paired_test
from widtune.recognition.identifier import Identifier
from widtune.recognition.threads import in_threads
from widtune.tracking.workspace import PathLike


@dataclass(frozen=True)
class Pages:
    name: str
    synthetic: bool
    queries: list[Sample]
    others: list[Sample]
    skipped: list[dict[str, str]]


def evaluate(
    model: PathLike | None = None, *, data: PathLike | None = None, workspace: PathLike | None = None
) -> dict[str, Any]:
    """Score a model on the test split of its own data or of `data`. A source with no split is all test."""
    with opened(workspace) as session:
        chosen = session.model(model)
        identifier = chosen.identifier
        pages = labelled_pages(session, identifier, data)
    outcomes = protocols.ask(identifier, pages.queries)
    if not outcomes:
        raise WidtuneError(f"{pages.name} has no test page whose writer has another page in the model's gallery.")
    entries = identifier.gallery.entries if identifier.gallery else []
    trained = [any(entries[row].role == "trained" for row in identifier.overlapping(one.entry)) for one in outcomes]
    result = {
        "model": chosen.name,
        "version": chosen.number,
        "data": pages.name,
        "synthetic": pages.synthetic or identifier.card.synthetic,
        "test": protocols.closed_set(outcomes),
        "test_net_alone": protocols.net_alone(identifier, outcomes),
        "open_set": protocols.open_set(outcomes),
        "left_out": len(pages.queries) - len(outcomes),
        "trained_on": sum(trained),
        "skipped": pages.skipped,
        "errors": [
            {
                "source": outcome.entry.source,
                "writer": outcome.entry.writer,
                "taken_for": outcome.best,
                "named": outcome.named,
            }
            for outcome in outcomes
            if outcome.rank != 1 and (outcome.rank or outcome.named)
        ],
    }
    return result | (pairwise_figures(identifier, outcomes, pages.queries, pages.others) if identifier.embedder else {})


def compare(
    first: PathLike, second: PathLike, *, data: PathLike | None = None, workspace: PathLike | None = None
) -> dict[str, Any]:
    """Two models on the same queries, by default the test split of the second's data."""
    with opened(workspace) as session:
        models = [session.model(reference) for reference in (first, second)]
        pages = labelled_pages(session, models[1].identifier, data)
        result = compare_on(models[0].identifier, models[1].identifier, pages.queries)
        for side, model in zip(("first", "second"), models, strict=True):
            size = sum(file.stat().st_size for file in [model.place, *model.place.rglob("*")] if file.is_file())
            result[side] |= {"model": str(model), "megabytes": round(size / 1e6, 1)}
    return {"data": pages.name, "synthetic": pages.synthetic, **result}


def compare_on(first: Identifier, second: Identifier, samples: list[Sample]) -> dict[str, Any]:
    """Among the writers whom both know, so that a larger gallery is not held against either."""
    common = sorted(set(first.writers) & set(second.writers))
    known = set(common)
    samples = [sample for sample in samples if sample.entry.writer in known]
    asked = [protocols.timed_ask(identifier, samples, common) for identifier in (first, second)]
    ones, others = ({outcome.entry.digest: outcome for outcome in outcomes} for outcomes, _ in asked)
    pairs = [(ones[digest], others[digest]) for digest in ones if digest in others]
    if not pairs:
        raise WidtuneError("The two models have no held-out page of a writer in common to be compared on.")
    sides = list(zip(*pairs, strict=True))
    hits = [np.array([outcome.rank == 1 for outcome in side]) for side in sides]
    return {
        **{
            name: {**protocols.closed_set(side), "cpu_seconds_a_query": round(seconds, 4)}
            for name, side, (_, seconds) in zip(("first", "second"), sides, asked, strict=True)
        },
        **paired_test(hits[0], hits[1], [one.entry.writer for one, _ in pairs]),
        "differing": [
            {"source": one.entry.source, "writer": one.entry.writer, "first": one.best, "second": other.best}
            for one, other in pairs
            if one.best != other.best
        ],
    }


def labelled_pages(session: Session, identifier: Identifier, data: PathLike | None) -> Pages:
    """A source is read where it lies: evaluating never changes a prepared data set."""
    if data is None and not identifier.card.digests:
        raise WidtuneError("The model was not trained on a prepared data set, so it has no test pages. Add --data.")
    if data is not None and is_source(session.workspace, data):
        layout, files = open_source(Path(data))
        if not layout.published and not any(file.character for file in files):
            return _from_files(
                identifier, Path(data), layout.name == "synthetic", [file for file in files if file.writer]
            )
    with _corpus(session, identifier, data) as corpus:
        if corpus.characters != bool(identifier.preparation.cell):
            raise WidtuneError("A model of separate characters and one of pages cannot be scored on each other's data.")
        queries, others = list(corpus.samples("test")), list(corpus.samples("train", "validation"))
        return Pages("+".join(corpus.names), corpus.synthetic, queries, others, [])


@contextmanager
def _corpus(session: Session, identifier: Identifier, data: PathLike | None) -> Iterator[Corpus]:
    if data is None or not is_source(session.workspace, data):
        yield Corpus(
            [named_dataset(session.workspace, name) for name in ([str(data)] if data else identifier.card.data)]
        )
        return
    with tempfile.TemporaryDirectory() as scratch:
        yield Corpus(
            [
                prepared(
                    Path(data), Path(scratch, Path(data).resolve().stem), progress=False, find=bool(identifier.finder)
                )
            ]
        )


def _from_files(identifier: Identifier, source: Path, synthetic: bool, files: list[File]) -> Pages:
    queries: list[Sample] = []
    others: list[Sample] = []
    skipped = []
    has_test = any(file.split == "test" for file in files)

    def read(file: File) -> tuple[list[Sample], list[dict[str, str]]]:
        pages, problems = read_labelled(file, identifier)
        return [sample for sample, _ in pages], problems

    for file, (samples, problems) in zip(files, in_threads(read, files), strict=True):
        (queries if file.split == "test" or not has_test else others).extend(samples)
        skipped += problems
    return Pages(source.resolve().stem, synthetic, queries, others, skipped)
