"""Labelled pages that are to become known writers, for `enroll` and for `--known`."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Self

from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.grids import evenly
from widtune.data_prep.images import find_images
from widtune.data_prep.layouts import Sample as File
from widtune.data_prep.layouts import list_samples
from widtune.data_prep.names import case_warnings, label
from widtune.data_prep.pictures import SEVERAL_HANDS
from widtune.data_prep.splits import group
from widtune.evaluation.corpus import Sample, read_labelled
from widtune.recognition.gallery import Gallery
from widtune.recognition.identifier import Identifier, known_as
from widtune.recognition.threads import in_threads
from widtune.tracking.workspace import PathLike

SIZE_WRITERS = 32
"""So many show the scale of a collection."""

type Skipped = list[dict[str, str]]


def images_in(source: PathLike) -> list[Path]:
    if not (found := find_images([Path(source)])):
        raise WidtuneError(f"{source} holds no images.")
    return found


@dataclass(frozen=True)
class Addition:
    """A model with the pages that it did not hold yet."""

    identifier: Identifier
    fresh: list[Sample]
    skipped: Skipped
    warnings: list[str]


@dataclass(frozen=True)
class KnownPages:
    """As one model reads and embeds them."""

    model: Identifier
    files: list[File]
    samples: list[Sample]
    embedded: Gallery
    skipped: Skipped
    warnings: list[str]
    unlabelled: int
    test_pages: int

    @classmethod
    def read(cls, source: PathLike, model: Identifier, writer: str | None = None, *, alone: bool = False) -> Self:
        """A folder of writers or a manifest. With `writer`, an image or a folder in that one hand.

        If they are to be known `alone`, the `model` that is kept knows nobody, and is at these pages' scale.
        """
        files = [File(path, label(writer)) for path in images_in(source)] if writer else list_samples(Path(source))
        labelled = [file for file in files if file.writer and file.split != "test"]
        if not labelled:
            raise WidtuneError(
                f"{source} has no labelled image outside a test split. Give a folder with one subfolder a writer, or a "
                "manifest. `enroll` also takes a folder in one hand, with --writer."
            )
        if alone:
            firsts = [own[0] for own in group(labelled, lambda file: str(file.writer)).values()]
            measured = (firsts[place] for place in evenly(len(firsts), SIZE_WRITERS))
            model = model.emptied(list(chain(*in_threads(partial(scanned_size, model), measured))))
            model = replace(model, card=replace(model.card, digests=[], scores={}))

        def embed(file: File) -> tuple[list[Sample], list[Gallery], Skipped, list[str]]:
            pages, skipped = read_labelled(file, model, glancing=False)
            rows = [known_as(sample.entry, hand.query) for sample, hand in pages]
            notes = [f"{sample.entry.source}: {SEVERAL_HANDS}." for sample, hand in pages if hand.picture.hands > 1]
            return [sample for sample, _ in pages], rows, skipped, notes

        length, unlabelled = model.parts()[0].length, sum(not file.writer for file in files)
        samples, rows, skipped, notes = (
            list(chain(*parts)) for parts in zip(*in_threads(embed, labelled), strict=True)
        )
        if alone and not samples:
            causes = "; ".join(f"{item['file']}: {item['cause']}" for item in skipped[:3])
            raise WidtuneError(f"No known page can be used. {causes}")
        embedded = Gallery.joined([Gallery.empty(length), *rows])
        return cls(
            model, labelled, samples, embedded, skipped, notes, unlabelled, len(files) - unlabelled - len(labelled)
        )

    @property
    def stored(self) -> list[tuple[str, bytes]]:
        return [(sample.entry.writer, sample.stored[0]) for sample in self.samples]

    def added_to(self, model: Identifier) -> Addition:
        gallery = model.parts()[1]
        padded = {name.lstrip("0"): name for name in gallery.writers if name.startswith("0") and name.isdecimal()}
        owners = {entry.sheet: entry.writer for entry in gallery.entries}
        fresh, clashes = [], []
        for row, entry in enumerate(self.embedded.entries):
            if entry.writer not in gallery.members and entry.writer in padded:
                raise WidtuneError(
                    f"Writer {entry.writer!r} is new, and {padded[entry.writer]!r} is known. A spreadsheet may have "
                    "dropped the zeros: format that column as text. If they are two people, choose another id."
                )
            if entry.sheet not in owners:
                owners[entry.sheet] = entry.writer
                fresh.append(row)
            elif owners[entry.sheet] != entry.writer:
                cause = f"the same image is already known as writer {owners[entry.sheet]}'s"
                clashes.append({"file": entry.source, "cause": cause})
        grown = replace(model, gallery=gallery + self.embedded.take(fresh)) if fresh else model
        warnings = case_warnings(grown.writers) + self.warnings
        return Addition(grown, [self.samples[row] for row in fresh], self.skipped + clashes, warnings)


def scanned_size(model: Identifier, file: File) -> list[float]:
    """Of the first writing in a file, if it has any. A fault is reported when the file is read in earnest."""
    with suppress(WidtuneError):
        for scan in file.read():
            with suppress(WidtuneError):
                return [model.query([(model.finder(scan) if model.finder else scan).grey]).scanned_size]
    return []
