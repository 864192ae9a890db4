"""From files to answers. The command line, the server and the logged model all come through here."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NotRequired, TypedDict

import numpy as np

from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.images import pictures
from widtune.data_prep.pictures import SEVERAL_HANDS, Picture
from widtune.recognition.identifier import Answer, Identifier
from widtune.recognition.reading import read_hands
from widtune.recognition.threads import in_threads

TOP = 5


class Place(TypedDict):
    image: str | int
    """The file, or the place of its contents among those given."""
    page: NotRequired[int]


class Region(Answer):
    polygon: list[list[int]]
    hand: int
    """From 1, for the main hand. One that is in two places has two regions."""


class Named(Place, Answer):
    hands: NotRequired[int]
    note: NotRequired[str]
    size: NotRequired[list[int]]
    """The width and height that the `regions` lie in."""
    regions: NotRequired[list[Region]]


class Refused(Place):
    error: str


def each_page[Result](
    name: str | int, source: Path | bytes, work: Callable[[Picture], Result]
) -> tuple[dict[int, Result], list[Refused]]:
    """The results by page number. A bad page or file is refused, and the other pages keep theirs."""
    results, refused = {}, []
    try:
        for picture in pictures(source):
            try:
                results[picture.number] = work(picture)
            except WidtuneError as error:
                refused.append(Refused(image=name, page=picture.number, error=str(error)))
    except WidtuneError as error:
        refused.append(Refused(image=name, error=str(error)))
    return results, refused


def embed_file(
    identifier: Identifier, name: str | int, source: Path | bytes
) -> tuple[dict[int, np.ndarray], list[Refused]]:
    """The embedding of each page's main hand."""
    return each_page(
        name, source, lambda picture: read_hands(identifier, picture, glancing=False)[0].query.first.vector
    )


def answer_file(
    identifier: Identifier,
    name: str | int,
    source: Path | bytes,
    top: int = TOP,
    stranger_rate: float | None = None,
    regions: bool = False,
) -> list[Named | Refused]:
    def answer(picture: Picture) -> Named:
        hands = read_hands(identifier, picture, glancing=not regions, always=regions)
        answers = [
            identifier.answer(identifier.judge(hand.query, stranger_rate), top)
            for hand in hands[: None if regions else 1]
        ]
        named: Named = {"image": name, "page": picture.number, **answers[0]}
        if len(hands) > 1:
            named["hands"] = len(hands)
        if regions:
            named["size"] = list(picture.file_size)
            named["regions"] = [
                {"polygon": polygon.tolist(), "hand": number, **own}
                for number, (hand, own) in enumerate(zip(hands, answers, strict=True), 1)
                for polygon in hand.polygons()
            ]
        elif len(hands) > 1:
            named["note"] = SEVERAL_HANDS
        return named

    answers, refused = each_page(name, source, answer)
    pages: list[Named | Refused] = [*answers.values(), *refused]
    return sorted(pages, key=lambda one: one.get("page", np.inf))


def answer_files(
    identifier: Identifier,
    files: Iterable[tuple[str | int, Path | bytes]],
    top: int = TOP,
    stranger_rate: float | None = None,
    regions: bool = False,
) -> Iterator[list[Named | Refused]]:
    """The answers of each (name, file), in order, on all cores."""
    return in_threads(lambda file: answer_file(identifier, *file, top, stranger_rate, regions), files)
