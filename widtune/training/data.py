"""The pages that one trial trains and validates on, at its working scale and mapped from disk."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from filelock import Timeout

from widtune.config import Config
from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.grids import evenly
from widtune.data_prep.records import SPLITS, Split
from widtune.evaluation.corpus import Corpus, Sample, short_queries
from widtune.recognition.gallery import Entry
from widtune.recognition.metadata import FORMAT_VERSION
from widtune.recognition.pages import PAGE_SETTINGS, Page, Preparation, Scan
from widtune.recognition.threads import in_threads
from widtune.training.cache import cached

SIZE_PAGES = 100
SHORT_QUERIES = {True: 3, False: 5}
"""From a same-sheet part of a page, and from another sheet."""
MOST_QUERIES = 1500
LEAST_STRANGERS = 3
"""The fewer the writers, the further fitting pushes them apart, and the worse they stand for strangers."""
SPARING_WRITERS = 12

Labelled = tuple[Entry, Page]


@dataclass(frozen=True)
class TrainingData:
    key: str
    """Equal for trials that see the same pixels."""
    preparation: Preparation
    writers: list[str]
    strangers: frozenset[str]
    """Writers whom nothing is fitted on. They are enrolled like new ones, and show how the model sees those."""
    train: list[Labelled]
    queries: list[Labelled]
    folder: Path
    """That the training pages are mapped from."""

    @property
    def fitted(self) -> list[Labelled]:
        return [(entry, page) for entry, page in self.train if entry.writer not in self.strangers]


def load_data(corpus: Corpus, config: Config, query: str, cache: Path, without: Sequence[str] = ()) -> TrainingData:
    """`query` is `short` or `page`. The writers `without` are left out altogether."""
    size = _collection_size(corpus, cache)
    preparation = Preparation.fit(config, size, corpus.characters, corpus.found)
    settings = config.model_dump(include=PAGE_SETTINGS)
    key = repr((FORMAT_VERSION, corpus.content_hash, corpus.names, settings, preparation.cell, corpus.found, query))

    def prepare(sample: Sample) -> list[Labelled]:
        pieces, entry = [sample.images()], sample.entry
        if sample.split == "validation" and query == "short":
            pieces = short_queries(
                pieces[0], size, corpus.characters, SHORT_QUERIES[entry.same_sheet], found=corpus.found
            )
        return [(entry, page) for page in map(preparation.apply, pieces)]

    def store(split: Split, folder: Path) -> None:
        _store((page for pages in in_threads(prepare, corpus.samples(split)) for page in pages), folder)

    # Of two trials that start together, each prepares one split.
    for split in SPLITS[:2]:
        with suppress(Timeout):
            cached(cache, (key, split), partial(store, split), wait=False)
    writers = corpus.writers(config, without)
    known = set(writers)
    train, queries = (
        [pair for pair in mapped_pages(cached(cache, (key, split), partial(store, split))) if pair[0].writer in known]
        for split in SPLITS[:2]
    )
    if len(writers) < 2:
        raise WidtuneError(f"A model needs at least 2 writers with training pages; got {len(writers)}.")
    if not queries:
        raise WidtuneError("There is nothing to validate on: give some writers a second line or a second page.")
    queries = [queries[place] for place in evenly(len(queries), MOST_QUERIES)]
    pages = [page for _, page in train]
    height, width = np.max([page.pixels.shape for page in pages], axis=0).tolist()
    preparation = replace(preparation, canvas=(height, width))
    if config.normalize:
        preparation = replace(preparation, levels=_levels(pages))
    strangers = _strangers(writers, config.strangers if config.decision == "gallery" else 0)
    folder = cached(cache, (key, "train"), partial(store, "train"))
    return TrainingData(
        repr((key, writers, sorted(strangers))), preparation, writers, strangers, train, queries, folder
    )


def _collection_size(corpus: Corpus, cache: Path) -> float:
    if corpus.characters:
        return 1.0

    def measure(folder: Path) -> None:
        step = 1 + sum(record.split == "train" for _, _, record in corpus.records) // SIZE_PAGES
        samples = (sample for number, sample in enumerate(corpus.samples("train")) if number % step == 0)
        sizes = in_threads(lambda sample: Scan.clean(sample.images()[0], "clean", found=corpus.found).size, samples)
        (folder / "size").write_text(str(max(1.0, float(np.median(list(sizes))))))

    return float((cached(cache, (corpus.content_hash, "size"), measure) / "size").read_text())


def _strangers(writers: list[str], share: float) -> frozenset[str]:
    """The same ones in every trial, and mostly the same as the collection grows. A tiny one spares none."""
    count = max(LEAST_STRANGERS, int(share * len(writers))) if share and len(writers) >= SPARING_WRITERS else 0
    return frozenset(sorted(writers, key=lambda writer: hashlib.sha256(writer.encode()).digest())[:count])


def _levels(pages: list[Page]) -> tuple[float, float]:
    counts = np.sum([np.bincount(page.pixels[::2].ravel(), minlength=256) for page in pages], axis=0)
    mean = np.average(np.arange(256), weights=counts)
    return float(mean), float(np.sqrt(np.average((np.arange(256) - mean) ** 2, weights=counts)))


def _store(pages: Iterable[Labelled], folder: Path) -> None:
    index = []
    with (folder / "pixels").open("wb") as file:
        for entry, page in pages:
            fields = (page.letter, page.size, page.grey, page.characters)
            index.append((asdict(entry), file.tell(), page.pixels.shape, fields))
            file.write(page.pixels.tobytes())
    (folder / "index.json").write_text(json.dumps(index))


def mapped_pages(folder: Path) -> Iterator[Labelled]:
    index = json.loads((folder / "index.json").read_text())
    pixels = np.asarray(np.memmap(folder / "pixels", np.uint8, "r")) if index else np.empty(0)
    for entry, start, (height, width), fields in index:
        yield Entry(**entry), Page(pixels[start : start + height * width].reshape(height, width), *fields)
