"""What a search shows while it runs: a live table on a terminal, and a line an event elsewhere."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import fmean

from rich.console import Console
from rich.live import Live
from rich.progress import Progress as Bars
from rich.progress import SpinnerColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from widtune.reports.text import duration, percent, settings_line
from widtune.search.journal import Journal, TrialRecord

ROWS = 16
SILENCE_SECONDS = 25
"""The longest that a log goes without a line."""
PRUNED_SHARE = 0.45
"""About what a trial costs on average under ASHA, as a share of a whole one."""


def _state(trial: TrialRecord) -> str:
    if trial.outcome == "running" and (trial.progress >= 1 or not trial.config.trains):
        return "being scored"
    return trial.outcome if trial.outcome == "finished" else f"{trial.outcome} at {trial.progress:.0%}"


class Progress:
    def __init__(self, journal: Journal, total: int | None, deadline: float, quiet: bool) -> None:
        self.journal, self.total, self.deadline = journal, total, deadline
        self.console = Console(stderr=True, quiet=quiet, highlight=False, markup=False)
        self.at_once = 1
        self.expected: float | None = None
        """When the search was announced to end, by the monotonic clock."""
        self._heard: dict[int, float] = {}
        self._said = self._began = time.monotonic()

    def say(self, message: str) -> None:
        self._said = time.monotonic()
        self.console.print(message, soft_wrap=True)

    def changed(self, trial: TrialRecord) -> None:
        self._heard[trial.number] = time.time()
        if trial.reason:
            self.say(f"{trial.name.capitalize()} failed: {trial.reason}")
        elif not self.console.is_terminal and trial.reports:
            state, top1, net, _ = self._cells(trial)
            self.say(
                f"{trial.name.capitalize()} ({settings_line(trial.values) or 'as given'}): "
                f"{state}, top-1 {top1}, net alone {net}. {self._summary()}"
            )

    @contextmanager
    def heartbeat(self) -> Iterator[None]:
        """In a log, a line on what is running whenever nothing else has been said for a while."""
        stop = threading.Event()

        def beat() -> None:
            while not stop.wait(max(0, self._said + SILENCE_SECONDS - time.monotonic())):
                if time.monotonic() - self._said >= SILENCE_SECONDS:
                    running = [one for one in self.journal.records if one.outcome == "running"]
                    states = "".join(f"{trial.name} {_state(trial)}, " for trial in running)
                    self.say(f"Running for {time.monotonic() - self._began:.0f} s: {states}{self._summary()}")

        if not self.console.is_terminal:
            threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            stop.set()

    @contextmanager
    def working(self, task: str) -> Iterator[None]:
        """On a terminal, with the time that it has taken."""
        if not self.console.is_terminal:
            yield
            return
        with Bars(SpinnerColumn(), task, TimeElapsedColumn(), console=self.console, transient=True) as bars:
            bars.add_task(task, total=None)
            yield

    @contextmanager
    def live(self) -> Iterator[None]:
        if not self.console.is_terminal:
            yield
            return
        with Live(get_renderable=self._table, console=self.console, refresh_per_second=1):
            yield

    def seconds_left(self) -> float | None:
        """From the mean cost of the trials so far. None until one has reported."""
        now, trials = time.time(), list(self.journal.trials)
        running = [trial for trial in trials if trial.outcome == "running"]
        latest = [trial.reports[-1] for trial in trials if trial.reports and trial.reports[-1]["progress"]]
        whole = [
            (last["seconds"] - last["scoring_seconds"]) / last["progress"] + last["scoring_seconds"] for last in latest
        ]
        left = math.inf
        if whole and self.total:
            rests = [
                max(0, fmean(whole) - trial.seconds - (now - self._heard.get(trial.number, now))) for trial in running
            ]
            waiting = (
                max(0, self.total - len(trials)) * fmean(whole) * (PRUNED_SHARE if self.journal.space.prunes else 1)
            )
            left = max([(waiting + sum(rests)) / self.at_once, *rests])
        if self.journal.megapixels and self.expected:  # Such trials differ too much in cost for their mean to tell.
            left = max(0, self.expected - time.monotonic()) or math.inf
        left = min(left, max(0, self.deadline - now))
        return None if math.isinf(left) else left

    def _summary(self) -> str:
        best, left = self.journal.best(), self.seconds_left()
        done = sum(trial.ended for trial in self.journal.trials)
        parts = [f"{done} of {self.total} trials done" if self.total else f"{done} trials done"]
        parts += [f"best {percent(best.kept['top1'])} (trial {best.number})"] if best else []
        parts += [f"base {percent(bar.kept['top1'])}"] if (bar := self.journal.bar) else []
        parts += [] if left is None else [f"about {duration(left)} left"]
        return ", ".join(parts)

    def _cells(self, trial: TrialRecord) -> tuple[str, str, str, str]:
        since = time.time() - self._heard.get(trial.number, time.time()) if trial.outcome == "running" else 0
        minutes, seconds = divmod(round(trial.seconds + since), 60)
        return (
            _state(trial),
            percent(trial.kept.get("top1")),
            percent(trial.kept.get("net_top1")),
            f"{minutes}:{seconds:02}",
        )

    def _table(self) -> Table:
        table = Table(
            "Trial",
            "Settings",
            "State",
            "Top-1",
            "Net alone",
            "Time",
            title=Text(f"{self.journal.model}: validation"),
            caption=self._summary(),
        )
        best, trials = self.journal.best(), list(self.journal.trials)
        for trial in trials:
            if trial is best or trial.outcome == "running" or trial.number >= len(trials) - ROWS:
                style = "bold green" if trial is best else "dim" if trial.outcome in ("pruned", "failed") else None
                table.add_row(str(trial.number), Text(settings_line(trial.values)), *self._cells(trial), style=style)
        return table
