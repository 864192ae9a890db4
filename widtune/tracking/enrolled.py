"""The pages that were enrolled, which a workspace keeps for retraining. Each stays as long as a model uses it."""

import hashlib
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import Timeout

from widtune.tracking.logged_model import fetch
from widtune.tracking.registry import Registry

if TYPE_CHECKING:
    from widtune.recognition.gallery import Entry


class EnrolledPages:
    """A workspace may serve its own registry and a team's. Each marks its pages, since neither can see the other's."""

    def __init__(self, registry: Registry) -> None:
        tracker = registry.tracker
        self._registry, self._workspace = registry, tracker.workspace
        owner = hashlib.sha256(tracker.address.encode()).hexdigest()[:16] if tracker.remote else "own"
        self._claims = self._workspace.root / "claims" / owner
        self._pending = self._claims / "pending"
        self._lock = self._workspace.lock("enrolled")

    def has(self, entry: Entry) -> bool:
        return self._workspace.enrolled_page(entry.digest).exists()

    def read(self, entry: Entry) -> bytes:
        return self._workspace.enrolled_page(entry.digest).read_bytes()

    @contextmanager
    def adding(self) -> Iterator[Callable[[Mapping[str, bytes]], None]]:
        """Gives the function that keeps PNGs by digest. If the block does not reach its end, `sweep` undoes that."""
        with self._lock:
            self.sweep()
            yield self._keep
            self._pending.unlink(missing_ok=True)

    @contextmanager
    def borrowed(self, pages: Sequence[tuple[Entry, bytes]]) -> Iterator[None]:
        """For a search, whose winner still needs the pages that its parent forgets meanwhile."""
        yield
        if gone := {entry.digest: png for entry, png in pages if not self.has(entry)}:
            with self.adding() as keep:
                keep(gone)
                self.release(set(gone))

    def release(self, digests: set[str]) -> set[str]:
        """Delete these pages, and return those that had to stay."""
        with self._lock:
            held = {digest for digest in digests if self._workspace.enrolled_page(digest).exists()}
            kept = held & self._in_use() if held else set()
            for digest in digests - kept:
                (self._claims / digest).unlink(missing_ok=True)
                if any(self._claims.parent.glob(f"*/{digest}")):
                    kept.add(digest)
                else:
                    self._workspace.enrolled_page(digest).unlink(missing_ok=True)
            return kept

    def sweep(self) -> None:
        """Remove the pages of an enrolment that ended before it had registered its version."""
        if self._pending.exists():
            with suppress(Timeout, FileNotFoundError), self._lock.acquire(blocking=False):
                self.release(set(self._pending.read_text().split()))
                self._pending.unlink()

    def _keep(self, pages: Mapping[str, bytes]) -> None:
        self._claims.mkdir(parents=True, exist_ok=True)
        with self._pending.open("a") as pending:
            pending.writelines(f"{digest}\n" for digest in pages)
        with self._workspace.scratch() as scratch:
            for digest, png in pages.items():
                (self._claims / digest).touch()
                (page := self._workspace.enrolled_page(digest)).parent.mkdir(exist_ok=True)
                Path(scratch, page.name).write_bytes(png)
                shutil.move(scratch / page.name, page)

    def _in_use(self) -> set[str]:
        """By any version of any model, but for the writers whom that model has forgotten."""
        from widtune.recognition.metadata import read_metadata

        registry = self._registry
        return {
            entry.digest
            for model in registry.models()
            for forgotten in [set(registry.forgotten(model.name))]
            for version in registry.versions(model.name)
            for entry in read_metadata(fetch(registry, version)).entries
            if entry.role == "enrolled" and entry.writer not in forgotten
        }
