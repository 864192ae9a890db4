"""What runs in Ray's workers. Keras is loaded only after `Job.enter` has set the number of threads."""

import gc
import json
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from widtune.config import Config
from widtune.data_prep.errors import WidtuneError
from widtune.evaluation.corpus import Corpus
from widtune.recognition.gallery import Entry
from widtune.search.cluster import last_line
from widtune.search.job import Job
from widtune.search.journal import shown
from widtune.training.data import load_data
from widtune.training.rungs import RUNGS

if TYPE_CHECKING:
    from widtune.training.trial import Trial, UntrainedTrial

STAGES = round(1 / RUNGS[0])
"""ASHA counts a budget in first rungs."""


def asha_metrics(report: dict[str, Any]) -> dict[str, float]:
    """The smooth score is far less noisy than top-1. A trial on its last report is past pruning."""
    return (
        {} if report["last"] else {"objective": report["kept"]["smooth"], "stage": STAGES * report["progress"] + 1e-6}
    )


@cache
def _keras() -> Any:
    import keras

    gc.freeze()  # Or clearing up between two trials would go through all of TensorFlow's objects.
    return keras


def _open_trial(job: Job, corpus: Corpus, config: Config, number: int) -> Trial | UntrainedTrial:
    from widtune.training.trial import open_trial

    trial = open_trial(config, load_data(corpus, config, job.space.query, job.cache, job.without), job.cache)
    if checkpoint := job.storage.read(job.checkpoint(number)):
        trial.restore(checkpoint)
    return trial


def run_trial(choice: dict[str, Any], job: Job, threads: float) -> None:
    """Tune's trainable. A config that fails says why and ends. A fault of the machine stops the whole search."""
    from ray import tune

    number, config = choice["number"], Config.model_validate_json(choice["config"])
    try:
        corpus = job.enter(threads)
        _keras().backend.clear_session()
        from widtune.training.finishing import ModelBuilder

        trial = _open_trial(job, corpus, config, number)

        def tell(progress: float) -> None:
            tune.report({"message": json.dumps({"progress": progress})})

        for report in trial.run(partial(job.storage.write, job.checkpoint(number)), job.deadline, tell):
            message: dict[str, Any] = {"report": report}
            if report["last"] and job.space.grid:
                builder = ModelBuilder.of(trial, corpus)
                counts = job.space.sweep.get("query_patches", [config.query_patches])
                message["rows"] = builder.table_rows(counts, job.space.repeats)
            # Base and the second seeds are never pruned.
            tune.report({**(asha_metrics(report) if number >= 0 else {}), "message": json.dumps(message)})
    except OSError as error:
        tune.report({"message": json.dumps({"fault": str(error)})})
    except Exception as error:
        tune.report({"message": json.dumps({"failure": explain_failure(error)})})


def explain_failure(error: BaseException) -> str:
    kind = type(error).__name__
    if isinstance(error, MemoryError) or kind in ("ResourceExhaustedError", "OutOfMemoryError"):
        return "It ran out of memory. Lower patch_size, tuple_size or batch_size, or raise accumulate."
    return str(error) if isinstance(error, WidtuneError) else f"{kind}: {' '.join(str(error).split())[:500]}"


def explain_crash(error: BaseException) -> str:
    """Of an error that Ray raised for a worker: the worker's own, unless it died without one."""
    if isinstance(cause := getattr(error, "cause", None), WidtuneError | MemoryError):
        return explain_failure(cause)
    if "Traceback" in str(error) or cause:
        return f"Its worker failed: {last_line(error)}"
    return f"Its process died again and again, as happens when memory runs out. {explain_failure(error)}"


def get_ready(job: Job, threads: float, config: Config) -> None:
    """Load Keras, and share with a trial of this config the work that needs no net."""
    with suppress(Exception):  # The trial meets the same fault, and reports it.
        corpus = job.enter(threads)
        from widtune.training.validation import begin_fixed_blocks

        if config.decision == "gallery":
            data = load_data(corpus, config, job.space.query, job.cache, job.without)
            begin_fixed_blocks(config, data, job.cache)


def finish(
    job: Job, threads: float, number: int, config: Config, enrolled: Sequence[tuple[Entry, bytes]], pictures: bool
) -> dict[str, Any]:
    """Make the winner a model, test it, and leave it in storage with a report of its errors."""
    corpus = job.enter(threads)
    from widtune.recognition.metadata import OWN_CODE
    from widtune.recognition.storage import save_identifier
    from widtune.reports.errors import write_errors
    from widtune.training.finishing import ModelBuilder

    trial = _open_trial(job, corpus, config, number)
    if not trial.reports:
        raise WidtuneError(f"The checkpoint of trial {number} is gone from {job.storage.uri}.")
    builder = ModelBuilder.of(trial, corpus, hurried=time.time() > job.deadline)
    identifier, outcomes = builder.finish(enrolled)
    with tempfile.TemporaryDirectory() as scratch:
        save_identifier(identifier, Path(scratch, "model"))
        if builder.network:
            builder.network.save(Path(scratch, "model"))
        if config.own_module:
            job.write_code(Path(scratch, "model", OWN_CODE))
        write_errors(Path(scratch, "report"), outcomes, builder if pictures else None)
        job.storage.upload(Path(scratch), f"{job.folder}/winner")
    return {
        **identifier.card.scores,
        "validation": shown(trial.reports[-1]["kept"]),
        # When time has run out, the user is waiting.
        "validation_untrained_top1": builder.untrained_top1() if time.time() < job.deadline else None,
        "writers": len(identifier.writers),
        "caveat": identifier.caveat(),
    }
