"""CASIA HWDB: `1001-c.gnt` holds every character of writer 1001, each a header and its grey bytes."""

import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.pictures import Picture
from widtune.data_prep.samples import Layout, Pages, Sample, mostly

SUFFIX = ".gnt"

_HEADER = struct.Struct("<I2sHH")


def _samples(source: Path, files: list[Path]) -> list[Sample]:
    return [sample for file in files if file.suffix.lower() == SUFFIX for sample in _index(file)]


def _index(path: Path) -> Iterator[Sample]:
    """A sample a character. Damage ends the file with a sample whose reading reports it."""
    writer = path.stem.partition("-")[0]
    try:
        content = path.read_bytes()
    except OSError as error:
        raise WidtuneError(f"{path} cannot be read: {error.strerror}.") from error
    offset, number = 0, 1
    while number == 1 or offset < len(content):
        try:
            size, character, _ = _parse_header(content[offset : offset + _HEADER.size], len(content) - offset)
        except WidtuneError:
            size, character = len(content), "?"
        yield Sample(path, writer, page=number, character=character, offset=offset, reader=_read)
        offset, number = offset + size, number + 1


def _parse_header(header: bytes, remaining: int) -> tuple[int, str, tuple[int, int]]:
    size, code, width, height = _HEADER.unpack(header.ljust(_HEADER.size, b"\0"))
    if not width * height or size != _HEADER.size + width * height or size > remaining:
        raise WidtuneError("the file is truncated or damaged from this character on")
    return size, code.rstrip(b"\0").decode("gb18030", errors="backslashreplace"), (height, width)


def _read(sample: Sample, crop_forms: bool) -> Pages:
    with sample.path.open("rb") as file:
        file.seek(sample.offset)
        size, _, shape = _parse_header(file.read(_HEADER.size), sample.path.stat().st_size - sample.offset)
        pixels = np.frombuffer(file.read(size - _HEADER.size), np.uint8)
    yield Picture(sample.page or 1, pixels.reshape(shape))


LAYOUT = Layout(
    "casia", lambda source, files: mostly(files, lambda file: file.suffix.lower() == SUFFIX), _samples, published=True
)
