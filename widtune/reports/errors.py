"""The test pages that the winner got wrong or left unnamed, each beside its writer's hand and the likeliest."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from widtune.evaluation.protocols import Outcome
from widtune.reports.templates import render
from widtune.reports.text import write_csv
from widtune.training.finishing import ModelBuilder

PICTURED = 30
COLUMNS = ("source", "writer", "best", "rank", "named", "same_sheet")


def write_errors(folder: Path, outcomes: Sequence[Outcome], pictures_from: ModelBuilder | None) -> None:
    """Without `pictures_from`, the report holds no handwriting."""
    missed = (outcome for outcome in outcomes if outcome.rank != 1 or not outcome.named)
    wrong = sorted(missed, key=lambda outcome: (outcome.rank == 1, not outcome.named))
    errors: list[dict[str, Any]] = [
        {**asdict(outcome.entry), "best": outcome.best, "rank": outcome.rank, "named": outcome.named}
        for outcome in wrong
    ]
    if pictures_from and errors:
        data = pictures_from.data
        known = {entry.writer: page for entry, page in data.train}
        shown = {error["digest"]: error for error in errors[:PICTURED]}
        for sample in pictures_from.samples("test"):
            if error := shown.get(sample.entry.digest):
                pages = (data.preparation.apply(sample.images()), known[error["writer"]], known[error["best"]])
                error["pictures"] = [255 - page.pixels[:200, :480] for page in pages]
    folder.mkdir(parents=True, exist_ok=True)
    html = render("errors.html", title="The winner's errors", errors=errors, queries=len(outcomes))
    (folder / "errors.html").write_text(html, encoding="utf-8")
    with (folder / "errors.csv").open("w", newline="", encoding="utf-8") as file:
        write_csv(file, [COLUMNS, *([error[name] for name in COLUMNS] for error in errors)])
