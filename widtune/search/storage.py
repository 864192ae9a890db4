"""Where a search keeps what must outlast any one process: a folder, or an S3 bucket."""

import os
import uuid
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

from pyarrow import fs

from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.records import DESCRIPTION, Dataset


@dataclass(frozen=True)
class Storage:
    """Each file is written whole or not at all. S3 takes its endpoint and keys from the usual AWS variables."""

    uri: str

    @classmethod
    def at(cls, place: str | Path) -> Storage:
        scheme = urlsplit(str(place)).scheme
        if "://" in str(place) and scheme not in ("s3", "file"):
            raise WidtuneError(f"--storage must be a folder or s3://BUCKET/PREFIX; got {place}.")
        local = Path(str(place).removeprefix("file://")).expanduser().absolute()
        return cls(str(place).rstrip("/") if scheme == "s3" else str(local))

    def __reduce__(self) -> tuple[type, tuple[str]]:
        """A worker connects with its own keys, so the driver's never travel."""
        return Storage, (self.uri,)

    @property
    def is_folder(self) -> bool:
        return not self.uri.startswith("s3://")

    @cached_property
    def _system(self) -> fs.FileSystem:
        if self.is_folder:
            return fs.LocalFileSystem()
        endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
        region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
        return fs.S3FileSystem(
            endpoint_override=endpoint,
            # Amazon serves a bucket only from its own region, and other servers take the first one. With none
            # given, the library would ask the cloud's metadata service.
            region=region or ("us-east-1" if endpoint else fs.resolve_s3_region(urlsplit(self.uri).netloc)),
            connect_timeout=5,
            request_timeout=120,
        )

    def _path(self, name: str) -> str:
        return f"{self.uri.removeprefix('s3://')}/{name}"

    def exists(self, name: str) -> bool:
        return self._system.get_file_info(self._path(name)).type != fs.FileType.NotFound

    def names(self, folder: str) -> list[str]:
        found = self._system.get_file_info(fs.FileSelector(self._path(folder), allow_not_found=True))
        return sorted(info.base_name for info in found)

    def read(self, name: str) -> bytes | None:
        if not self.exists(name):
            return None
        with self._system.open_input_stream(self._path(name), compression=None) as stream:
            return stream.read()

    def write(self, name: str, content: bytes) -> None:
        if not self.is_folder:
            with self._system.open_output_stream(self._path(name), compression=None) as stream:
                stream.write(content)
            return
        path = Path(self._path(name))
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            kind = self._system.get_file_info(self._path(name)).type
            (self._system.delete_dir if kind == fs.FileType.Directory else self._system.delete_file)(self._path(name))

    def upload(self, folder: Path, name: str) -> None:
        # A data set's description goes last, so that one with a description is whole.
        for file in sorted(filter(Path.is_file, folder.rglob("*")), key=lambda file: file.name == DESCRIPTION):
            self.write(f"{name}/{file.relative_to(folder).as_posix()}", file.read_bytes())

    def download(self, name: str, folder: Path) -> None:
        for info in self._system.get_file_info(fs.FileSelector(self._path(name), recursive=True)):
            if info.is_file:
                target = folder / info.path.removeprefix(f"{self._path(name)}/")
                target.parent.mkdir(parents=True, exist_ok=True)
                fs.copy_files(info.path, str(target), self._system, fs.LocalFileSystem())

    def share(self, dataset: Dataset) -> None:
        if not self.exists(f".data/{dataset.content_hash}/{DESCRIPTION}"):
            self.upload(dataset.path, f".data/{dataset.content_hash}")
