"""A prepared data set on disk: `description.json`, and TFRecord shards of whole grey pages."""

import hashlib
import io
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngImageFile
from pydantic import TypeAdapter

from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.paper import is_bilevel
from widtune.data_prep.quiet import import_quietly

FORMAT_VERSION = 1
DESCRIPTION = "description.json"

Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)


@dataclass(frozen=True)
class PageRecord:
    """A page, or the part of a page that lies in one split."""

    id: str
    writer: str
    split: Split
    document: str
    source: str
    """The file, relative to the source."""
    page: int
    """The page of that file, from 1."""
    character: str | None
    other_sheet: bool
    """For validation and test pages: no training page is from the same sheet or document."""
    reserved: bool
    """Named as test by a manifest or a data set's protocol, so it must never join a gallery."""
    height: int
    width: int
    digest: str
    """`page_digest` of this record's pixels."""
    sheet_digest: str
    """`page_digest` of the page as it was read, before it was cropped or divided."""


@dataclass(frozen=True)
class Skipped:
    file: str
    cause: str


@dataclass(frozen=True)
class Shard:
    file: str
    split: Split
    sha256: str


@dataclass(frozen=True, repr=False)
class Dataset:
    path: Path
    name: str
    layout: str
    content_hash: str
    """Depends on the pixels, labels and splits alone."""
    synthetic: bool
    characters: bool
    writers: list[str]
    records: list[PageRecord]
    """In the order of the shards."""
    skipped: list[Skipped]
    warnings: list[str]
    """What the user should hear, such as a writer with too little writing."""
    unlabelled: int
    settings: dict[str, Any]
    shards: list[Shard]
    source_hash: str
    """Of the files and settings that went in."""
    unchanged: bool = field(default=False, compare=False)
    """`prepare` found this set up to date, and wrote nothing."""

    def __repr__(self) -> str:
        return f"Dataset({self.name!r}, {len(self.writers)} writers, {len(self.records)} pages)"

    @classmethod
    def open(cls, path: Path) -> Dataset:
        """Read the description. No page is read, and TensorFlow is not loaded."""
        path = Path(path).absolute()
        try:
            description = json.loads((path / DESCRIPTION).read_bytes())
            if (version := description["format_version"]) > FORMAT_VERSION:
                raise NewerFormatError(
                    f"{path} was prepared by a newer widtune: its format is {version}, and this one reads "
                    f"up to {FORMAT_VERSION}. Upgrade widtune."
                )
            return TypeAdapter(cls).validate_python({**description, "path": path, "name": path.name})
        except OSError as error:
            raise WidtuneError(f"{path} is not a prepared data set: it has no {DESCRIPTION}.") from error
        except (ValueError, KeyError, TypeError) as error:
            raise WidtuneError(f"{path / DESCRIPTION} is damaged. Prepare the data set again.") from error

    def save_description(self) -> None:
        fields = TypeAdapter(Dataset).dump_python(self, exclude={"path", "unchanged"})
        text = json.dumps({"format_version": FORMAT_VERSION, **fields}, indent=1)
        (self.path / DESCRIPTION).write_text(text, encoding="utf-8")

    def read(self, *splits: Split) -> Iterator[tuple[PageRecord, bytes]]:
        """Each page of these splits (of all, if none is named) as PNG. No other shard is opened."""
        if unknown := set(splits) - set(SPLITS):
            raise WidtuneError(f"split must be one of {', '.join(SPLITS)}; got {unknown.pop()!r}.")
        tf = import_quietly("tensorflow")
        records = {record.id: record for record in self.records}
        for shard in self.shards:
            if splits and shard.split not in splits:
                continue
            path = self.path / shard.file
            damaged = f"The shard {path} is corrupt, missing or changed. Prepare the data set again."
            if file_digest(path) != shard.sha256:
                raise WidtuneError(damaged)
            try:
                for batch in tf.data.TFRecordDataset(str(path)).batch(16):
                    for serialized in batch.numpy():
                        features = tf.train.Example.FromString(serialized).features.feature
                        name, png = (features[key].bytes_list.value[0] for key in ("id", "image"))
                        yield records[name.decode()], png
            except tf.errors.OpError as error:
                raise WidtuneError(damaged) from error


class NewerFormatError(WidtuneError):
    """The data set is sound, but not for this version to read or replace."""


def write_shard(path: Path, split: Split, pages: Iterable[tuple[PageRecord, bytes]]) -> Shard:
    tf = import_quietly("tensorflow")
    with tf.io.TFRecordWriter(str(path)) as writer:
        for record, png in pages:
            example = tf.train.Example()
            for key, value in {"id": record.id.encode(), "writer": record.writer.encode(), "image": png}.items():
                example.features.feature[key].bytes_list.value.append(value)
            writer.write(example.SerializeToString(deterministic=True))
    return Shard(path.name, split, file_digest(path))


def encode_page(page: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(page > 0 if is_bilevel(page) else page).save(buffer, "PNG", compress_level=2)
    return buffer.getvalue()


def decode_page(png: bytes) -> np.ndarray:
    # Image.open would warn of a page over 89 megapixels, which `prepare` has already accepted.
    return np.asarray(PngImageFile(io.BytesIO(png)).convert("L"))


def page_digest(page: np.ndarray) -> str:
    digest = hashlib.sha256(repr(page.shape).encode())
    digest.update(np.ascontiguousarray(page).data)
    return digest.hexdigest()[:32]


def file_digest(path: Path) -> str:
    """The SHA-256 of a file, or the empty string if it cannot be read."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""
