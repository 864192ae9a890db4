"""A search from start to end: trials, then the winner's model, its registration and the reports."""

import json
import shutil
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from widtune.data_prep.errors import WidtuneError
from widtune.evaluation.corpus import Corpus
from widtune.recognition.gallery import Entry
from widtune.recognition.metadata import read_metadata
from widtune.reports.text import duration
from widtune.search import cluster
from widtune.search.job import Job
from widtune.search.journal import Journal, TrialRecord, shown
from widtune.search.planning import Speeds, expected_seconds, measure
from widtune.search.progress import Progress
from widtune.search.proposer import planned, seeded
from widtune.search.run_logger import RunLogger
from widtune.search.selection import winner_of
from widtune.search.storage import Storage
from widtune.search.tables import grid_table
from widtune.tracking.logged_model import FORMAT_TAG, register
from widtune.tracking.registry import Registry, score_tags

LONG_MEGAPIXELS = 3000
"""A search that could train on more than this first says how long it will take."""
UNLIMITED = 10_000
START_SECONDS = 30
"""Before its first step, a trial loads Keras and the pages."""


@dataclass(frozen=True)
class Options:
    """What may differ between a search and its resume."""

    limit: int | None
    deadline: float
    address: str | None = None
    cpus: float | None = None
    gpus: float | None = None
    share_handwriting: bool = False
    progress: bool = True
    code: dict[str, bytes] = field(default_factory=dict)
    enrolled: Sequence[tuple[Entry, bytes]] = ()


