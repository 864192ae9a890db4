"""The IAM Handwriting Database: forms, whole or cropped, or else their lines, sentences or words."""

import re
from collections import defaultdict
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import numpy as np

from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.forms import has_form_shape
from widtune.data_prep.images import pictures
from widtune.data_prep.pictures import Picture
from widtune.data_prep.samples import Layout, Pages, Sample, mostly, read_file

_NAME = re.compile(r"([a-r]\d\d-\d{3}[a-z]?)(-\d\d|-s\d\d-\d\d|-\d\d-\d\d)?")
_WHOLE_FORM_HEIGHT = 3300
_GAP = 40


def _lists(source: Path) -> list[Path]:
    folders = (source, source.resolve().parent)
    return [path for at in folders for name in ("ascii/forms.txt", "forms.txt") if (path := at / name).is_file()]


def _matches(source: Path, files: list[Path]) -> bool:
    if not mostly(files, lambda file: _NAME.fullmatch(file.stem)):
        return False
    # IAM's images, sorted by a user into a folder a writer, are that layout instead.
    folder = re.compile(r"forms.*|lines|sentences|words|[a-r]\d\d(-.*)?")
    return bool(_lists(source)) or mostly(files, lambda file: folder.fullmatch(file.parent.name))


def _samples(source: Path, files: list[Path]) -> list[Sample]:
    if not (lists := _lists(source)):
        raise WidtuneError(f"{source} has no ascii/forms.txt, which names IAM's writers. Unpack ascii.tgz there.")
    rows = (line.split() for line in lists[0].read_text(encoding="latin-1").splitlines())
    writers = {row[0]: row[1] for row in rows if len(row) > 1}
    # Forms, lines, sentences and words repeat the same ink. The length of the name's ending orders them.
    forms: dict[str, dict[int, dict[str, Path]]] = defaultdict(lambda: defaultdict(dict))
    samples = []
    for file in files:
        if name := _NAME.fullmatch(file.stem):
            forms[name[1]][(0, 3, 7, 6).index(len(name[2] or ""))].setdefault(file.stem, file)
        else:
            samples.append(Sample(file, None))
    for form, kinds in sorted(forms.items()):
        parts = tuple(file for _, file in sorted(kinds[min(kinds)].items()))
        reader = _read_form if 0 in kinds else _read_parts
        samples.append(Sample(parts[0], writers.get(form), document=form, parts=parts, reader=reader))
    return samples


def _read_form(sample: Sample, crop_forms: bool) -> Pages:
    for picture in read_file(sample, crop_forms):
        if crop_forms and has_form_shape(picture.grey) and len(picture.grey) > _WHOLE_FORM_HEIGHT:
            raise WidtuneError("the form's rules were not found, so its printed text and name cannot be cut off")
        yield picture


def _read_parts(sample: Sample, crop_forms: bool) -> Pages:
    """The lines or words of one form, set out as a page."""
    lines = []
    for _, files in groupby(sample.parts, key=_line_of):
        words = []
        for file in files:
            # IAM ships two unreadable words, which should not cost their forms.
            with suppress(WidtuneError):
                words += [_on_white(word.grey) for word in pictures(file, crop_forms=False)]
        if words:
            lines.append(words)
    if not lines:
        raise WidtuneError("none of this form's images can be read")
    heights = [max(len(word) for word in words) + _GAP for words in lines]
    width = max(sum(word.shape[1] + _GAP for word in words) for words in lines)
    page = np.full((sum(heights) + _GAP, width + _GAP), 255, np.uint8)
    for words, height, bottom in zip(lines, heights, np.cumsum(heights), strict=True):
        left = _GAP
        for word in words:
            top = bottom + _GAP // 2 - (height + len(word)) // 2
            page[top : top + len(word), left : left + word.shape[1]] = word
            left += word.shape[1] + _GAP
    yield Picture(1, page)


def _line_of(file: Path) -> str:
    return file.stem[:-3] if re.search(r"-\d\d-\d\d$", file.stem) else file.stem


def _on_white(word: np.ndarray) -> np.ndarray:
    """A full stop fills its own tight image, and so is read as a negative."""
    corners = word[[0, 0, -1, -1], [0, -1, 0, -1]]
    return 255 - word if corners.max() < 128 else word


LAYOUT = Layout("iam", _matches, _samples, True, protocol=("train", "test", "validation", "validation"))
