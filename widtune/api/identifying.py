"""Naming the writers of files and folders."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import track

from widtune.api.known import KnownPages, images_in
from widtune.api.results_file import ResultsFile
from widtune.api.session import Model, Session, opened
from widtune.data_prep.errors import WidtuneError
from widtune.recognition.answers import Named, Refused, answer_files
from widtune.tracking.workspace import PathLike

type Images = PathLike | bytes | Iterable[PathLike | bytes]


def identify(
    images: Images,
    *,
    model: PathLike | None = None,
    known: PathLike | None = None,
    top: int = 5,
    stranger_rate: float | None = None,
    out: PathLike | None = None,
    workspace: PathLike | None = None,
    progress: bool = True,
) -> list[Named | Refused]:
    """An answer for each page of these files, folders or file contents. A bad one gets an `error`.

    With `known`, the writers are those of that labelled folder or manifest, and nothing is registered.
    With `out`, answers are added to that CSV file as they come, and files that it already has are passed over.
    """
    if top < 1 or not (stranger_rate is None or 0 < stranger_rate <= 1):
        raise WidtuneError(
            f"top must be at least 1, and stranger_rate above 0 and at most 1; got {top} and {stranger_rate}."
        )
    files, console = files_of(images), Console(stderr=True, quiet=not progress)
    if out and any(isinstance(source, bytes) for _, source in files):
        raise WidtuneError("out records files by their paths, so it cannot be used with bytes.")
    with opened(workspace) as session:
        chosen, _, refused = with_known(session, model, known, console)
        with ResultsFile(Path(out), _identity(chosen, known, stranger_rate)) if out else nullcontext() as results:
            if caveat := chosen.identifier.caveat(stranger_rate):
                console.out(caveat, highlight=False)
            waiting = [(name, source) for name, source in files if not (results and results.has(str(name)))]
            if len(waiting) < len(files):
                console.out(f"{len(files) - len(waiting)} files are already in {out}.", highlight=False)
            answers: list[Named | Refused] = []
            for of_file in tracked(
                answer_files(chosen.identifier, waiting, top, stranger_rate), "Identifying", waiting, progress
            ):
                if results:
                    results.add(of_file)
                answers += of_file
            for note in results.notes() if results else ():
                console.out(note, highlight=False)
            return answers + refused


def with_known(
    session: Session, reference: PathLike | None, known: PathLike | None, console: Console
) -> tuple[Model, KnownPages | None, list[Named | Refused]]:
    """The model that is to answer, the known pages if they were given, and those of them that are unusable."""
    model = session.model(reference, needs_writers=known is None)
    if known is None:
        return model, None, []
    model.identifier.parts()
    addition = (pages := KnownPages.read(known)).alone_in(model.identifier)
    for warning in addition.warnings:
        console.out(warning, highlight=False)
    refused = [Refused(image=item["file"], error=f"as a known page: {item['cause']}") for item in addition.skipped]
    return replace(model, identifier=addition.identifier), pages, [*refused]


def files_of(images: Images) -> list[tuple[str | int, Path | bytes]]:
    """Each file's name and source. One that was given as its contents is named by its place."""
    files: list[tuple[str | int, Path | bytes]] = []
    for place, source in enumerate([images] if isinstance(images, str | bytes | os.PathLike) else images):
        files += [(place, source)] if isinstance(source, bytes) else [(str(path), path) for path in images_in(source)]
    return files


def tracked[Item](results: Iterable[Item], task: str, items: Sequence[Any], progress: bool) -> Iterable[Item]:
    console = Console(stderr=True)
    hidden = not (progress and console.is_terminal and len(items) > 5)
    return track(results, task, total=len(items), console=console, transient=True, disable=hidden)


def _identity(model: Model, known: PathLike | None, stranger_rate: float | None) -> str:
    """What a results file calls the model. It changes whenever the answers could."""
    name = str(model) if model.version else f"{model} {model.fingerprint[:8]}"
    if known:
        pages = sorted((entry.writer, entry.digest) for entry in model.identifier.parts()[1].entries)
        name += f" knowing {hashlib.sha256(repr(pages).encode()).hexdigest()[:8]}"
    return name if stranger_rate in (None, model.identifier.config.stranger_rate) else f"{name} at {stranger_rate:g}"