class SearchDriver:
    def __init__(
        self, journal: Journal, corpus: Corpus, storage: Storage, registry: Registry, options: Options
    ) -> None:
        self.journal, self.corpus, self.storage, self.registry, self.options = (
            journal,
            corpus,
            storage,
            registry,
            options,
        )
        space, local = journal.space, options.address is None
        self.total = len(planned(journal)) if space.grid else options.limit and options.limit * max(1, len(space.seeds))
        self.logger = RunLogger(registry.tracker, journal, corpus.synthetic)
        self.progress = Progress(journal, self.total, options.deadline, quiet=not options.progress)
        self.job = Job(
            id=journal.id,
            space=space,
            storage=storage,
            folder=journal.folder,
            data=journal.data,
            local_data=[dataset.path for dataset in corpus.datasets] if local else None,
            local_cache=registry.tracker.workspace.cache("searches") / journal.model if local else None,
            without=journal.without,
            code=options.code,
            deadline=options.deadline,
        )
        self._begun, self._start = False, time.time() - journal.seconds

    def run(self) -> dict[str, Any]:
        journal = self.journal
        try:
            if journal.scores is None:
                with cluster.connected(self.options.address), _stopping_on_sigterm():
                    self._compute()
            result = self._publish()
        except BaseException as error:
            if self._begun or journal.trials:
                self._abandon(error)
            raise
        if journal.winner is None and not any(trial.rows for trial in journal.trials):
            raise WidtuneError(f"Every trial failed, so nothing was registered. The first: {journal.trials[0].reason}")
        return result

    def _compute(self) -> None:
        journal, options, job = self.journal, self.options, self.job
        nodes = [node["Resources"] for node in cluster.working_nodes()]
        # With no time left to train, one trial is as good as several, and sooner done on every core.
        trials = 1 if self._hurried else self.total or UNLIMITED
        resources = cluster.share_out(nodes, trials, options.cpus, options.gpus)
        if options.address:
            cluster.check_nodes(self.storage, journal.folder)
            for dataset in self.corpus.datasets:
                self.storage.share(dataset)
        if resources.gpus and (problem := cluster.gpu_problem(resources.gpus)):
            if options.gpus:
                raise WidtuneError(f"Ray found a GPU, but {problem}. Add --gpus 0 to train on the CPU.")
            self.progress.say(f"Training on the CPU: Ray found a GPU, but {problem}.")
            resources = cluster.share_out(nodes, trials, options.cpus, 0)
        with self.progress.working("Reading the pages"), self.progress.heartbeat():
            speeds = self._measure(resources)
        if speeds and resources.gpus and options.gpus is None:
            resources = cluster.share_out(nodes, trials, options.cpus, cluster.gpu_fraction(nodes, speeds.gpu_share))
        self.progress.at_once = resources.at_once
        self.progress.say(
            f"Running {resources.at_once} at a time, each trial on {resources.cpus:g} CPUs and {resources.gpus:g} GPUs."
        )
        if speeds:
            self._announce(speeds, resources)
        journal.write(self.storage)
        self._begun = True
        with self.logger.following(), self.progress.heartbeat():
            # On one machine nothing else is running by the end, so the winner has every core.
            self._run_and_finish(resources, resources.cpus if options.address else nodes[0]["CPU"])
            self._changed()
            journal.write(self.storage)
        with suppress(WidtuneError):  # A node that is gone takes its cache with it.
            list(cluster.on_every_node(lambda: shutil.rmtree(job.cache, ignore_errors=True)))

    def _run_and_finish(self, resources: cluster.Resources, cpus: float) -> None:
        from widtune.search import worker
        from widtune.search.remote_process import RemoteProcess
        from widtune.search.tuning import TrialRunner

        journal, options, job = self.journal, self.options, self.job
        # Keras is slow to load, so that process starts beside the last trials, if it needs no node or GPU of theirs.
        early = not (options.address or resources.gpus or journal.space.grid)
        with closing(RemoteProcess(0 if early else cpus, resources.gpus)) as process:

            def changed(trial: TrialRecord) -> None:
                self._changed(trial)
                ending = self._hurried or (trial.ended and len(journal.trials) == self.total)
                if early and ending and not process.started:
                    process.begin(worker.get_ready, job, cpus, trial.config)

            with self.progress.live():
                TrialRunner(journal, job, options.limit, changed).run(resources)
            if not journal.space.grid and (winner := winner_of(journal)):
                pictures = options.share_handwriting or not self.registry.tracker.remote
                arguments = (job, cpus, winner.number, winner.config, options.enrolled, pictures)
                self.progress.say(f"Testing the winner, {winner.name}.")
                with self.progress.working("Finishing its model"):
                    journal.scores = process.call(worker.finish, *arguments)
                journal.winner = winner.number

    @property
    def _hurried(self) -> bool:
        return self.options.deadline - time.time() < START_SECONDS

    def _changed(self, trial: TrialRecord | None = None) -> None:
        self.journal.seconds = time.time() - self._start
        self.logger.poke()
        if trial:
            self.progress.changed(trial)

    def _measure(self, resources: cluster.Resources) -> Speeds | None:
        """Sets the budget where the space gives it in seconds. A short search on a CPU is not worth timing."""
        from widtune.search.remote_process import RemoteProcess

        journal, space = self.journal, self.journal.space
        listed = (seeded(journal, values)[0] for values in (*space.cells, *islice(space.samples(), 1)))
        configs = [config for config in (planned(journal) if space.grid else listed) if config.trains]
        unset = space.follows_speed and journal.megapixels is None
        long = (
            self.options.progress
            and self.options.deadline - time.time() > 600
            and any(
                config.epochs
                or (self.total or UNLIMITED) * config.megapixels > LONG_MEGAPIXELS
                or config.extractor != "compact"
                for config in configs
            )
        )
        if self._hurried or not configs or not (unset or long or resources.gpus):
            return None
        try:
            with closing(RemoteProcess(resources.cpus, resources.gpus)) as process:
                speeds = process.call(measure, self.job, resources.cpus, configs)
        except WidtuneError as error:  # The trials will say which of them it is.
            self.progress.say(f"No estimate: {error}")
            return None
        if unset and space.training_seconds:
            journal.megapixels = float(f"{space.training_seconds * speeds.megapixels_a_second:.1g}")
        return speeds

    def _announce(self, speeds: Speeds, resources: cluster.Resources) -> None:
        journal, left = self.journal, self.options.deadline - time.time()
        seconds = min(expected_seconds(journal, speeds, self.total or UNLIMITED, resources.at_once), left)
        self.progress.expected = time.monotonic() + seconds
        budget = f"A trial that trains sees {journal.megapixels:g} megapixels. " if journal.megapixels else ""
        sooner = ", or less if trials stop early" if not journal.megapixels else ""
        self.progress.say(
            f"Estimate: {duration(seconds)}{sooner}. {budget}Memory: {speeds.peak_bytes / 2**30:.1f} GB a trial. "
            "Ctrl-C stops, and --resume goes on."
        )

    def _publish(self) -> dict[str, Any]:
        from widtune.reports.plots import plot_settings, write_table

        journal = self.journal
        result: dict[str, Any] = {
            "model": journal.model,
            "version": None,
            "trials": len(journal.trials),
            "config": None,
            "test": None,
            "data": list(journal.data),
            "synthetic": self.corpus.synthetic,
            "seconds": round(journal.seconds, 1),
        }
        with self.registry.tracker.workspace.scratch() as scratch, self.registry.tracker.reaching():
            result["run_id"] = self.logger.sync()
            report, title = Path(scratch, "report"), journal.model + " (synthetic)" * self.corpus.synthetic
            report.mkdir()
            (report / "space.json").write_text(journal.space.model_dump_json(indent=1, exclude_defaults=True))
            if journal.space.grid:
                result["table"] = grid_table(
                    journal, {dataset.name: dataset.layout for dataset in self.corpus.datasets}
                )
                write_table(report, title, result["table"])
            elif journal.winner is not None and journal.scores is not None:
                winner, bar = journal.record(journal.winner), journal.bar
                result["base"] = bar and {**shown(bar.kept), "won": winner is bar}
                result |= {"effects": journal.effects(), "effects_measured": journal.budget_compared()}
                points = [
                    {**scored["kept"], "settings": trial.values, "winner": trial is winner}
                    for trial, scored in journal.at_equal_budget()
                ]
                plot_settings(
                    report, f"{title}, {journal.budget_compared()}", result["effects"], points, result["base"]
                )
                self.storage.download(f"{journal.folder}/winner", Path(scratch))
                result |= {**journal.scores, "config": winner.config.model_dump(mode="json"), "searched": winner.values}
                result["version"] = journal.version = self._register(Path(scratch, "model"), result)
            self.logger.log.attach(report)
            worked = journal.winner is not None or any(trial.rows for trial in journal.trials)
            self.logger.sync("finished" if worked else "failed", None if worked else "Every trial failed.")
        journal.done = True
        journal.write(self.storage)
        self.storage.delete(journal.folder)
        return result

    def _register(self, folder: Path, result: dict[str, Any]) -> int:
        journal = self.journal
        tags = {
            "origin": "search",
            "net": result["run_id"],
            # An earlier release may have finished the winner of a search that is resumed.
            FORMAT_TAG: str(read_metadata(folder).format_version),
            "data": "+".join(journal.data),
            "data_hash": "+".join(journal.data.values()),
            "synthetic": json.dumps(self.corpus.synthetic),
            "writers": str(result["writers"]),
            **score_tags(result["test"]),
            **({"parent": journal.parent} if journal.parent else {}),
        }
        version = register(self.registry, journal.model, folder, result["run_id"], tags)
        for writer in journal.without:
            self.registry.set_forgotten(journal.model, writer, True)
        return version.number

    def _abandon(self, error: BaseException) -> None:
        """Leave MLflow telling the truth. The journal already holds all that a resume needs."""
        for trial in self.journal.records:
            if not trial.ended:
                trial.outcome = "killed"
        with suppress(Exception):
            self.logger.sync(*(("failed", str(error)) if isinstance(error, Exception) else ("killed",)))
        self.progress.say("The search has stopped, and its finished work is kept. Add --resume to go on.")


@contextmanager
def _stopping_on_sigterm() -> Iterator[None]:
    """Treat SIGTERM as Ctrl-C."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
