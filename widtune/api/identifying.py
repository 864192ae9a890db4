"""Naming the writers of files and folders."""

import os
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, TypeVar

from rich.console import Console
from rich.progress import track

from widtune.api.results_file import ResultsFile
from widtune.api.session import opened
from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.images import find_images
from widtune.tracking.workspace import PathLike

Item = TypeVar("Item")


def identify(
    images: PathLike | bytes | Iterable[PathLike | bytes],
    *,
    model: str | None = None,
    top: int = 5,
    stranger_rate: float | None = None,
    out: PathLike | None = None,
    workspace: PathLike | None = None,
    progress: bool = True,
) -> list[dict[str, Any]]:
    """An answer for each page of these files, folders or file contents. A bad one gets an `error`.

    With `out`, answers are added to that CSV file as they come, and files that it already has are passed over.
    """
    if top < 1 or not (stranger_rate is None or 0 < stranger_rate <= 1):
        raise WidtuneError(
            f"top must be at least 1, and stranger_rate above 0 and at most 1; got {top} and {stranger_rate}."
        )
    given = [images] if isinstance(images, str | bytes | os.PathLike) else list(images)
    files: list[tuple[Any, Path | bytes]] = []
    for place, source in enumerate(given):
        files += [(place, source)] if isinstance(source, bytes) else [(str(path), path) for path in images_in(source)]
    if out and any(isinstance(source, bytes) for source in given):
        raise WidtuneError("out records files by their paths, so it cannot be used with bytes.")
    with opened(workspace) as session:
        version = session.registry.resolve(model)
        with ResultsFile(Path(out), str(version)) if out else nullcontext() as results:
            identifier = session.load(version)
            from widtune.recognition.answers import answer_files

            console = Console(stderr=True, quiet=not progress)
            if caveat := identifier.caveat(stranger_rate):
                console.out(caveat, highlight=False)
            waiting = [(name, source) for name, source in files if not (results and results.has(name))]
            if len(waiting) < len(files):
                console.out(f"{len(files) - len(waiting)} files are already in {out}.", highlight=False)
            answers = []
            for of_file in tracked(
                answer_files(identifier, waiting, top, stranger_rate), "Identifying", waiting, progress
            ):
                if results:
                    results.add(of_file)
                answers += of_file
            for note in results.notes() if results else ():
                console.out(note, highlight=False)
            return answers


def images_in(source: PathLike) -> list[Path]:
    if not (found := find_images([Path(source)])):
        raise WidtuneError(f"{source} holds no images.")
    return found


def tracked[Item](results: Iterable[Item], task: str, items: Sequence[Any], progress: bool) -> Iterable[Item]:
    console = Console(stderr=True)
    hidden = not (progress and console.is_terminal and len(items) > 5)
    return track(results, task, total=len(items), console=console, transient=True, disable=hidden)
