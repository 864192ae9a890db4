"""Sorting a box of scans by hand."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import NotRequired, TypedDict

from widtune.api import groups_file
from widtune.api.embedded import EmbeddedPage, EmbeddingCache
from widtune.api.known import images_in
from widtune.api.session import opened
from widtune.api.streams import STANDARD, check_suffix, writing
from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.layouts import list_samples
from widtune.data_prep.names import label
from widtune.data_prep.pictures import SEVERAL_HANDS
from widtune.data_prep.samples import Sample as File
from widtune.recognition.answers import Refused
from widtune.recognition.clustering import groups_of
from widtune.recognition.gallery import Gallery
from widtune.recognition.identifier import Identifier
from widtune.tracking.workspace import PathLike

UNNAMED = "\0"
"""Begins the label of a group that has no writer's name. No id can."""


class Grouped(TypedDict):
    image: str
    page: int
    group: int | None
    writer: str | None
    note: NotRequired[str]


def cluster(
    folder: PathLike,
    *,
    known: PathLike | None = None,
    out: PathLike | None = None,
    report: PathLike | None = None,
    model: PathLike | None = None,
    zones: Sequence[str] = (),
    workspace: PathLike | None = None,
    progress: bool = True,
) -> list[Grouped | Refused]:
    """The group of each page, and its writer where that is known. A page that is like no other has no group.

    `known` is a labelled folder, a manifest, or an earlier `out`, whose pages stay as it has them.
    """
    if report:
        check_suffix(report, ".html", ".htm")
    if out and str(out) != STANDARD:
        groups_file.check_replaceable(Path(out), Path(known) if known else None)
    files, sources = [File(path, None) for path in images_in(folder)], list_samples(Path(known)) if known else []
    earlier = groups_file.rows_of(Path(known)) if known else {}
    references = [file for file in sources if file.writer and file.split != "test"]
    if known and not (references or earlier):
        raise WidtuneError(f"{known} has no labelled image. Give a folder with one subfolder a writer, or a manifest.")
    with opened(workspace) as session:
        chosen = session.model(model, needs_writers=False)
        identifier = chosen.identifier.reading(zones)
        cache = EmbeddingCache(session.workspace, replace(chosen, identifier=identifier))
        if known or not identifier.parts()[1].entries:
            identifier = cache.at_scale_of(files)
        pages, refused = cache.pages(identifier, files, progress)
        settled = _settled(earlier)
        labels = [settled.get((page.file.path.resolve(), page.number)) for page in pages]
        here = {file.path.resolve() for file in files}
        others, unusable = cache.pages(
            identifier, [one for one in references if not (earlier and one.path.resolve() in here)], progress
        )
        grouped = _numbered(pages, _labelled(identifier, pages, labels, others), earlier, settled)
        results: list[Grouped | Refused] = [*grouped, *refused]
        table = groups_file.table_of(results, earlier)
        if out:
            with writing(out) as file:
                file.write(groups_file.as_csv(table))
        if report:
            from widtune.reports.groups import groups_report

            with writing(report) as file:
                html = groups_report(
                    table, grouped, [(page.row, page.line) for page in pages], Path(folder).resolve().name
                )
                file.write(html.encode(errors="replace"))
    return results + [Refused(image=one["image"], error=f"as a known page: {one['error']}") for one in unusable]


def _settled(earlier: Mapping[groups_file.Place, Mapping[str, str]]) -> dict[groups_file.Place, str]:
    """The label of each page of an earlier run. A name that a person gave to some of a group is that of all of it."""
    names: dict[str, set[str]] = defaultdict(set)
    for row in earlier.values():
        names[row["group"]] |= {label(row.get("writer", ""))} - {""}
    return {
        place: label(row.get("writer", ""))
        or (
            min(names[row["group"]])
            if row["group"] and len(names[row["group"]]) == 1
            else UNNAMED + (row["group"] or repr(place))
        )
        for place, row in earlier.items()
    }


def _labelled(
    identifier: Identifier, pages: Sequence[EmbeddedPage], labels: Sequence[str | None], others: Sequence[EmbeddedPage]
) -> list[str]:
    """Pages with no label are grouped. A group takes the label that most of its pages would be given by `identify`."""
    gallery = Gallery.joined([identifier.parts()[1], *(page.row for page in others)])
    owners = {entry.sheet: entry.writer for entry in gallery.entries}
    given = [own or owners.get(page.sheet) for page, own in zip(pages, labels, strict=True)]
    rows = (
        replace(page.row, entries=[replace(page.row.entries[0], writer=own)])
        for page, own in zip(pages, labels, strict=True)
        if own
    )
    identifier = replace(identifier, gallery=Gallery.joined([gallery, *rows]))

    def named(page: EmbeddedPage) -> str | None:
        return identifier.answer(identifier.judge_row(page.row), 1)["writer"] if identifier.writers else None

    free = [place for place, own in enumerate(given) if own is None]
    free_rows = Gallery.joined([Gallery.empty(gallery.codes.shape[1]), *(pages[place].row for place in free)])
    assert identifier.calibrator
    for number, members in enumerate(groups_of(free_rows, identifier.calibrator)):
        places = [free[member] for member in members]
        ((name, votes),) = Counter(named(pages[place]) for place in places).most_common(1)
        for place in places:
            given[place] = name if name and 2 * votes > len(places) else f"{UNNAMED}new {number}"
    return list(map(str, given))


def _numbered(
    pages: Sequence[EmbeddedPage],
    labels: Sequence[str],
    earlier: Mapping[groups_file.Place, Mapping[str, str]],
    settled: Mapping[groups_file.Place, str],
) -> list[Grouped]:
    """The largest group first. Those of an earlier run keep their numbers."""
    numbers: dict[str, int] = {}
    for place, own in settled.items():
        if (group := earlier[place]["group"]).isdecimal() and int(group) not in numbers.values():
            numbers.setdefault(own, int(group))
    unused = count(max(numbers.values(), default=0) + 1)
    for own, size in Counter(labels).most_common():
        if own not in numbers and (size > 1 or not own.startswith(UNNAMED)):
            numbers[own] = next(unused)
    grouped = []
    for page, own in zip(pages, labels, strict=True):
        grouped.append(
            Grouped(
                image=str(page.file.path),
                page=page.number,
                group=numbers.get(own),
                writer=None if own.startswith(UNNAMED) else own,
            )
        )
        if page.hands > 1:
            grouped[-1]["note"] = SEVERAL_HANDS
    return grouped
