"""From files to answers. The command line, the server and the logged model all come through here."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NotRequired, TypedDict

import numpy as np

from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.images import numbered_pages
from widtune.recognition.identifier import Answer, Identifier
from widtune.recognition.query import Query
from widtune.recognition.threads import in_threads

TOP = 5


class Place(TypedDict):
    image: str | int
    """The file, or the place of its contents among those given."""
    page: NotRequired[int]


class Named(Place, Answer):
    pass


class Refused(Place):
    error: str


def _each_page[Result](
    identifier: Identifier, name: str | int, source: Path | bytes, work: Callable[[Query], Result]
) -> Iterator[tuple[int, Result] | Refused]:
    """A bad page or file is refused, and the other pages keep their results."""
    try:
        for number, grey in numbered_pages(source):
            try:
                yield number, work(identifier.query([grey]))
            except WidtuneError as error:
                yield Refused(image=name, page=number, error=str(error))
    except WidtuneError as error:
        yield Refused(image=name, error=str(error))


def embed_file(
    identifier: Identifier, name: str | int, source: Path | bytes
) -> tuple[dict[int, np.ndarray], list[Refused]]:
    """The embedding of each page by its number, and what could not be read."""
    results = list(_each_page(identifier, name, source, lambda query: query.first.vector))
    return dict(one for one in results if isinstance(one, tuple)), [one for one in results if isinstance(one, dict)]


def answer_file(
    identifier: Identifier, name: str | int, source: Path | bytes, top: int = TOP, stranger_rate: float | None = None
) -> list[Named | Refused]:
    results = _each_page(
        identifier, name, source, lambda query: identifier.answer(identifier.judge(query, stranger_rate), top)
    )
    return [one if isinstance(one, dict) else {"image": name, "page": one[0], **one[1]} for one in results]


def answer_files(
    identifier: Identifier,
    files: Iterable[tuple[str | int, Path | bytes]],
    top: int = TOP,
    stranger_rate: float | None = None,
) -> Iterator[list[Named | Refused]]:
    """The answers of each (name, file), in order, on all cores."""
    return in_threads(lambda file: answer_file(identifier, *file, top, stranger_rate), files)
