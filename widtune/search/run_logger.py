"""Keeps MLflow in step with the journal, from a thread, so that a slow or absent server stalls no trial."""

import json
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from urllib.parse import quote

import widtune
from widtune.reports.text import as_markdown, percent, settings_line, with_interval
from widtune.search.journal import Journal, TrialRecord
from widtune.tracking.runs import DESCRIPTION, EFFECT, Point, SearchLog, flat_metrics
from widtune.tracking.tracker import Tracker

HEARTBEAT_SECONDS = 60
RETRY_SECONDS = 5


class RunLogger:
    def __init__(self, tracker: Tracker, journal: Journal, synthetic: bool) -> None:
        self.journal, self.synthetic = journal, synthetic
        tags = {
            "data": "+".join(journal.data),
            "data_hash": "+".join(journal.data.values()),
            "code_version": code_version(),
            "synthetic": json.dumps(synthetic),
        }
        self.log = SearchLog(tracker, journal.id, journal.model, tags)
        self.lagging = False
        self._shown: dict[int, object] = {}
        self._changed = threading.Event()

    def poke(self) -> None:
        self._changed.set()

    def sync(self, outcome: str = "running", reason: str | None = None) -> str:
        """Write what has changed. Returns the id of the parent run."""
        journal = self.journal
        params = {"space": journal.space_name, "seed": journal.seed, "query": journal.space.query}
        params |= {"from": journal.parent} if journal.parent else {}
        points = [(name, 0, value) for name, value in flat_metrics(journal.scores or {}).items()]
        points += [("base_top1", 0, bar.kept["top1"])] if (bar := journal.bar) else []
        tags = {"reason": reason} if reason else {}
        if journal.winner is not None:
            tags["best_config"] = json.dumps(journal.record(journal.winner).values)
            tags[DESCRIPTION] = self._description()
            tags |= {EFFECT + name: json.dumps(effect) for name, effect in journal.effects().items()}
            tags["effects_measured"] = journal.budget_compared()
        name = f"{journal.model} search" + " (synthetic)" * self.synthetic
        search = self.log.write("search", name, "running", params=params, points=points, tags=tags)
        # Places are final only once there is a winner, and a metric is written once.
        order = [] if journal.winner is None else [journal.winner, *(one.number for one in journal.ranking())]
        places = {number: at for at, number in enumerate(dict.fromkeys(order), 1)}
        for trial in [*journal.trials, *([bar] if bar and journal.winner == bar.number else [])]:
            state = (
                trial.outcome,
                len(trial.reports),
                journal.winner,
                trial.number == journal.winner and journal.version,
            )
            if self._shown.get(trial.number) != state:
                self._write_trial(trial, places.get(trial.number), search)
                self._shown[trial.number] = state
        return self.log.write("search", name, outcome)

    @contextmanager
    def following(self) -> Iterator[None]:
        stop = threading.Event()

        def follow() -> None:
            while not stop.is_set():
                self._changed.clear()
                try:
                    self.sync()
                    self.lagging = False
                except Exception:  # Nothing is lost: the journal has it, and the last `sync` raises.
                    self.lagging = True
                self._changed.wait(RETRY_SECONDS if self.lagging else HEARTBEAT_SECONDS)
                stop.wait(1)

        thread = threading.Thread(target=follow, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            self.poke()
            thread.join()

    def _description(self) -> str:
        journal = self.journal
        assert journal.winner is not None and journal.scores
        winner, bar = journal.record(journal.winner), journal.bar
        settings = as_markdown(settings_line(winner.values) or "as given")
        lines = [
            f"None of {len(journal.trials)} trials beat base beyond noise, so base is registered with the collection."
            if winner is bar
            else f"Trial {winner.number} won, of {len(journal.trials)}: {settings}.",
            f"Validation top-1 {with_interval(winner.kept)}. Base: {percent(bar.kept['top1'] if bar else None)}.",
            f"Test top-1 {with_interval(journal.scores['test'])}. {self._model_link()}",
        ]
        if effects := [f"- {as_markdown(effect['sentence'])}" for effect in journal.effects().values()]:
            lines += [f"What mattered to validation top-1, {journal.budget_compared()}:", "\n".join(effects)]
        return "\n\n".join(lines)

    def _model_link(self) -> str:
        model, version = self.journal.model, self.journal.version
        return (
            f"Its model is [{as_markdown(model)}/{version}](#/models/{quote(model)}/versions/{version})."
            if version
            else ""
        )

    def _write_trial(self, trial: TrialRecord, place: int | None, search: str) -> None:
        outcome, reports, won = trial.outcome, list(trial.reports), trial.number == self.journal.winner
        points: list[Point] = [("rank", 0, place)] if place else []
        for report in reports:
            points += [("loss", step, loss) for step, loss in report["losses"]]
            figures = {name: report["kept"].get(name) for name in ("top1", "net_top1", "smooth", "cpu_a_page")}
            figures |= {"megapixels_seen": report["megapixels"], "seconds": report["seconds"]}
            points += [(name, report["step"], value) for name, value in flat_metrics(figures).items()]
        for row in trial.rows:
            points += [(name, row.get("query_patches", 0), value) for name, value in flat_metrics(row, "test_").items()]
        params = trial.config.model_dump(mode="json", exclude=trial.config.unused)
        tags = {"searched": json.dumps(trial.values), "winner": json.dumps(won)}
        tags |= {"reason": trial.reason} if trial.reason else {}
        about = [
            f"{as_markdown(settings_line(trial.values) or ('As given' if trial.number >= 0 else 'Base, unchanged'))}."
        ]
        if reports:
            kept = reports[-1]["kept"]
            tags["validation"] = json.dumps({name: kept[name] for name in ("interval", "queries")})
            about += [f"Validation top-1 {with_interval(kept)}, after {reports[-1]['progress']:.0%} of its budget."]
        if not self.journal.space.seeds and len(repeats := self.journal.repeats(trial)) > 1:
            about += [f"With a second seed, {percent(repeats[1].kept['top1'])}."]
        link = f"[its search](#/experiments/{self.log.tracker.experiment}/runs/{search})"
        about += [f"It won {link}. {self._model_link()}" if won else f"See {link} for what mattered."]
        tags[DESCRIPTION] = " ".join(about)
        # A name shows whichever columns the table has.
        name = trial.name + (f": {percent(trial.kept['top1'])}" if outcome == "finished" else "") + " (winner)" * won
        self.log.write(str(trial.number), name, outcome, params=params, points=points, tags=tags)


def code_version() -> str:
    """The package's version, with the commit where it was installed from git or runs in a checkout."""
    version, root = metadata.version("widtune"), Path(widtune.__file__).parents[1]
    origin = json.loads(metadata.distribution("widtune").read_text("direct_url.json") or "{}")
    commit = origin.get("vcs_info", {}).get("commit_id", "")[:12]
    if not commit and (root / ".git").exists():
        with suppress(OSError):
            command = ["git", "-C", str(root), "describe", "--always", "--dirty"]
            commit = subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()
    return f"{version}+{commit}" if commit else version
