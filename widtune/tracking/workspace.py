"""The one folder that holds all state."""

import os
import re
import shutil
import unicodedata
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from filelock import BaseFileLock, FileLock, Timeout

from widtune.data_prep.errors import WidtuneError
from widtune.pretrained import BASE

PathLike = str | os.PathLike[str]


def check_name(name: str, kind: str) -> str:
    """Names become folders and parts of `models:/` addresses."""
    if not re.fullmatch(r"\w([\w .-]{0,98}\w)?", name):
        raise WidtuneError(
            f"The name of a {kind} may hold letters, digits and _, with spaces, dots and - between them; "
            f"got {name!r}. Choose one with --name."
        )
    return name


def check_model_name(name: str) -> str:
    if name == BASE:
        raise WidtuneError(f"{BASE} is the model that widtune ships. Choose another name.")
    return check_name(name, "model")


def tidy_name(name: str) -> str:
    """A usable name from that of a folder or file."""
    return re.sub(r"[^\w .-]+", "-", unicodedata.normalize("NFC", name))[:100].strip(" .-") or "data"


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def find(cls, given: PathLike | None = None) -> Workspace:
        root = Path(given or os.environ.get("WIDTUNE_HOME") or platformdirs.user_data_dir("widtune"))
        root = root.expanduser().resolve()
        # It holds people's handwriting, so a new one is its owner's alone.
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        return cls(root)

    def dataset(self, name: str) -> Path:
        return self.root / "data" / check_name(name, "data set")

    def dataset_names(self) -> list[str]:
        return sorted(path.parent.name for path in self.root.glob("data/[!.]*/description.json"))

    @property
    def searches(self) -> Path:
        return self.root / "searches"

    @property
    def database(self) -> Path:
        return self.root / "mlflow.db"

    @property
    def artifacts(self) -> Path:
        return self.root / "artifacts"

    def enrolled_page(self, digest: str) -> Path:
        return self.root / "enrolled" / f"{digest}.png"

    def cache(self, kind: str) -> Path:
        """Anything under `cache` can be deleted while no command runs."""
        return self.root / "cache" / kind

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A temporary folder. If its process is killed, `sweep` removes it."""
        folder = self.cache("scratch") / uuid.uuid4().hex
        folder.parent.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(folder.with_suffix(".lock")):
                folder.mkdir()
                yield folder
        finally:
            _remove_scratch(folder)

    def sweep(self) -> None:
        for folder in self.cache("scratch").glob("*/"):
            if not _is_held(FileLock(folder.with_suffix(".lock"))):
                _remove_scratch(folder)

    def lock(self, name: str) -> BaseFileLock:
        """Released by the system when its holder dies, however that happens."""
        (self.root / "locks").mkdir(exist_ok=True)
        return FileLock(self.root / "locks" / f"{name}.lock")

    def is_locked(self, name: str) -> bool:
        return _is_held(self.lock(name))


def _is_held(lock: BaseFileLock) -> bool:
    try:
        with lock.acquire(blocking=False):
            return False
    except Timeout:
        return True


def _remove_scratch(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.with_suffix(".lock").unlink(missing_ok=True)
