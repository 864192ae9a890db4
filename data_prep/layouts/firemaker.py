"""Firemaker: `15201.tif` is writer 152, page 1. Page 1 trains and page 4 tests, as in the papers."""

import re
from pathlib import Path

from widtune.data_prep.records import Split
from widtune.data_prep.samples import Layout, Pages, Sample, mostly, read_file

_NAME = re.compile(r"(\d{3})0([1-4])")
_FOLDER = re.compile(r"p[1-4]-(copy|self)-\w+")
# Pages 2 and 3 are in capitals and in a disguised hand.
_SPLITS: dict[str, Split] = {"1": "train", "4": "test"}


def _matches(source: Path, files: list[Path]) -> bool:
    return mostly(files, lambda file: _NAME.fullmatch(file.stem) and _FOLDER.fullmatch(file.parent.name))


def _samples(source: Path, files: list[Path]) -> list[Sample]:
    return [
        Sample(file, name[1], _SPLITS[name[2]], reader=_read) if name else Sample(file, None)
        for file in files
        if not (name := _NAME.fullmatch(file.stem)) or name[2] in _SPLITS
    ]


def _read(sample: Sample, crop_forms: bool) -> Pages:
    """The area that the data set's README gives as free of print. A page cut already is left alone."""
    for picture in read_file(sample, False):
        yield picture.cropped(700, 3250, 50, 2400) if crop_forms and len(picture.grey) > 3250 else picture


LAYOUT = Layout("firemaker", _matches, _samples, published=True)
