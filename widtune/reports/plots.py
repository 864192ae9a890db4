"""What a search leaves in its parent run: score against each setting, or a paper's table and figure."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from widtune.evaluation.effects import Effect
from widtune.reports.templates import render
from widtune.reports.text import settings_line, write_csv


def plot_settings(
    folder: Path,
    title: str,
    effects: Mapping[str, Effect],
    trials: Sequence[Mapping[str, Any]],
    base: Mapping[str, Any] | None,
) -> None:
    """One picture a setting, of trials at equal budget: the whole model's validation score, and its net's alone."""
    (folder / "settings").mkdir(exist_ok=True)
    for name, effect in effects.items():
        if not (tried := [trial for trial in trials if name in trial["settings"]]):
            continue
        values = [trial["settings"][name] for trial in tried]
        numeric = all(isinstance(value, int | float) for value in values)
        labels = list(dict.fromkeys(map(_label, sorted(values, key=None if numeric else str))))
        figure = Figure((9, 3.9), layout="constrained")
        for axes, score, heading in zip(
            figure.subplots(1, 2), ("top1", "net_top1"), ("Whole model", "Net alone"), strict=True
        ):
            for won, label, marker, area in ((False, "trial", "o", 40), (True, "winner", "*", 220)):
                chosen = [trial for trial in tried if trial["winner"] == won and trial[score] is not None]
                places = [labels.index(_label(trial["settings"][name])) for trial in chosen]
                scores = [100 * trial[score] for trial in chosen]
                axes.scatter(places, scores, area, marker=marker, label=label, clip_on=False, zorder=3)
            if base:
                axes.axhline(100 * base["top1"], color="grey", linestyle="--", label="base")
            axes.set(title=heading, xlabel=name, ylabel="Validation top-1 (%)", xlim=(-0.5, len(labels) - 0.5))
            axes.set_ylim(np.clip(axes.get_ylim(), 0, 100).tolist())
            axes.set_xticks(range(len(labels)), labels, rotation=45 * (len(labels) > 6), parse_math=False)
            axes.grid(alpha=0.3)
        figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
        figure.suptitle(f"{title}: {tried[0]['queries']} queries\n{effect['sentence']}", size=10, parse_math=False)
        figure.savefig(folder / "settings" / f"{name}.png", dpi=100)


def write_table(folder: Path, title: str, table: Sequence[Mapping[str, Any]]) -> None:
    """A grid's test scores as JSON, CSV, HTML and a figure."""
    names = list(dict.fromkeys(name for row in table for name in row["settings"]))
    figures = ["top1", "deviation", "top10", "published_top1", "published_top10", "queries", "writers", "note"]
    (folder / "table.json").write_text(json.dumps(table, indent=1))
    (folder / "table.html").write_text(render("table.html", title=title, names=names, table=table), encoding="utf-8")
    with (folder / "table.csv").open("w", newline="", encoding="utf-8") as file:
        rows = [[*map(row["settings"].get, names), *map(row.get, figures), *row.get("interval", ())] for row in table]
        write_csv(file, [[*names, *figures, "low", "high"], *rows])
    if scored := [row for row in table if row["top1"] is not None]:
        _plot_table(title, names, scored).savefig(folder / "figure.png", dpi=100)


def _plot_table(title: str, names: list[str], rows: list[Mapping[str, Any]]) -> Figure:
    """Curves over the first numeric setting that every row has. Without one, a point for each row."""
    across = next(
        (name for name in names if all(type(row["settings"].get(name)) in (int, float) for row in rows)), None
    )
    across = across if across and len({row["settings"][across] for row in rows}) > 2 else None
    series: dict[str, list[tuple[Any, Mapping[str, Any]]]] = {}
    for place, row in enumerate(rows):
        label = (
            settings_line({name: value for name, value in row["settings"].items() if name != across}) if across else ""
        )
        series.setdefault(label or "ours", []).append((row["settings"][across] if across else place, row))
    figure = Figure((8, 4.5 if across else 6.5), layout="constrained")
    axes = figure.subplots()
    for label, points in series.items():
        spans = [
            [max(0, 100 * sign * (row["interval"][end] - row["top1"])) for _, row in points]
            for end, sign in ((0, -1), (1, 1))
        ]
        axes.errorbar(
            [x for x, _ in points],
            [100 * row["top1"] for _, row in points],
            spans,
            fmt="o-" if across else "o",
            capsize=3,
            label=label,
        )
    if published := [
        (x, 100 * row["published_top1"]) for points in series.values() for x, row in points if "published_top1" in row
    ]:
        axes.scatter(*zip(*published, strict=True), marker="D", color="black", label="published")
    if not across:
        axes.set_xticks(
            range(len(rows)),
            [settings_line(row["settings"]) for row in rows],
            rotation=60,
            ha="right",
            fontsize=7,
            parse_math=False,
        )
    axes.set(xlabel=across, ylabel="Test top-1 (%), with its 95% interval")
    axes.set_ylim(np.clip(axes.get_ylim(), 0, 100).tolist())
    axes.set_title(title, parse_math=False)
    axes.grid(alpha=0.3)
    axes.legend()
    return figure


def _label(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)[:40]
