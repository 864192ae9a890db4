"""The embeddings of files, kept in the workspace by their content, so that no page is read twice."""

import hashlib
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from widtune.api.identifying import tracked
from widtune.api.known import SIZE_WRITERS, scanned_size
from widtune.api.session import Model
from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.prepare import RECIPE
from widtune.data_prep.records import encode_page, file_digest, page_digest
from widtune.data_prep.samples import Sample as File
from widtune.data_prep.zones import files_beside
from widtune.recognition.answers import Refused
from widtune.recognition.gallery import ANYONE, Entry, Gallery
from widtune.recognition.identifier import Identifier, known_as
from widtune.recognition.matching import passages_of
from widtune.recognition.reading import read_hands
from widtune.recognition.storage import replacing
from widtune.recognition.threads import in_threads
from widtune.tracking.workspace import Workspace


@dataclass(frozen=True)
class EmbeddedPage:
    file: File
    number: int
    row: Gallery
    """Of this page's main hand alone."""
    hands: int
    line: bytes
    """Some of its writing, as PNG."""

    @property
    def sheet(self) -> str:
        return self.row.entries[0].sheet


@dataclass(frozen=True)
class EmbeddingCache:
    workspace: Workspace
    model: Model

    def at_scale_of(self, files: Sequence[File]) -> Identifier:
        """The model with nobody known, for the collection that these files are from."""
        identifier = self.model.identifier

        def size(file: File) -> list[float]:
            stored = self._stored(file, "size")
            if not stored.exists():
                with replacing(stored) as written:
                    np.savez(written, size=np.array(scanned_size(identifier, file)))
            return np.load(io.BytesIO(stored.read_bytes()))["size"].tolist()

        # Drawn by content, the sample does not change with the files' names, and seldom with a few more files.
        measured = in_threads(size, sorted(files, key=self._content)[:SIZE_WRITERS])
        return identifier.emptied([size for sizes in measured for size in sizes])

    def pages(
        self, identifier: Identifier, files: Sequence[File], progress: bool
    ) -> tuple[list[EmbeddedPage], list[Refused]]:
        scale = identifier.preparation.zoom * identifier.preparation.enlarge

        def of_file(file: File) -> tuple[list[EmbeddedPage], list[Refused]]:
            if not (stored := self._stored(file, f"views at {scale:.4f}")).exists():
                try:
                    arrays = _read(identifier, file)
                except WidtuneError as error:  # It may be readable next time.
                    return [], [Refused(image=str(file.path), error=str(error))]
                with replacing(stored) as written:
                    np.savez(written, **arrays)
            return _unpacked(file, dict(np.load(io.BytesIO(stored.read_bytes()))))

        results = list(tracked(in_threads(of_file, files), "Reading", files, progress))
        return [page for pages, _ in results for page in pages], [one for _, refused in results for one in refused]

    @cached_property
    def _reading(self) -> tuple[object, ...]:
        finder = self.model.identifier.finder
        return self.model.fingerprint, RECIPE, finder and finder.zones

    @cached_property
    def _content(self) -> Callable[[File], str]:
        return cache(_content)

    def _stored(self, file: File, kind: str) -> Path:
        name = hashlib.sha256(repr([self._content(file), self._reading, kind]).encode()).hexdigest()[:40]
        (folder := self.workspace.cache("embeddings") / name[:2]).mkdir(parents=True, exist_ok=True)
        return folder / f"{name}.npz"


def _content(file: File) -> str:
    return repr([*map(file_digest, (file.path, *file.parts, *files_beside(file.path))), file.page, file.region])


def _read(identifier: Identifier, file: File) -> dict[str, Any]:
    arrays: dict[str, Any] = {}
    for scan in file.read():
        try:
            hand = read_hands(identifier, scan, glancing=False)[0]
        except WidtuneError as error:
            arrays[f"{scan.number} error"] = str(error)
            continue
        views = known_as(ANYONE, hand.query).views
        passages = passages_of(hand.query.page)  # The very densest are often an initial or a blot.
        line = encode_page(np.where(passages[len(passages) // 4].mask, np.uint8(0), np.uint8(255)))
        parts = {
            "codes": np.stack([view.codes for view in views]),
            "quality": np.stack([view.quality for view in views]),
        }
        parts |= {"line": np.frombuffer(line, np.uint8)}
        parts |= {"hands": np.array(hand.picture.hands), "sheet": np.array(page_digest(scan.grey))}
        arrays |= {f"{scan.number} {name}": array for name, array in parts.items()}
    return arrays


def _unpacked(file: File, arrays: dict[str, np.ndarray]) -> tuple[list[EmbeddedPage], list[Refused]]:
    pages, refused = [], []
    for number in dict.fromkeys(int(key.split()[0]) for key in arrays):
        if (error := arrays.get(f"{number} error")) is not None:
            refused.append(Refused(image=str(file.path), page=number, error=str(error)))
            continue
        codes, quality, line, hands, sheet = (
            arrays[f"{number} {name}"] for name in ("codes", "quality", "line", "hands", "sheet")
        )
        entry = Entry(file.writer or "", str(sheet), str(sheet), str(file.path), "enrolled")
        first, *normalised = zip(codes, quality, strict=True)
        pages.append(EmbeddedPage(file, number, Gallery([entry], *first, *normalised), int(hands), line.tobytes()))
    return pages, refused
