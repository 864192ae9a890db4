"""What a layout yields: labelled files, before any of them is read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from widtune.data_prep.images import pictures
from widtune.data_prep.pictures import Picture
from widtune.data_prep.records import Split
from widtune.data_prep.zones import parse_polygon

Pages = Iterator[Picture]


def read_file(sample: Sample, crop_forms: bool) -> Pages:
    read = pictures(sample.path, crop_forms=crop_forms and not sample.region, only=sample.page)
    return (picture.within(parse_polygon(sample.region)) for picture in read) if sample.region else read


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
    region: str | None = None
    """The corners of the part of the image that is meant."""
    parts: tuple[Path, ...] = ()
    """The files that make up the page, where there are several."""
    offset: int = 0
    """Where the image begins, in a file that holds many."""
    reader: Callable[[Sample, bool], Pages] = read_file

    def read(self, *, crop_forms: bool = True) -> Pages:
        """Each page, blank or not."""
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
