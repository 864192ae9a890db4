"""The model that the server answers with. It follows an alias, and changes only once the next one is ready."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console

from widtune.api.identifying import with_known
from widtune.api.session import Model, Session
from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.synthetic import render_page
from widtune.tracking.workspace import PathLike

POLL_SECONDS = 1.0
logger = logging.getLogger("widtune")


class Follower:
    def __init__(self, session: Session, model: str | None, known: PathLike | None = None) -> None:
        self._session, self._known = session, known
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
        if self._known:
            model, _, refused = with_known(self._session, reference, self._known, (), Console(stderr=True))
            if refused:
                raise WidtuneError(f"{refused[0]['image']} cannot be used {refused[0].get('error')}.")
        else:
            model = self._session.model(reference, needs_writers=False)
        query = model.identifier.query([render_page(0, 0)])
        if model.identifier.writers:
            model.identifier.judge(query)
        return model
