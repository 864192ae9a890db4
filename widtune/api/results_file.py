"""The CSV file of `identify --out`. It can be continued, and once corrected it is a manifest for `enroll`."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.layouts.manifest import cell_text
from widtune.reports.text import as_cell

COLUMNS = ["image", "page", "writer", "probability", "reason", "candidates", "error", "model"]
IMAGE, PAGE, WRITER, PROBABILITY, _, CANDIDATES, _, MODEL = range(len(COLUMNS))

type Row = list[str]


class ResultsFile:
    """Another model's answers are replaced. What a person has corrected, or put in columns of their own, stays."""

    def __init__(self, path: Path, model: str) -> None:
        self.path, self.model = path, model
        content = path.read_bytes() if path.exists() else b""
        header, *rows = list(csv.reader(io.StringIO(content.decode("utf-8-sig", "surrogateescape"), newline=""))) or [
            COLUMNS
        ]
        if header[: len(COLUMNS)] != COLUMNS:
            raise WidtuneError(f"{path} exists, and its columns are not {','.join(COLUMNS)}. Choose another file.")
        rows = [row for row in rows if any(row)]
        if rows and not content.endswith(b"\n") and len(rows[-1]) < len(COLUMNS):
            # Cut off in mid-write. The file's other pages go too, so that it is read again whole.
            cut = rows.pop()[IMAGE]
            rows = [row for row in rows if row[IMAGE] != cut or _is_corrected(_padded(row))]
        else:
            cut = None
        self._header = header
        self._rows: dict[str, list[Row]] = {}
        for row in rows:
            self._put(_padded(row))
        self._done = {image for image, rows in self._rows.items() if not any(map(self._is_stale, rows))} - {cut}

    def has(self, image: str) -> bool:
        return _absolute(image) in self._done

    def __enter__(self) -> Self:
        self._rewrite()
        self._file = self.path.open("a", newline="", encoding="utf-8", errors="surrogateescape")
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()
        self._rewrite()

    def add(self, answers: Sequence[Mapping[str, Any]]) -> None:
        """The pages of one file, in one write."""
        text = io.StringIO()
        for row in map(self._row, answers):
            if not any(_is_corrected(old) for old in self._rows.get(row[IMAGE], []) if _same_page(old, row)):
                csv.writer(text).writerow(self._put(row))
        self._file.write(text.getvalue())
        self._file.flush()

    def notes(self) -> list[str]:
        older = [row for rows in self._rows.values() for row in rows if row[MODEL] != self.model]
        corrected = sum(map(_is_corrected, older))
        notes = {
            f"rows of {self.path} were corrected by hand, and are kept as they are.": corrected,
            f"rows of {self.path} still hold another model's answers.": len(older) - corrected,
        }
        return [f"{count} {note}" for note, count in notes.items() if count]

    def _is_stale(self, row: Row) -> bool:
        """A file that could not be read at all is tried again too."""
        return not _is_corrected(row) and (row[MODEL] != self.model or not row[PAGE])

    def _put(self, row: Row) -> Row:
        rows = self._rows.setdefault(row[IMAGE], [])
        for place, old in enumerate(rows):
            if _same_page(old, row) and not _is_corrected(old):
                rows[place] = row = row + old[len(row) :]
                return row
        rows.append(row)
        return row

    def _rewrite(self) -> None:
        partial = self.path.with_name(f".{self.path.name}.partial")
        with partial.open("w", newline="", encoding="utf-8-sig", errors="surrogateescape") as file:
            csv.writer(file).writerows([self._header, *(row for rows in self._rows.values() for row in rows)])
        partial.replace(self.path)

    def _row(self, answer: Mapping[str, Any]) -> Row:
        candidates = answer.get("candidates", [])
        cells = {
            **answer,
            "image": _absolute(answer["image"]),
            "probability": candidates[0]["probability"] if answer.get("writer") else None,
            "candidates": "; ".join(
                f"{candidate['writer']} ({candidate['probability']:.2f})" for candidate in candidates
            ),
            "model": self.model,
        }
        return ["" if cells.get(name) is None else str(as_cell(cells[name])) for name in COLUMNS]


def _padded(row: Row) -> Row:
    return row + [""] * (len(COLUMNS) - len(row))


def _same_page(old: Row, new: Row) -> bool:
    """A row with no page stands for the whole file."""
    return old[PAGE] in ("", new[PAGE])


def _is_corrected(row: Row) -> bool:
    """A model names its first candidate, with a probability, or nobody."""
    writer = cell_text(row[WRITER])
    return not (writer and cell_text(row[CANDIDATES]).startswith(f"{writer} (")) if row[PROBABILITY] else bool(writer)


def _absolute(image: str) -> str:
    return str(Path(image).resolve())
