"""What every call starts with: the workspace, its MLflow, and the models in it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from widtune.data_prep.errors import WidtuneError
from widtune.tracking.enrolled import EnrolledPages
from widtune.tracking.logged_model import fetch
from widtune.tracking.registry import Registry, Version
from widtune.tracking.tracker import Tracker
from widtune.tracking.workspace import PathLike, Workspace

if TYPE_CHECKING:
    from widtune.recognition.identifier import Identifier


class Session:
    def __init__(self, workspace: PathLike | None) -> None:
        self.workspace = Workspace.find(workspace)
        self.tracker = Tracker(self.workspace)
        self.registry = Registry(self.tracker)
        self.enrolled = EnrolledPages(self.registry)

    def load(self, version: Version) -> Identifier:
        return _load(fetch(self.registry, version))


@contextmanager
def opened(workspace: PathLike | None) -> Iterator[Session]:
    """Within it, a fault of the disk or of MLflow is a `WidtuneError`."""
    try:
        session = Session(workspace)
        with session.tracker.reaching():
            session.tracker.close_dead_runs()
            session.workspace.sweep()
            session.enrolled.sweep()
            yield session
    except OSError as error:
        raise WidtuneError(f"{error.filename}: {error.strerror}." if error.filename else f"{error}.") from error


@lru_cache(2)
def _load(folder: Path) -> Identifier:
    """A registered version never changes, so a program's later calls need not load it again."""
    from widtune.recognition.storage import load_identifier

    return load_identifier(folder)
