"""The CSV file of `cluster --out`. Once corrected it is a manifest, and `--known` for the next run."""

import io
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.layouts.manifest import read_table
from widtune.data_prep.names import label, spelled_on_disk
from widtune.reports.text import write_csv

COLUMNS = ("image", "page", "group", "writer", "note", "check")
"""`check` is a sum of the group and the writer as they were proposed. It shows which rows a person has changed."""

type Place = tuple[Path, int]


def rows_of(path: Path) -> dict[Place, dict[str, str]]:
    """By file and page. Empty for any source but such a file."""
    rows = [row for _, row in read_table(path) if "group" in row] if path.is_file() else []
    # A table with blank cells comes back from pandas with its whole numbers as 1.0.
    rows = [row | {"group": row["group"].removesuffix(".0")} for row in rows]
    return {
        (
            spelled_on_disk(path.parent / row["image"].replace("\\", "/")).resolve(),
            int(float(row.get("page") or 1)),
        ): row
        for row in rows
    }


def check_replaceable(out: Path, known: Path | None) -> None:
    if not out.parent.is_dir():
        raise WidtuneError(f"There is no folder {out.parent} to write {out.name} in.")
    if out.exists() and not (known and known.exists() and known.samefile(out) and rows_of(out)):
        try:
            rows = rows_of(out).values()
        except WidtuneError, ValueError:
            rows = {}.values()
        if not rows or any(_is_corrected(row) for row in rows):
            advice = f"Add --known {out} to build on it, or choose" if rows else "Choose"
            raise WidtuneError(f"{out} holds work that would be lost. {advice} another file.")


def table_of(pages: Sequence[Mapping[str, Any]], earlier: Mapping[Place, Mapping[str, str]]) -> list[list[Any]]:
    """With its header. Columns that a person added to the `earlier` file stay, and so do its rows of other pages."""
    own = list(dict.fromkeys(name for row in earlier.values() for name in row if name and name not in COLUMNS))
    rows: dict[Place, Mapping[str, Any]] = {}
    for page in pages:
        place = (Path(page["image"]).resolve(), page.get("page", 1))
        cells = {name: "" if page.get(name) is None else str(page[name]) for name in ("group", "writer")}
        old = earlier.get(place, {})
        if "error" in page and old:
            continue
        check = "corrected" if old and _is_corrected(old) else _check(cells)
        rows[place] = {**old, **cells, "note": page.get("error") or page.get("note"), "check": check}
    rows |= {place: row for place, row in earlier.items() if place not in rows}
    return [
        [*COLUMNS, *own],
        *(
            [str(file), number, *(row.get(name) or "" for name in (*COLUMNS[2:], *own))]
            for (file, number), row in rows.items()
        ),
    ]


def as_csv(table: Sequence[Sequence[Any]]) -> bytes:
    write_csv(text := io.StringIO(), table)
    return text.getvalue().encode("utf-8-sig", "surrogateescape")


def _check(row: Mapping[str, str]) -> str:
    return f"c{zlib.crc32(repr([row.get('group', ''), label(row.get('writer', ''))]).encode()):08x}"


def _is_corrected(row: Mapping[str, str]) -> bool:
    return row.get("check") != _check(row) or any(cell for name, cell in row.items() if name not in COLUMNS)
