"""A search in MLflow: one parent run, and a child for each trial. Every write here can safely be repeated."""

import json
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mlflow.entities import Metric, Param, Run, RunTag

from widtune.tracking.tracker import Tracker

STATUS = {
    "running": "RUNNING",
    "finished": "FINISHED",
    "pruned": "FINISHED",
    "out of time": "FINISHED",
    "failed": "FAILED",
    "killed": "KILLED",
}
"""MLflow has too few statuses to tell these apart, so the `outcome` tag and the run's name carry them too."""

DESCRIPTION = "mlflow.note.content"
EFFECT = "mlflow.widtune.effect."
"""Begins the tags that hold JSON for `runs`. The UI leaves out those that begin with its own name."""

Point = tuple[str, int, float]
"""A metric's name, step and value."""


def flat_metrics(figures: Mapping[str, Any], prefix: str = "") -> dict[str, float]:
    """Nested figures as MLflow's flat metrics: `test_top1`, `test_low`, `test_other_sheet_top1`."""
    flat: dict[str, float] = {}
    for name, value in figures.items():
        if isinstance(value, Mapping):
            flat |= flat_metrics(value, f"{prefix}{name}_")
        elif name == "interval":
            flat |= {f"{prefix}low": value[0], f"{prefix}high": value[1]}
        elif isinstance(value, int | float):
            flat[f"{prefix}{name}"] = float(value)
    return flat


class SearchLog:
    def __init__(self, tracker: Tracker, search: str, model: str, tags: Mapping[str, str]) -> None:
        self.tracker, self.client = tracker, tracker.client
        self._tags = {**tags, "widtune.search": search, "widtune.model": model}
        self._runs: dict[str, str] = {}
        self._logged: dict[str, set[tuple[str, int]]] = {}

    def write(
        self,
        key: str,
        name: str,
        outcome: str,
        *,
        params: Mapping[str, Any] | None = None,
        points: Sequence[Point] = (),
        tags: Mapping[str, str] | None = None,
    ) -> str:
        """Bring a run up to this state, and return its id. The `key` is `search`, or a trial's number."""
        try:
            run = self._run(key, name)
            now = int(time.time() * 1000)
            fresh = [
                Metric(metric, value, now, step)
                for metric, step, value in points
                if (metric, step) not in self._logged[key]
            ]
            title = name if outcome in ("running", "finished") else f"{name} ({outcome})"
            all_tags = {**(tags or {}), "outcome": outcome, **(self._signs_of_life() if key == "search" else {})}
            self.client.log_batch(
                run,
                fresh,
                [Param(param, _text(value)) for param, value in (params or {}).items()],
                [RunTag(tag, value[:4000]) for tag, value in all_tags.items()],
            )
            self._logged[key] |= {(metric.key, metric.step) for metric in fresh}
            self.client.update_run(run, STATUS[outcome], title)
            if outcome != "running":
                self.client.set_terminated(run, STATUS[outcome])
        except BaseException:
            # The server may have taken a write whose answer was lost. Next time, ask what it holds.
            self._runs.pop(key, None)
            raise
        return run

    def attach(self, folder: Path) -> None:
        self.client.log_artifacts(self._run("search", ""), str(folder))

    def _signs_of_life(self) -> dict[str, str]:
        return {"widtune.place": self.tracker.place, "widtune.heartbeat": str(int(time.time()))}

    def _run(self, key: str, name: str) -> str:
        if key not in self._runs:
            search = self._tags["widtune.search"]
            found = self.tracker.find_runs(f"tags.`widtune.search` = '{search}' and tags.`widtune.run` = '{key}'", 1)
            if not found:
                own = self._signs_of_life() if key == "search" else {"mlflow.parentRunId": self._run("search", "")}
                tags = {**self._tags, **own, "widtune.run": key}
                found = [self.client.create_run(self.tracker.experiment, tags=tags, run_name=name or None)]
            run = found[0].info.run_id
            history = (self.client.get_metric_history(run, metric) for metric in found[0].data.metrics)
            self._logged[key] = {(metric.key, metric.step) for curve in history for metric in curve}
            self._runs[key] = run
        return self._runs[key]


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def trial_runs(tracker: Tracker, model: str | None) -> list[dict[str, Any]]:
    """The trials of each model's latest search, the best first."""
    searches: dict[str, Run] = {}
    for run in tracker.find_runs("tags.`widtune.run` = 'search'"):
        searches.setdefault(run.data.tags["widtune.model"], run)
    return [
        row
        for name, search in searches.items()
        if model in (None, name)
        for row in sorted(
            _trial_rows(tracker, search),
            key=lambda row: (
                not row["winner"],
                row["outcome"] != "finished",
                row["rank"] or 0,
                -(row["top1"] or 0),
                row["trial"],
            ),
        )
    ]


def _trial_rows(tracker: Tracker, search: Run) -> list[dict[str, Any]]:
    tags = search.data.tags
    effects = {tag.removeprefix(EFFECT): json.loads(tags[tag]) for tag in sorted(tags) if tag.startswith(EFFECT)}
    return [
        {
            "model": run.data.tags["widtune.model"],
            "trial": int(run.data.tags["widtune.run"]),
            "outcome": run.data.tags.get("outcome"),
            "winner": run.data.tags.get("winner") == "true",
            "rank": int(run.data.metrics.get("rank", 0)) or None,
            **_validation(run),
            "seconds": run.data.metrics.get("seconds"),
            "cpu_a_page": run.data.metrics.get("cpu_a_page"),
            "base_top1": search.data.metrics.get("base_top1"),
            "settings": json.loads(run.data.tags.get("searched", "{}")),
            "reason": run.data.tags.get("reason"),
            "synthetic": run.data.tags.get("synthetic") == "true",
            "run_id": run.info.run_id,
            "effects": effects if run.data.tags.get("winner") == "true" else {},
            "effects_measured": tags.get("effects_measured"),
        }
        for run in tracker.find_runs(f"tags.`mlflow.parentRunId` = '{search.info.run_id}'")
    ]


def _validation(run: Run) -> dict[str, Any]:
    """Runs in workspaces of the first release hold all of these as metrics that begin with `kept_`."""
    metrics = run.data.metrics
    released = {
        "interval": [metrics.get("kept_low"), metrics.get("kept_high")],
        "queries": int(metrics.get("kept_queries", 0)),
    }
    scores = {name: metrics.get(f"kept_{name}", metrics.get(name)) for name in ("top1", "net_top1")}
    return scores | released | json.loads(run.data.tags.get("validation", "{}"))
