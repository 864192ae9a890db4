"""From a picture to its hands, as a model reads pages. Every command that is given a scan comes through here."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.images import pictures
from widtune.data_prep.pictures import Picture
from widtune.recognition.gallery import Entry
from widtune.recognition.hands import Hand, hands_on
from widtune.recognition.identifier import Identifier
from widtune.recognition.query import GLANCE_INK


def read_hands(identifier: Identifier, picture: Picture, *, glancing: bool = True, always: bool = False) -> list[Hand]:
    """The main hand first. A model with no finder takes a page for one hand, unless it is to look `always`."""
    if identifier.finder:
        picture = _right_way_up(identifier, picture, identifier.finder(picture))
    looking = identifier.finder or always
    hands = hands_on(identifier, picture, glancing=glancing) if looking else [Hand(identifier, picture)]
    _ = hands[0].query  # A blank page is refused here, where callers skip it.
    return hands


def _right_way_up(identifier: Identifier, scan: Picture, found: Picture) -> Picture:
    """Where the finder turned a page, the embedder has the last word between that way up and its opposite.

    The finder takes many descenders for ascenders. Upside down, any hand is foreign, and so more consistent.
    """
    if identifier.embedder is None or np.linalg.solve(scan.to_file, found.to_file)[0, 0] > 0.5:
        return found
    page = identifier.query([found.grey]).page.top(2 * GLANCE_INK)
    turned, opposite = (identifier.embedder(one).consistency for one in (page, page.turned(180)))
    return found if turned <= opposite else found.turned(180)


def one_page(identifier: Identifier, name: str, source: Path | bytes, page: int | None = None) -> tuple[Picture, Hand]:
    """As it was scanned, and its main hand."""
    try:
        pages = pictures(source, only=page)
        scan = next(pages)
        if next(pages, None):
            raise WidtuneError("the file has several pages, and one is needed")
        return scan, read_hands(identifier, scan, glancing=False)[0]
    except WidtuneError as error:
        raise WidtuneError(f"{name}: {error}.") from error


def as_read(identifier: Identifier, entry: Entry, stored: np.ndarray) -> np.ndarray:
    """An enrolled page, for another model. One that a model with no finder enrolled is still the whole scan."""
    if identifier.finder and entry.digest == entry.sheet:
        with suppress(WidtuneError):  # It was accepted once, and is not dropped now.
            return read_hands(identifier, Picture(1, stored))[0].picture.grey
    return stored


@dataclass(frozen=True)
class MainHand:
    """What `prepare` is handed to find the writing with."""

    identifier: Identifier

    @property
    def name(self) -> str:
        finder = self.identifier.finder
        assert finder
        return " ".join([hashlib.sha256(finder.net.graph).hexdigest()[:16], *finder.zones])

    def __call__(self, picture: Picture) -> Picture:
        return read_hands(self.identifier, picture)[0].picture
