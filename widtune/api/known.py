"""Labelled pages that are to become known writers, for `enroll` and for `--known`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.images import find_images
from widtune.data_prep.layouts import Sample as File
from widtune.data_prep.layouts import list_samples
from widtune.data_prep.names import case_warnings, label
from widtune.data_prep.splits import group
from widtune.evaluation.corpus import Sample, evenly, read_labelled
from widtune.recognition.identifier import Identifier
from widtune.recognition.pages import Scan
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
    samples: list[Sample]
    skipped: Skipped
    unlabelled: int
    test_pages: int

    @classmethod
    def read(cls, source: PathLike, writer: str | None = None) -> Self:
        """A folder of writers or a manifest. With `writer`, an image or a folder in that one hand."""
        files = [File(path, label(writer)) for path in images_in(source)] if writer else list_samples(Path(source))
        labelled = [file for file in files if file.writer and file.split != "test"]
        if not labelled:
            raise WidtuneError(
                f"{source} has no labelled image outside a test split. Give a folder with one subfolder a writer, or a "
                "manifest. `enroll` also takes a folder in one hand, with --writer."
            )
        read, unlabelled = list(in_threads(read_labelled, labelled)), sum(not file.writer for file in files)
        samples, skipped = ([item for part in parts for item in part] for parts in zip(*read, strict=True))
        return cls(samples, skipped, unlabelled, len(files) - unlabelled - len(labelled))

    def alone_in(self, model: Identifier) -> Addition:
        """In place of whoever the model knows, and at these pages' scale."""
        if not self.samples:
            causes = "; ".join(f"{item['file']}: {item['cause']}" for item in self.skipped[:3])
            raise WidtuneError(f"No known page can be used. {causes}")
        firsts = [own[0] for own in group(self.samples, lambda sample: sample.entry.writer).values()]
        measured = (firsts[place] for place in evenly(len(firsts), SIZE_WRITERS))
        sizes = in_threads(lambda sample: Scan.clean(sample.images()[0], "clean").size, measured)
        emptied = model.emptied(np.fromiter(sizes, float).tolist())
        return self.added_to(replace(emptied, card=replace(model.card, digests=[], scores={})))

    def added_to(self, model: Identifier) -> Addition:
        gallery = model.parts()[1]
        padded = {name.lstrip("0"): name for name in gallery.writers if name.startswith("0") and name.isdecimal()}
        owners = {entry.sheet: entry.writer for entry in gallery.entries}
        fresh, clashes = [], []
        for sample in self.samples:
            entry = sample.entry
            if entry.writer not in gallery.members and entry.writer in padded:
                raise WidtuneError(
                    f"Writer {entry.writer!r} is new, and {padded[entry.writer]!r} is known. A spreadsheet may have "
                    "dropped the zeros: format that column as text. If they are two people, choose another id."
                )
            if entry.sheet not in owners:
                owners[entry.sheet] = entry.writer
                fresh.append(sample)
            elif owners[entry.sheet] != entry.writer:
                cause = f"the same image is already known as writer {owners[entry.sheet]}'s"
                clashes.append({"file": entry.source, "cause": cause})
        grown = model.enrolled((sample.entry, sample.images()) for sample in fresh) if fresh else model
        return Addition(grown, fresh, self.skipped + clashes, case_warnings(grown.writers))
