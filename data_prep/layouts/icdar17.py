"""ICDAR17 Historical-WI: `<writer>-IMG_MAX_<n>.jpg`, closed-set, with five pages split 3/1/1."""

import re
from pathlib import Path

from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.samples import Layout, Sample, mostly

_NAME = re.compile(r"(\d+)-(?:\d+-)?IMG_MAX_\d+", re.IGNORECASE)


def _samples(source: Path, files: list[Path]) -> list[Sample]:
    samples = [
        Sample(file, name[1] if (name := _NAME.fullmatch(file.stem)) else None, document=file.stem) for file in files
    ]
    folders: dict[str, Path] = {}
    for sample in samples:
        if sample.writer and folders.setdefault(sample.writer, sample.path.parent) != sample.path.parent:
            raise WidtuneError(
                f"Writer {sample.writer} is in both {folders[sample.writer]} and {sample.path.parent}. "
                "Prepare one part of ICDAR17 at a time: training or test, colour or binarised."
            )
    return samples


LAYOUT = Layout(
    "icdar17",
    lambda source, files: mostly(files, lambda file: _NAME.fullmatch(file.stem)),
    _samples,
    published=True,
    protocol=("train", "test", "validation", "train", "train"),
)
