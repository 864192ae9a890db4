"""The groups of a box of scans, as one page on which a person checks and corrects them."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np

from widtune.recognition.gallery import Gallery
from widtune.reports.templates import render

CHUNK = 1024


def groups_report(
    table: Sequence[Sequence[Any]],
    pages: Sequence[Mapping[str, Any]],
    read: Sequence[tuple[Gallery, bytes]],
    folder: str,
) -> str:
    """`table` is the CSV file that the page saves, corrected. `read` has each page's embedding and a line of it."""
    rows = {(row[0], row[1]): place for place, row in enumerate(table[1:])}
    groups, embedded = [page["group"] for page in pages], [row for row, _ in read]
    fits, nearest = _fits(groups, Gallery.joined(embedded).vectors()) if read else ([], [])
    shown = [
        {
            "row": rows[str(Path(page["image"]).resolve()), page["page"]],
            "name": "/".join(Path(page["image"]).parts[-2:]) + f", page {page['page']}" * (page["page"] > 1),
            "line": base64.b64encode(line).decode(),
            "hands": "note" in page,
            "margin": round(float(fit), 3),
            "nearest": near,
        }
        for page, (_, line), fit, near in zip(pages, read, fits, nearest, strict=True)
    ]
    script = resources.files("widtune.reports").joinpath("html/groups.js").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    data = {"header": table[0], "rows": table[1:], "pages": shown}
    return render("groups.html", title=f"The hands in {folder}", data=data, script=script, script_digest=digest)


def _fits(groups: Sequence[int | None], vectors: np.ndarray) -> tuple[list[float], list[int | None]]:
    """For each page: by how much it is more like the rest of its group than like any other group, and which that is."""
    members = defaultdict(list)
    for place, group in enumerate(groups):
        members[group].append(place)
    numbers = [group for group in members if group is not None]
    means = np.array([vectors[members[group]].mean(axis=0) for group in numbers]).reshape(-1, vectors.shape[1])
    columns, margins, nearest = {group: column for column, group in enumerate(numbers)}, [], []
    for start in range(0, len(vectors), CHUNK):
        for group, similarity in zip(groups[start:], vectors[start : start + CHUNK] @ means.T, strict=False):
            own, size = 0.0, len(members[group])
            if group is not None:
                own = (similarity[columns[group]] * size - 1) / (size - 1) if size > 1 else 1
                similarity[columns[group]] = -1
            rival = similarity.max(initial=-1)
            margins.append(own - max(rival, 0))
            nearest.append(numbers[similarity.argmax()] if rival > -1 else None)
    return margins, nearest
