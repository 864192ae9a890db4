"""A grid's results as a paper's table, with the published figures beside ours."""

from statistics import fmean, stdev
from typing import Any

from widtune.evaluation.significance import true_difference
from widtune.search.journal import Journal
from widtune.search.proposer import seeded
from widtune.search.space import Published


def grid_table(journal: Journal, layouts: dict[str, str]) -> list[dict[str, Any]]:
    """A row for each cell and count of test patches. Cells that are the same model share one trial."""
    trials = {trial.config.canonical(): trial for trial in journal.trials}
    table = []
    for values in journal.space.grid_cells():
        configs = seeded(journal, values)
        runs = [trials[config.canonical()] for config in configs if config.canonical() in trials]
        scored = [trial for trial in runs if trial.rows]
        if not scored:
            table.append({"settings": values, "top1": None, "note": runs[0].reason if runs else "not run"})
        for rows in zip(*(trial.rows for trial in scored), strict=True):
            swept: dict[str, Any] = {name: rows[0][name] for name in journal.space.sweep if name in rows[0]}
            row = {"settings": {**values, **swept}, **_pooled(rows), "trials": [trial.number for trial in scored]}
            notes = ["stopped early by --minutes"] * any(trial.outcome == "out of time" for trial in scored)
            notes += [f"the same model as trial {scored[0].number}"] * (scored[0].values != values)
            settings = {**configs[0].model_dump(mode="json"), **swept}
            layout = "+".join(layouts[name] for name in (settings["subset"] or "+".join(layouts)).split("+"))
            for published in journal.space.published:
                if published.layout == layout and published.where.items() <= settings.items():
                    row |= _beside(row, published)
                    notes += [f"published on {published.writers} writers, here {row['writers']}"] * (
                        published.writers != row["writers"]
                    )
            table.append({**row, "note": "; ".join(notes)})
    return table


def _pooled(rows: tuple[dict[str, Any], ...]) -> dict[str, Any]:
    """Over several seeds, the mean and the deviation between them."""
    if len(rows) == 1 or rows[0]["top1"] is None:
        return rows[0]
    return {
        **{name: fmean(row[name] for row in rows) for name in ("top1", "top10")},
        **{name: rows[0][name] for name in ("queries", "writers")},
        "interval": [fmean(row["interval"][end] for row in rows) for end in (0, 1)],
        "deviation": stdev(row["top1"] for row in rows),
        "seeds": len(rows),
    }


def _beside(row: dict[str, Any], published: Published) -> dict[str, Any]:
    figures: dict[str, Any] = {"published_top1": published.top1 / 100}
    figures |= {"published_top10": published.top10 / 100} if published.top10 else {}
    if (rival := published.rival) and published.writers == row["writers"] and "repeats" in row:
        ours, theirs = (
            (row["top1"], row["deviation"], row["repeats"]),
            (rival.top1 / 100, rival.deviation / 100, rival.runs),
        )
        figures |= {"rival": rival.name, "difference_to_rival": list(true_difference(ours, theirs))}
    return figures
