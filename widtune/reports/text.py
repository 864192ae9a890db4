"""Figures as people read them, and text that stays text in a spreadsheet."""

import csv
import html
import re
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


def as_markdown(text: str) -> str:
    """Text that shows as it is, with no link or picture made of it."""
    return re.sub(r"[][*_`\\!#|]", r"\\\g<0>", html.escape(text, quote=False))


def as_cell(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. Manifests read that back."""
    return f"'{value}" if isinstance(value, str) and value.lstrip("'").startswith(tuple("=+-@\t\r")) else value


def write_csv(file: TextIO, rows: Iterable[Sequence[Any]]) -> None:
    csv.writer(file).writerows(map(as_cell, row) for row in rows)
