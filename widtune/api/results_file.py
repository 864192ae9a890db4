"""The CSV file of `identify --out`. It can be continued, and once corrected it is a manifest for `enroll`."""

import csv
import io
from pathlib import Path
from typing import Any, Self

from widtune.data_prep.errors import WidtuneError
from widtune.reports.text import write_csv

COLUMNS = ["image", "page", "writer", "probability", "reason", "candidates", "error", "model"]


class ResultsFile:
    def __init__(self, path: Path, model: str) -> None:
        self.path, self.model = path, model
        content = path.read_bytes() if path.exists() else b""
        rows = list(csv.reader(io.StringIO(content.decode("utf-8-sig", "surrogateescape"), newline="")))
        if rows and rows[0][: len(COLUMNS)] != COLUMNS:
            raise WidtuneError(f"{path} exists, and its columns are not {','.join(COLUMNS)}. Choose another file.")
        self._rows = [row for row in rows[1:] if row]
        if self._rows and not content.endswith(b"\n") and len(self._rows[-1]) < len(COLUMNS):
            # Cut off in mid-write. The file's other pages go too, so that it is read again whole.
            self._rows = [row for row in self._rows[:-1] if row[0] != self._rows[-1][0]]
        self._header = rows[0] if rows else COLUMNS
        # A file that could not be read at all is tried again, unless someone has since named its writer.
        self._done = {row[0] for row in self._rows if any(row[1:3])}

    def has(self, image: str) -> bool:
        return _absolute(image) in self._done

    def __enter__(self) -> Self:
        partial = self.path.with_name(f".{self.path.name}.partial")
        with partial.open("w", newline="", encoding="utf-8-sig", errors="surrogateescape") as file:
            csv.writer(file).writerows(
                [self._header, *(row for row in self._rows if row[0] in self._done or not Path(row[0]).exists())]
            )
        partial.replace(self.path)
        self._file = self.path.open("a", newline="", encoding="utf-8", errors="surrogateescape")
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add(self, answers: list[dict[str, Any]]) -> None:
        """The pages of one file, in one write."""
        text = io.StringIO()
        write_csv(text, map(self._row, answers))
        self._file.write(text.getvalue())
        self._file.flush()

    def _row(self, answer: dict[str, Any]) -> list[Any]:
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
        return [cells.get(name) for name in COLUMNS]


def _absolute(image: str) -> str:
    return str(Path(image).resolve())
