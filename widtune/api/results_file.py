"""The CSV file of `identify --out`. It can be continued, and once corrected it is a manifest for `enroll`."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.layouts.manifest import cell_text
from widtune.reports.text import as_cell

FIRST = ["image", "page", "writer", "probability", "reason", "error", "model"]
PACKED = "candidates"
"""The first release's one column for them all, as `007 (0.97); 012 (0.01)`."""
OURS = re.compile("|".join([*FIRST, r"(candidate|probability)_\d+"]))

type Row = dict[str, str]


def columns(top: int) -> list[str]:
    return [*FIRST, *(f"{name}_{place}" for place in range(1, top + 1) for name in ("candidate", "probability"))]


def row_of(answer: Mapping[str, Any], model: str) -> Row:
    candidates = answer.get("candidates", [])
    cells = {
        **{name: answer.get(name) for name in FIRST},
        "image": _absolute(answer["image"]) if isinstance(answer["image"], str) else "-",
        "reason": "; ".join(filter(None, (answer.get("reason"), answer.get("note")))),
        "probability": candidates[0]["probability"] if answer.get("writer") else None,
        "model": model,
    }
    for place, candidate in enumerate(candidates, 1):
        cells |= {f"candidate_{place}": candidate["writer"], f"probability_{place}": candidate["probability"]}
    return {name: "" if cell is None else str(as_cell(cell)) for name, cell in cells.items()}


class ResultsFile:
    """Another model's answers are replaced. What a person has corrected, or put in columns of their own, stays."""

    def __init__(self, path: Path, model: str, top: int) -> None:
        self.path, self.model = path, model
        content = path.read_bytes() if path.exists() else b""
        text = io.StringIO(content.decode("utf-8-sig", "surrogateescape"), newline="")
        header, *lines = [line for line in csv.reader(text) if any(line)] or [FIRST]
        if not set(FIRST) <= set(header):
            raise WidtuneError(f"{path} exists, and its columns are not {','.join(FIRST)}. Choose another file.")
        # A person's own column may have no name, or one that another has.
        header += [""] * (max(map(len, lines), default=0) - len(header))
        keys = [name if name not in header[:place] else f"\0{place}" for place, name in enumerate(header)]
        rows = [_unpacked(dict.fromkeys(keys, "") | dict(zip(keys, line, strict=False))) for line in lines]
        cut = None
        if lines and not content.endswith(b"\n") and len(lines[-1]) < len(header):
            # Cut off in mid-write. The file's other pages go too, so that it is read again whole.
            cut = rows.pop()["image"]
            rows = [row for row in rows if row["image"] != cut or _is_corrected(row)]
        names = [*columns(top), *(name for row in rows for name in row if OURS.fullmatch(name))]
        self._header = {name: name for name in names} | {
            key: name for key, name in zip(keys, header, strict=True) if key != PACKED
        }
        self._rows: dict[str, list[Row]] = {}
        for row in rows:
            self._put(row)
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
        for row in (row_of(answer, self.model) for answer in answers):
            if not any(_is_corrected(old) for old in self._rows.get(row["image"], []) if _same_page(old, row)):
                csv.DictWriter(text, self._header).writerow(self._put(row))
        self._file.write(text.getvalue())
        self._file.flush()

    def notes(self) -> list[str]:
        older = [row for rows in self._rows.values() for row in rows if row["model"] != self.model]
        corrected = sum(map(_is_corrected, older))
        notes = {
            f"rows of {self.path} were corrected by hand, and are kept as they are.": corrected,
            f"rows of {self.path} still hold another model's answers.": len(older) - corrected,
        }
        return [f"{count} {note}" for note, count in notes.items() if count]

    def _is_stale(self, row: Row) -> bool:
        """A file that could not be read at all is tried again too."""
        return not _is_corrected(row) and (row["model"] != self.model or not row["page"])

    def _put(self, row: Row) -> Row:
        rows = self._rows.setdefault(row["image"], [])
        for place, old in enumerate(rows):
            if _same_page(old, row) and not _is_corrected(old):
                rows[place] = row = row | {
                    name: cell for name, cell in old.items() if cell and not OURS.fullmatch(name)
                }
                return row
        rows.append(row)
        return row

    def _rewrite(self) -> None:
        partial = self.path.with_name(f".{self.path.name}.partial")
        with partial.open("w", newline="", encoding="utf-8-sig", errors="surrogateescape") as file:
            csv.DictWriter(file, self._header).writerows(
                [self._header, *(row for rows in self._rows.values() for row in rows)]
            )
        partial.replace(self.path)


def _unpacked(row: Row) -> Row:
    for place, (writer, probability) in enumerate(
        re.findall(r"(.+?) \(([\d.]+)\)(?:; |$)", cell_text(row.pop(PACKED, ""))), 1
    ):
        row |= {f"candidate_{place}": as_cell(writer), f"probability_{place}": probability}
    return row


def _same_page(old: Row, new: Row) -> bool:
    """A row with no page stands for the whole file."""
    return old["page"] in ("", new["page"])


def _is_corrected(row: Row) -> bool:
    """A model names its first candidate, with a probability, or nobody."""
    writer = cell_text(row["writer"])
    return writer != cell_text(row.get("candidate_1", "")) if row["probability"] else bool(writer)


def _absolute(image: str) -> str:
    return str(Path(image).resolve())
