"""The model that the server answers with. It follows an alias, and changes only once the next one is ready."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from widtune.api.session import Model, Session
from widtune.data_prep.synthetic import render_page

POLL_SECONDS = 1.0
logger = logging.getLogger("widtune")


class Follower:
    def __init__(self, session: Session, model: str | None) -> None:
        self._session = session
        self.current = self._ready(model)
        self._reference = model or self.current.name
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
            if self.current.version:
                with self._session.tracker.reaching():
                    if self._session.registry.resolve(self._reference).run_id != self.current.version.run_id:
                        self.current = self._ready(self._reference)
            self.problem = None
        except Exception as error:
            if str(error) != self.problem:
                logger.warning("Still answering with %s: %s", self.current, error)
            self.problem = str(error)

    def _ready(self, reference: str | None) -> Model:
        model = self._session.model(reference)
        model.identifier.judge(model.identifier.query([render_page(0, 0)]))
        return model
