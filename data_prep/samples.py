"""What a layout yields: labelled files, before any of them is read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from widtune.data_prep.images import numbered_pages
from widtune.data_prep.records import Split

Pages = Iterator[tuple[int, np.ndarray]]


def read_file(sample: Sample, crop_forms: bool) -> Pages:
    return numbered_pages(sample.path, crop_forms=crop_forms, only=sample.page)


@dataclass(frozen=True)
class Sample:
    path: Path
    writer: str | None
    """None where it is unlabelled."""
    split: Split | None = None
    document: str | None = None
    page: int | None = None
    """One page of the file, from 1. None is all of them."""
    character: str | None = None
    same_sheet: bool = False
    """Known to be cut from the sheet of a training page."""
    parts: tuple[Path, ...] = ()
    """The files that make up the page, where there are several."""
    offset: int = 0
    """Where the image begins, in a file that holds many."""
    reader: Callable[[Sample, bool], Pages] = read_file

    def read(self, *, crop_forms: bool = True) -> Pages:
        """The number and pixels of each page, blank or not."""
        return self.reader(self, crop_forms)


@dataclass(frozen=True)
class Layout:
    name: str
    matches: Callable[[Path, list[Path]], bool]
    """Whether a source, with these files under it, is laid out this way."""
    samples: Callable[[Path, list[Path]], list[Sample]]
    published: bool = False
    """A known data set, which lends its name to the prepared one."""
    protocol: tuple[Split, ...] = ()
    """The splits of each writer's documents in order, where papers fix them. Later ones go unused."""


def mostly(files: list[Path], test: Callable[[Path], object]) -> bool:
    return sum(bool(test(file)) for file in files) > len(files) / 2
