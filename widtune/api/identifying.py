"""Naming the writers of files and folders."""

import csv
import hashlib
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import track

from widtune.api.known import KnownPages, images_in
from widtune.api.results_file import ResultsFile, columns, row_of
from widtune.api.session import Model, Session, opened
from widtune.api.streams import STANDARD, source_of
from widtune.data_prep.errors import WidtuneError
from widtune.recognition.answers import Named, Refused, answer_files
from widtune.tracking.workspace import PathLike

type Images = PathLike | bytes | Iterable[PathLike | bytes]
type Listener = Callable[[list[Named | Refused]], object]


def identify(
    images: Images,
    *,
    model: PathLike | None = None,
    known: PathLike | None = None,
    only: Sequence[str] = (),
    top: int = 5,
    stranger_rate: float | None = None,
    zones: Sequence[str] = (),
    regions: bool = False,
    alto: PathLike | None = None,
    page_xml: PathLike | None = None,
    out: PathLike | None = None,
    on_answers: Listener | None = None,
    workspace: PathLike | None = None,
    progress: bool = True,
) -> list[Named | Refused]:
    """An answer for each page of these files, folders or file contents. A bad one gets an `error`.

    With `known`, the writers are those of that labelled folder or manifest, and nothing is registered.
    With `out`, answers are added to that CSV file as they come, and files that it already has are passed over.
    With `regions`, each hand on a page gets its own answer, and `alto` and `page_xml` are folders to write those to.
    `on_answers` is given each file's as soon as they are ready.
    """
    if top < 1 or not (stranger_rate is None or 0 < stranger_rate <= 1):
        raise WidtuneError(
            f"top must be at least 1, and stranger_rate above 0 and at most 1; got {top} and {stranger_rate}."
        )
    files, console = files_of(images), Console(stderr=True, quiet=not progress, highlight=False)
    regions, to_file = regions or bool(alto or page_xml), out and str(out) != STANDARD
    if (to_file or alto or page_xml) and any(isinstance(source, bytes) for _, source in files):
        raise WidtuneError("out, alto and page_xml record files by their paths, so they cannot be used with bytes.")
    if out and regions:
        raise WidtuneError("--out has one answer a page. For regions, use --json, --alto or --page-xml.")
    listeners = [*filter(None, [on_answers]), *_layout_writers([str(name) for name, _ in files], alto, page_xml)]
    with opened(workspace) as session, ExitStack() as stack:
        chosen, _, refused = with_known(session, model, known, zones, console)
        chosen = replace(chosen, identifier=chosen.identifier.among([only] if isinstance(only, str) else only))
        identity, results, waiting = _identity(chosen, bool(known or only), stranger_rate), None, files
        if caveat := chosen.identifier.caveat(stranger_rate):
            console.out(caveat)
        if out and to_file:
            results = stack.enter_context(ResultsFile(Path(out), identity, top))
            waiting = [(name, source) for name, source in files if not results.has(str(name))]
            listeners.append(results.add)
        elif out:
            (table := csv.DictWriter(sys.stdout, columns(top), lineterminator="\n")).writeheader()
            listeners.append(lambda answers: table.writerows(row_of(answer, identity) for answer in answers))
        if len(waiting) < len(files):
            console.out(f"{len(files) - len(waiting)} files are already in {out}.")
        answers: list[Named | Refused] = []
        coming = answer_files(chosen.identifier, waiting, top, stranger_rate, regions)
        for of_file in tracked(
            coming, "Identifying", waiting, progress and not on_answers and bool(to_file or not out)
        ):
            for listener in listeners:
                listener(of_file)
            answers += of_file
        if on_answers and refused:
            on_answers(refused)
        for note in results.notes() if results else ():
            console.out(note)
        return answers + refused


def with_known(
    session: Session, reference: PathLike | None, known: PathLike | None, zones: Sequence[str], console: Console
) -> tuple[Model, KnownPages | None, list[Named | Refused]]:
    """The model that is to answer, the known pages if they were given, and those of them that are unusable."""
    model = session.model(reference, needs_writers=known is None)
    model = replace(model, identifier=model.identifier.reading(zones))
    if known is None:
        return model, None, []
    model.identifier.parts()
    pages = KnownPages.read(known, model.identifier, alone=True)
    addition = pages.added_to(pages.model)
    for warning in addition.warnings:
        console.out(warning, highlight=False)
    refused = [Refused(image=item["file"], error=f"as a known page: {item['cause']}") for item in addition.skipped]
    return replace(model, identifier=addition.identifier), pages, [*refused]


def files_of(images: Images) -> list[tuple[str | int, Path | bytes]]:
    """Each file's name and source. One that was given as its contents is named by its place."""
    files: list[tuple[str | int, Path | bytes]] = []
    for place, image in enumerate([images] if isinstance(images, str | bytes | os.PathLike) else images):
        source = source_of(image)
        files += [(place, source)] if isinstance(source, bytes) else [(str(path), path) for path in images_in(source)]
    return files


def tracked[Item](results: Iterable[Item], task: str, items: Sequence[Any], progress: bool) -> Iterable[Item]:
    console = Console(stderr=True)
    hidden = not (progress and console.is_terminal and len(items) > 5)
    return track(results, task, total=len(items), console=console, transient=True, disable=hidden)


def _layout_writers(images: Sequence[str], alto: PathLike | None, page_xml: PathLike | None) -> list[Listener]:
    if not (alto or page_xml):
        return []
    from widtune.reports.layouts import LayoutFolder

    return [
        LayoutFolder(Path(folder), kind, images).write
        for kind, folder in (("alto", alto), ("page", page_xml))
        if folder
    ]


def _identity(model: Model, own_gallery: bool, stranger_rate: float | None) -> str:
    """What a results file calls the model. It changes whenever the answers could."""
    name = str(model) if model.version else f"{model} {model.fingerprint[:8]}"
    if own_gallery:
        pages = sorted((entry.writer, entry.digest) for entry in model.identifier.parts()[1].entries)
        name += f" knowing {hashlib.sha256(repr(pages).encode()).hexdigest()[:8]}"
    if (finder := model.identifier.finder) and finder.zones:
        name += f" on {'+'.join(finder.zones)}"
    return name if stranger_rate in (None, model.identifier.config.stranger_rate) else f"{name} at {stranger_rate:g}"
