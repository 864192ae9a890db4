"""The CVL database: `0001-1-cropped.tif` is writer 0001, text 1. Uncropped pages carry printed text."""

import re
from pathlib import Path

from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.samples import Layout, Sample, mostly

_CROPPED = re.compile(r"(\d{4})-\d-cropped")
_ANY = re.compile(r"\d{4}-\d(-cropped|(-\d+.*)?)")


def _matches(source: Path, files: list[Path]) -> bool:
    return mostly(files, lambda file: _ANY.fullmatch(file.stem)) and any(
        _CROPPED.fullmatch(file.stem) or file.parent.name == "pages" for file in files
    )


def _samples(source: Path, files: list[Path]) -> list[Sample]:
    samples = [Sample(file, name[1], document=file.stem) for file in files if (name := _CROPPED.fullmatch(file.stem))]
    if not samples:
        raise WidtuneError(
            f"{source} has no pages named like 0001-1-cropped.tif. "
            "CVL's uncropped pages carry printed text: use its cropped download."
        )
    return samples


LAYOUT = Layout("cvl", _matches, _samples, published=True)
