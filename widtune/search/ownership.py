"""Whose search is whose, in a storage that several workspaces share. None restarts or resumes another's live one."""

import hashlib
import json
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from widtune.data_prep.errors import WidtuneError
from widtune.search.journal import OWN, Journal
from widtune.search.storage import Storage
from widtune.tracking.tracker import Tracker
from widtune.tracking.workspace import Workspace

HEARTBEAT_SECONDS = 30
SILENCE_SECONDS = 4 * HEARTBEAT_SECONDS


def chosen_journal(fresh: Journal, storage: Storage, tracker: Tracker, *, resume: bool, restart: bool) -> Journal:
    """The journal to run: `fresh`, this workspace's unfinished one, or one that another workspace has left."""
    model, shared = fresh.model, storage != Storage.at(tracker.workspace.searches)
    file = f"journal-{hashlib.sha256(tracker.place.encode()).hexdigest()[:12]}.json" if shared else OWN
    try:
        found = [Journal.read(storage, model, name) for name in storage.names(model) if name.startswith("journal")]
    except OSError as error:
        raise WidtuneError(f"The storage {storage.uri} cannot be reached: {error}") from error
    unfinished = [journal for journal in found if journal and not journal.done]
    own = next((journal for journal in unfinished if journal.file == file), None)
    if not resume:
        if own and not restart:
            raise WidtuneError(
                f"A search for {model} is unfinished. Add --resume to go on with it, or --restart to discard it."
            )
        if own:
            storage.delete(own.folder)
        return fresh.model_copy(update={"file": file})
    if not unfinished:
        raise WidtuneError(f"There is no unfinished search for {model} in {storage.uri}.")
    chosen = own or min(unfinished, key=lambda one: (len(_changes(one, fresh)), _is_running(one, storage)))
    if changed := _changes(chosen, fresh):
        raise WidtuneError(
            f"The {changed[0]} changed since this search began, so it cannot be resumed. Undo that, or use --restart."
        )
    if chosen is not own:
        if _is_running(chosen, storage):
            raise WidtuneError(
                f"The search for {model} in {storage.uri} is running in another workspace. "
                f"If its machine has died, try again in {SILENCE_SECONDS // 60} minutes."
            )
        before, chosen.file = chosen.file, file
        chosen.write(storage)
        storage.delete(f"{model}/{before}")
    return chosen


@contextmanager
def holding(journal: Journal, storage: Storage, workspace: Workspace) -> Iterator[None]:
    """Show in the storage that this search is running."""
    stop = threading.Event()

    def sign() -> None:
        place = {"host": socket.gethostname(), "workspace": str(workspace.root), "time": time.time()}
        with suppress(OSError):  # The search meets the same fault, and reports it.
            storage.write(_heartbeat(journal), json.dumps(place).encode())

    def beat() -> None:
        while not stop.wait(HEARTBEAT_SECONDS):
            sign()

    sign()
    (thread := threading.Thread(target=beat, daemon=True)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        with suppress(OSError):
            storage.delete(_heartbeat(journal))


def _heartbeat(journal: Journal) -> str:
    return f"{journal.model}/running-{journal.id}.json"


def _is_running(journal: Journal, storage: Storage) -> bool:
    if (stored := storage.read(_heartbeat(journal))) is None:
        return False
    sign = json.loads(stored)
    if sign["host"] == socket.gethostname() and (root := Path(sign["workspace"])).is_dir():
        with suppress(PermissionError):
            return Workspace(root).is_locked(f"search-{journal.model}")
    return time.time() - sign["time"] < SILENCE_SECONDS


def _changes(earlier: Journal, fresh: Journal) -> list[str]:
    spaces = [journal.space.model_copy(update={"trials": 1}) for journal in (earlier, fresh)]
    differences = {
        "space or its settings": spaces[0] != spaces[1],
        "data": earlier.data != fresh.data,
        "seed": earlier.seed != fresh.seed,
        "list of forgotten writers": earlier.without != fresh.without,
    }
    return [what for what, differs in differences.items() if differs]
