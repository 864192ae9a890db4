"""Writers' ids and file names. What looks the same is the same, however it was typed or stored."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def as_text(name: str) -> str:
    """A file's name, with any byte that is not UTF-8 spelled out."""
    return os.fsencode(name).decode(errors="backslashreplace")


def label(text: str) -> str:
    """Without spaces around it, with plain ones within it, and with accents composed, which macOS's are not."""
    return unicodedata.normalize("NFC", as_text(text)).replace("\u00a0", " ").strip()


def case_warnings(writers: Iterable[str]) -> list[str]:
    spellings = defaultdict(list)
    for writer in sorted(set(writers)):
        spellings[label(writer).casefold()].append(repr(writer))
    return [
        f"The ids {' and '.join(alike)} differ only in case or spacing, and count as different writers."
        for alike in spellings.values()
        if len(alike) > 1
    ]


def spelled_on_disk(path: Path) -> Path:
    """The file that a path means, though its accents be composed in one and decomposed in the other."""
    if path.exists() or path.parent == path or str(path).isascii():
        return path
    folder, name = spelled_on_disk(path.parent), unicodedata.normalize("NFC", path.name)
    with suppress(OSError, StopIteration):
        if not (folder / path.name).exists():
            return next(found for found in folder.iterdir() if unicodedata.normalize("NFC", found.name) == name)
    return folder / path.name
