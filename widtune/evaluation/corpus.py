"""Prepared data sets as labelled samples: whole pages, or the short queries cut from them."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from widtune.config import Config
from widtune.data_prep.cleanup import ink_mask
from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.grids import evenly
from widtune.data_prep.lines import strips
from widtune.data_prep.names import as_text
from widtune.data_prep.records import Dataset, PageRecord, Split, decode_page, encode_page, page_digest
from widtune.data_prep.samples import Sample as File
from widtune.recognition.gallery import Entry
from widtune.recognition.hands import Hand
from widtune.recognition.identifier import Identifier
from widtune.recognition.pages import SHORT_WIDTH
from widtune.recognition.reading import read_hands

SHORT_CHARACTERS = 5


@dataclass(frozen=True)
class Sample:
    """One page, or all the separate characters that a writer has in one split."""

    entry: Entry
    split: Split
    reserved: bool
    stored: Sequence[bytes]

    def images(self) -> list[np.ndarray]:
        return [decode_page(png) for png in self.stored]


@dataclass(frozen=True)
class Corpus:
    """One data set or several. Joined, each writer's id begins with their set's name."""

    datasets: Sequence[Dataset]

    def __post_init__(self) -> None:
        if len({dataset.characters for dataset in self.datasets}) > 1:
            raise WidtuneError("A set of separate characters cannot be joined with a set of pages.")
        if len(set(self.names)) < len(self.names):
            raise WidtuneError(f"Joined data sets need different names; got {', '.join(self.names)}.")

    @property
    def names(self) -> list[str]:
        return [dataset.name for dataset in self.datasets]

    @property
    def characters(self) -> bool:
        return self.datasets[0].characters

    @property
    def synthetic(self) -> bool:
        return any(dataset.synthetic for dataset in self.datasets)

    @property
    def found(self) -> bool:
        """Whether its pages went through the text finder, as those that its model is asked about then must."""
        return any("finder" in dataset.settings for dataset in self.datasets)

    @property
    def content_hash(self) -> str:
        hashes = [dataset.content_hash for dataset in self.datasets]
        return hashes[0] if len(hashes) == 1 else hashlib.sha256("".join(hashes).encode()).hexdigest()

    @cached_property
    def records(self) -> list[tuple[str, str, PageRecord]]:
        """Each record, after the name of its set and the id of its writer."""
        return [
            (dataset.name, self._id(dataset, record), record) for dataset in self.datasets for record in dataset.records
        ]

    def writers(self, config: Config, without: Sequence[str] = ()) -> list[str]:
        """The writers that a config trains on or enrols, drawn by its seed where it asks for a number."""
        names = config.subset.split("+") if config.subset else self.names
        trainable = {writer for data, writer, record in self.records if record.split == "train" and data in names}
        writers = sorted(trainable.difference(without))
        if config.writers and config.writers < len(writers):
            return sorted(np.random.default_rng(config.seed).choice(writers, config.writers, replace=False).tolist())
        return writers

    def samples(self, *splits: Split) -> Iterator[Sample]:
        """Only the shards of these splits are opened."""
        for dataset in self.datasets:
            characters = defaultdict(list)
            for record, png in dataset.read(*splits):
                if self.characters:
                    characters[record.writer, record.split].append((record, png))
                else:
                    yield self._sample(dataset, record, [png])
            for _, group in sorted(characters.items()):
                digest = hashlib.sha256("".join(record.digest for record, _ in group).encode()).hexdigest()[:32]
                source = f"{len(group)} characters"
                record = replace(group[0][0], digest=digest, sheet_digest=digest, source=source)
                yield self._sample(dataset, record, [png for _, png in group])

    def _id(self, dataset: Dataset, record: PageRecord) -> str:
        return record.writer if len(self.datasets) == 1 else f"{dataset.name}/{record.writer}"

    def _sample(self, dataset: Dataset, record: PageRecord, stored: list[bytes]) -> Sample:
        trained = record.split == "train"
        entry = Entry(
            writer=self._id(dataset, record),
            digest=record.digest,
            sheet=record.sheet_digest,
            source=record.source,
            role="trained" if trained else "held out",
            same_sheet=not trained and not record.other_sheet,
        )
        return Sample(entry, record.split, record.reserved, stored)


def short_queries(
    images: list[np.ndarray], size: float, characters: bool, most: int, *, found: bool = True
) -> list[list[np.ndarray]]:
    """Up to `most` short pieces of a sample, spread over it. They do not depend on any model's settings."""
    if characters:
        pieces = [images[start : start + SHORT_CHARACTERS] for start in range(0, len(images), SHORT_CHARACTERS)]
    else:
        boxes = strips(ink_mask(images[0], found=found), round(SHORT_WIDTH * size))
        pieces = [[images[0][top:bottom, left:right]] for top, bottom, left, right in boxes]
    return [pieces[place] for place in evenly(len(pieces), most)]


def read_labelled(
    file: File, model: Identifier, *, glancing: bool = True
) -> tuple[list[tuple[Sample, Hand]], list[dict[str, str]]]:
    """The main hand of each page of a labelled file that is in no prepared set, and what was wrong with any others."""
    samples, skipped = [], []
    try:
        for scan in file.read():
            source = as_text(str(file.path)) + f", page {scan.number}" * (scan.number > 1)
            try:
                hand = read_hands(model, scan, glancing=glancing)[0]
            except WidtuneError as error:
                skipped.append({"file": source, "cause": str(error)})
                continue
            grey, sheet = hand.picture.grey, page_digest(scan.grey)
            entry = Entry(str(file.writer), page_digest(grey), sheet, source, "enrolled", file.same_sheet)
            samples.append((Sample(entry, file.split or "test", file.split == "test", [encode_page(grey)]), hand))
    except WidtuneError as error:
        skipped.append({"file": str(file.path), "cause": str(error)})
    return samples, skipped
