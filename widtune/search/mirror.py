"""Keeps MLflow in step with the journal, from a thread, so that a slow or absent server stalls no trial."""

import json
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path

import widtune
from widtune.search.journal import Journal, TrialRecord
from widtune.tracking.runs import Point, SearchLog, flat_metrics
from widtune.tracking.tracker import Tracker

HEARTBEAT_SECONDS = 60
RETRY_SECONDS = 5


class Mirror:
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
        tags = {"reason": reason} if reason else {}
        if journal.winner is not None:
            tags["best_config"] = json.dumps(journal.trials[journal.winner].values)
        name = f"{journal.model} search" + " (synthetic)" * self.synthetic
        self.log.write("search", name, "running", params=params, points=points, tags=tags)
        for trial in list(journal.trials):
            state = (trial.outcome, len(trial.reports), trial.number == journal.winner)
            if self._shown.get(trial.number) != state:
                self._write_trial(trial)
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

    def _write_trial(self, trial: TrialRecord) -> None:
        outcome, reports, won = trial.outcome, list(trial.reports), trial.number == self.journal.winner
        points: list[Point] = []
        for report in reports:
            points += [("loss", step, loss) for step, loss in report["losses"]]
            figures = {name: report[name] for name in ("top1", "net_top1", "smooth", "megapixels", "seconds")}
            metrics = flat_metrics({**figures, "kept": report["kept"]})
            points += [(name, report["step"], value) for name, value in metrics.items()]
        for row in trial.rows:
            points += [(name, row.get("query_patches", 0), value) for name, value in flat_metrics(row, "test_").items()]
        params = trial.config.model_dump(mode="json", exclude=set() if trial.config.aggregator == "akma" else {"k"})
        tags = {"searched": json.dumps(trial.values), "winner": json.dumps(won)}
        tags |= {"reason": trial.reason} if trial.reason else {}
        name = f"trial {trial.number}" + " (winner)" * won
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
