"""Work that several trials need is done once a machine, and kept on its disk while the search lasts."""

import hashlib
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock


def cached(root: Path, key: object, build: Callable[[Path], object], *, wait: bool = True) -> Path:
    """The folder that `build` filled for this key. Without `wait`, raises `Timeout` if another is building it."""
    folder = root / hashlib.sha256(repr(key).encode()).hexdigest()[:24]
    if not folder.exists():
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock"), blocking=wait):
            if not folder.exists():
                partial = folder.with_suffix(".partial")
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir()
                build(partial)
                partial.rename(folder)
    return folder
