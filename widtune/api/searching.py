"""Setting a search up: its space, data, storage and journal."""

import math
import shutil
import time
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from filelock import Timeout

from widtune.api.data import DEMO, demo_dataset, demo_samples, given_dataset, named_dataset
from widtune.api.session import Session, opened
from widtune.config import Config
from widtune.data_prep.errors import WidtuneError
from widtune.evaluation.corpus import Corpus
from widtune.recognition.gallery import Entry
from widtune.search.driver import Options, SearchDriver
from widtune.search.job import own_code
from widtune.search.journal import Journal
from widtune.search.ownership import chosen_journal, holding
from widtune.search.space import Space, find_space, load_space
from widtune.search.storage import Storage
from widtune.tracking.logged_model import fetch
from widtune.tracking.workspace import PathLike, check_model_name, tidy_name


def search(
    space: PathLike,
    *,
    data: PathLike | Sequence[PathLike] = (),
    name: str | None = None,
    trials: int | None = None,
    minutes: float | None = None,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    start_from: str | None = None,
    address: str | None = None,
    storage: PathLike | None = None,
    cpus: float | None = None,
    gpus: float | None = None,
    resume: bool = False,
    restart: bool = False,
    share_handwriting: bool = False,
    workspace: PathLike | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Try the configs of a space, and register the best as the next version of a model.

    `settings` are the command line's `--set`, and `start_from` is its `--from`.
    """
    started = time.time()
    if (trials is not None and trials < 1) or (minutes is not None and not minutes > 0) or seed < 0:
        raise WidtuneError(
            f"trials and minutes must be above 0, and seed not below; got {trials}, {minutes} and {seed}."
        )
    path = find_space(Path(space))
    settings = {**(settings or {}), **({"trials": trials} if trials else {})}
    plan = load_space(path).overridden(settings)
    if plan.grid and trials:
        raise WidtuneError(f"{path.stem} is a grid, which is run whole. Narrow it with --set, not --trials.")
    with opened(workspace) as session:
        corpus = _corpus(session, plan, [data] if isinstance(data, str | Path) else data, progress)  # type: ignore[arg-type]
        model = check_model_name(name or tidy_name("-".join(corpus.names) if path.stem == "general" else path.stem))
        plan = _for_data(plan, corpus)
        without, parent = session.registry.forgotten(model), None
        enrolled: list[tuple[Entry, bytes]] = []
        if start_from:
            if session.file_of(start_from):
                raise WidtuneError(
                    f"--from takes a registered model, whose config and pages it retrains; got {start_from}."
                )
            version = session.registry.resolve(start_from)
            config, enrolled = _inheritance(session, fetch(session.registry, version))
            # The config of base is for thousands of pages and hours.
            plan, parent = (
                plan if config.calibration == "anew" else _starting_from(plan, config, settings),
                str(version),
            )
            without = sorted({*without, *session.registry.forgotten(version.name)})
            enrolled = [(entry, png) for entry, png in enrolled if entry.writer not in without]
        journal = Journal(
            id=uuid.uuid4().hex[:12],
            model=model,
            space_name=path.stem,
            space=_with_local_weights(plan, address),
            data={dataset.name: dataset.content_hash for dataset in corpus.datasets},
            seed=seed,
            parent=parent,
            without=without,
        )
        modules = {plan.config(values).own_module for values in plan.samples()}
        options = Options(
            limit=None if minutes and "trials" not in settings else plan.trials,
            deadline=started + 60 * minutes if minutes else math.inf,
            address=address,
            cpus=cpus,
            gpus=gpus,
            share_handwriting=share_handwriting,
            progress=progress,
            code=own_code({module for module in modules if module}, [path.parent, Path.cwd()]),
            enrolled=enrolled,
        )
        store = Storage.at(storage or session.workspace.searches)  # type: ignore[arg-type]
        try:
            lock = session.workspace.lock(f"search-{model}").acquire(blocking=False)
        except Timeout:
            raise WidtuneError(
                f"A search for {model} is already running. Wait for it, or choose another --name."
            ) from None
        with lock:
            journal = chosen_journal(journal, store, session.tracker, resume=resume, restart=restart)
            if not resume:
                shutil.rmtree(session.workspace.cache("searches") / model, ignore_errors=True)
            with holding(journal, store, session.workspace), session.enrolled.borrowed(enrolled):
                result = SearchDriver(journal, corpus, store, session.registry, options).run()
        return result | (
            {"samples": str(demo_samples(session.workspace))} if corpus.names == [DEMO] and corpus.synthetic else {}
        )


def _corpus(session: Session, space: Space, given: Sequence[PathLike], progress: bool) -> Corpus:
    workspace = session.workspace
    if given:
        return Corpus([given_dataset(workspace, reference, progress) for reference in given])
    if not space.data:
        raise WidtuneError("This space has no data of its own. Add --data with your scans' folder or manifest.")
    return Corpus(
        [demo_dataset(workspace, progress) if name == DEMO else named_dataset(workspace, name) for name in space.data]
    )


def _for_data(space: Space, corpus: Corpus) -> Space:
    """Of a table over several data sets, the cells whose sets were given."""
    cells = [
        cell for cell in space.cells if set((cell.get("subset") or corpus.names[0]).split("+")) <= set(corpus.names)
    ]
    if space.cells and not cells:
        wanted = sorted({cell["subset"] for cell in space.cells})
        raise WidtuneError(f"This space is for data sets named {', '.join(wanted)}; got {', '.join(corpus.names)}.")
    return space.model_copy(update={"cells": cells})


def _with_local_weights(space: Space, address: str | None) -> Space:
    """Workers have another current directory. On a cluster, the path is theirs and stays as it is."""
    weights = space.fixed.get("weights")
    if address or not weights or weights in ("base", "imagenet"):
        return space
    if not Path(weights).is_file():
        raise WidtuneError(f"weights must be imagenet or a .safetensors file; there is no {weights}.")
    return space.overridden({"weights": str(Path(weights).absolute())})


def _inheritance(session: Session, folder: Path) -> tuple[Config, list[tuple[Entry, bytes]]]:
    """A model's config, and the pages that were enrolled in it."""
    from widtune.recognition.metadata import read_metadata

    stored = read_metadata(folder)
    enrolled = [entry for entry in stored.entries if entry.role == "enrolled"]
    if absent := sorted({entry.writer for entry in enrolled if not session.enrolled.has(entry)}):
        raise WidtuneError(
            f"The enrolled pages of {', '.join(absent[:10])} are not in this workspace. Retrain in the workspace that "
            "enrolled them, copy its `enrolled` folder here, or forget those writers."
        )
    return stored.config, [(entry, session.enrolled.read(entry)) for entry in enrolled]


def _starting_from(space: Space, config: Config, settings: Mapping[str, Any]) -> Space:
    """The first trial is that config, and the others differ from it only in what is searched."""
    values = config.model_dump(mode="json", exclude={"seed", "subset", "writers", *settings, *config.unused})
    fixed = space.fixed | {name: value for name, value in values.items() if name not in space.search}
    first = {name: value for name, value in values.items() if name in space.search}
    return Space.parse(space.model_dump() | {"fixed": fixed, "cells": [first, *space.cells]})
