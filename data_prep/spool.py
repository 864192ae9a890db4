"""Pages parked on disk between being read and being written, so that memory does not grow with the set."""

import io
import tempfile
import threading
from pathlib import Path

import numpy as np

from widtune.data_prep.records import encode_page, page_digest


class Spool:
    """PNG bytes by page digest, in one temporary file that threads may share."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._places: dict[str, tuple[int, int]] = {}
        self._lock = threading.Lock()

    def __enter__(self) -> Spool:
        self._file = tempfile.TemporaryFile(dir=self.folder)
        return self

    def __exit__(self, *error: object) -> None:
        self._file.close()

    def put(self, page: np.ndarray) -> str:
        digest, png = page_digest(page), encode_page(page)
        with self._lock:
            self._places[digest] = self._file.seek(0, io.SEEK_END), len(png)
            self._file.write(png)
        return digest

    def get(self, digest: str) -> bytes:
        start, size = self._places[digest]
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)

    def size(self, digest: str) -> int:
        return self._places[digest][1]
