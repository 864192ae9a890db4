"""The model that the server answers with. It follows an alias, and changes only once the next one is ready."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from widtune.api.session import Session
from widtune.data_prep.synthetic import render_page
from widtune.recognition.identifier import Identifier
from widtune.tracking.registry import Version

POLL_SECONDS = 1.0
logger = logging.getLogger("widtune")


class Follower:
    def __init__(self, session: Session, model: str | None) -> None:
        self._session = session
        version = session.registry.resolve(model)
        self._reference = model or version.name
        self.current = self._ready(version)
        self.problem: str | None = None
        """Why the alias could not be followed. Meanwhile the last good model answers."""

    @contextmanager
    def following(self) -> Iterator[None]:
        stop = threading.Event()

        def follow() -> None:
            while not stop.wait(POLL_SECONDS):
                self.refresh()

        threading.Thread(target=follow, daemon=True).start()
        try:
            yield
        finally:
            stop.set()

    def refresh(self) -> None:
        try:
            with self._session.tracker.reaching():
                version = self._session.registry.resolve(self._reference)
                if version.run_id != self.current[0].run_id:
                    self.current = self._ready(version)
            self.problem = None
        except Exception as error:
            if str(error) != self.problem:
                logger.warning("Still answering with %s: %s", self.current[0], error)
            self.problem = str(error)

    def _ready(self, version: Version) -> tuple[Version, Identifier]:
        identifier = self._session.load(version)
        identifier.judge([render_page(0, 0)])
        return version, identifier
