"""From files to answers. The command line, the server and the logged model all come through here."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.images import numbered_pages
from widtune.recognition.identifier import Identifier
from widtune.recognition.threads import in_threads

TOP = 5
Answer = dict[str, Any]


def answer_file(
    identifier: Identifier, name: Any, source: Path | bytes, top: int = TOP, stranger_rate: float | None = None
) -> list[Answer]:
    """An answer for each page. A bad page or file gets an `error`, and the other pages keep their answers."""
    answers: list[Answer] = []
    try:
        for number, grey in numbered_pages(source):
            try:
                answer = identifier.answer(identifier.judge([grey], None, stranger_rate), top, stranger_rate)
            except WidtuneError as error:
                answer = {"error": str(error)}
            answers.append({"image": name, "page": number, **answer})
    except WidtuneError as error:
        answers.append({"image": name, "error": str(error)})
    return answers


def answer_files(
    identifier: Identifier,
    files: Iterable[tuple[Any, Path | bytes]],
    top: int = TOP,
    stranger_rate: float | None = None,
) -> Iterator[list[Answer]]:
    """The answers of each (name, file), in order, on all cores."""
    return in_threads(lambda file: answer_file(identifier, *file, top, stranger_rate), files)
