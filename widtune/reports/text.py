"""Figures as people read them, and text that stays text in a spreadsheet."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TextIO


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def with_interval(figures: Mapping[str, Any] | None, name: str = "top1") -> str:
    if not figures or figures.get(name) is None:
        return "not measured"
    low, high = figures["interval"]
    return f"{percent(figures[name])} (95% interval {percent(low)} to {percent(high)}, {figures['queries']} queries)"


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s"


def settings_line(values: Mapping[str, Any]) -> str:
    return " ".join(
        f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}" for name, value in values.items()
    )


def write_csv(file: TextIO, rows: Iterable[Sequence[Any]]) -> None:
    """A cell that a spreadsheet would run as a formula gets a leading apostrophe. Manifests read that back."""
    csv.writer(file).writerows(
        [
            f"'{cell}" if isinstance(cell, str) and cell.lstrip("'").startswith(tuple("=+-@\t\r")) else cell
            for cell in row
        ]
        for row in rows
    )
