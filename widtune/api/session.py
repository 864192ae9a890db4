"""What every call starts with: the workspace, and the model that it names. MLflow is loaded only if that needs it."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from widtune.data_prep.errors import WidtuneError
from widtune.environment import is_light, require_full
from widtune.pretrained import BASE, BASE_FILE
from widtune.tracking.workspace import PathLike, Workspace

if TYPE_CHECKING:
    from widtune.recognition.identifier import Identifier
    from widtune.tracking.enrolled import EnrolledPages
    from widtune.tracking.registry import Registry, Version
    from widtune.tracking.tracker import Tracker


@dataclass(frozen=True)
class Model:
    """A model that a command named."""

    identifier: Identifier
    name: str
    place: Path
    """Its file, or the folder of a registered version."""
    version: Version | None = None

    def __str__(self) -> str:
        return str(self.version or self.name)

    @property
    def number(self) -> int | None:
        return self.version.number if self.version else None

    @cached_property
    def fingerprint(self) -> str:
        """Equal for models that share their net and encoders."""
        from widtune.data_prep.records import file_digest

        return self.version.tags["net"] if self.version else file_digest(self.place)[:32]


class Session:
    def __init__(self, workspace: PathLike | None) -> None:
        self._given, self.stack = workspace, ExitStack()

    @cached_property
    def workspace(self) -> Workspace:
        return Workspace.find(self._given)

    @cached_property
    def registry(self) -> Registry:
        require_full("A registered model")
        from widtune.tracking.enrolled import EnrolledPages
        from widtune.tracking.registry import Registry
        from widtune.tracking.tracker import Tracker

        registry = Registry(tracker := Tracker(self.workspace))
        self.stack.enter_context(tracker.reaching())
        tracker.close_dead_runs()
        self.workspace.sweep()
        EnrolledPages(registry).sweep()
        return registry

    @property
    def tracker(self) -> Tracker:
        return self.registry.tracker

    @cached_property
    def enrolled(self) -> EnrolledPages:
        from widtune.tracking.enrolled import EnrolledPages

        return EnrolledPages(self.registry)

    def model(self, reference: PathLike | None, *, needs_writers: bool = True) -> Model:
        """`base`, an exported file, or a registered version. With none named, the one in production.

        A command that `needs_writers` cannot fall back on `base`, which knows nobody.
        """
        if reference is None and (
            is_light() or not (needs_writers or (self._has_registry and self.registry.in_production()))
        ):
            reference = BASE
        if file := self.file_of(reference):
            stamp = file.stat()
            identifier = _load_file(file.resolve(), stamp.st_mtime_ns, stamp.st_size)
            if needs_writers and not identifier.writers:
                raise WidtuneError(
                    f"{reference} knows no writer. Add --known with a labelled folder or manifest, or make a model "
                    f"with `widtune enroll SOURCE --model NAME --from {reference}`."
                )
            return Model(identifier, str(reference), file)
        version = self.registry.resolve(None if reference is None else str(reference))
        return Model(self.load(version), version.name, self.folder(version), version)

    def file_of(self, reference: PathLike | None) -> Path | None:
        """A name that could be either means the registered model, so that the current folder does not matter."""
        if reference is None or reference == BASE:
            return BASE_FILE if reference else None
        path = Path(reference)
        plain = isinstance(reference, str) and reference == path.name and not path.suffix
        if path.is_file():
            return None if plain and self._has_registry and self.registry.find(path.name) else path
        if not isinstance(reference, str) or path.suffix == BASE_FILE.suffix or len(path.parts) > 2:
            raise WidtuneError(f"There is no model file {reference}.")
        return None

    def load(self, version: Version) -> Identifier:
        return _load_folder(self.folder(version))

    def folder(self, version: Version) -> Path:
        """One in an older format is migrated once, into the workspace. The registered files stay as they are."""
        from widtune.recognition.metadata import FORMAT_VERSION
        from widtune.tracking.logged_model import FORMAT_TAG, fetch

        if int(version.tags.get(FORMAT_TAG, 0)) >= FORMAT_VERSION:
            return fetch(self.registry, version)
        migrated = self.workspace.root / "migrated" / version.run_id
        with self.workspace.lock(f"migrate-{version.run_id}"):
            if not migrated.exists():
                migrated.parent.mkdir(exist_ok=True)
                with self.workspace.scratch() as scratch:
                    program = [sys.executable, "-P", "-m", "widtune.training.migration"]
                    folders = [fetch(self.registry, version), scratch / "model"]
                    done = subprocess.run([*program, *map(str, folders)], capture_output=True, text=True, check=False)
                    if done.returncode:
                        cause = done.stderr.strip().rpartition("\n")[2]
                        raise WidtuneError(f"{version} cannot be brought to today's format: {cause}")
                    (scratch / "model").rename(migrated)
        return migrated

    @property
    def _has_registry(self) -> bool:
        return not is_light() and (bool(os.environ.get("MLFLOW_TRACKING_URI")) or self.workspace.database.exists())


@contextmanager
def opened(workspace: PathLike | None) -> Iterator[Session]:
    """Within it, a fault of the disk or of MLflow is a `WidtuneError`."""
    try:
        with (session := Session(workspace)).stack:
            yield session
    except OSError as error:
        raise WidtuneError(f"{error.filename}: {error.strerror}." if error.filename else f"{error}.") from error


@lru_cache(2)
def _load_folder(folder: Path) -> Identifier:
    """A registered version never changes, so a program's later calls need not load it again."""
    from widtune.tracking.logged_model import load_registered

    return load_registered(folder)


@lru_cache(2)
def _load_file(file: Path, *_: int) -> Identifier:
    from widtune.recognition.storage import load_file

    return load_file(file)
