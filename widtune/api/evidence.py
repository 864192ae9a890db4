"""Beyond a name: comparing samples, searching a folder by hand, and showing why."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rich.console import Console

from widtune.api.data import named_dataset
from widtune.api.embedded import EmbeddingCache
from widtune.api.identifying import with_known
from widtune.api.known import KnownPages, images_in
from widtune.api.session import opened
from widtune.api.streams import check_suffix, name_of, place_of, source_of, writing
from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.pictures import SEVERAL_HANDS
from widtune.data_prep.records import decode_page, file_digest
from widtune.data_prep.samples import Sample as File
from widtune.environment import is_light
from widtune.evaluation.corpus import Corpus
from widtune.recognition import verification
from widtune.recognition.clustering import of_pairs
from widtune.recognition.gallery import ANYONE, Gallery
from widtune.recognition.identifier import Identifier, known_as
from widtune.recognition.query import Query
from widtune.recognition.reading import one_page
from widtune.recognition.threads import in_threads
from widtune.tracking.workspace import PathLike, Workspace

REFERENCE_PAGES = 3


def verify(
    first: PathLike | bytes,
    second: PathLike | bytes | None = None,
    *,
    known: PathLike | None = None,
    model: PathLike | None = None,
    zones: Sequence[str] = (),
    workspace: PathLike | None = None,
) -> dict[str, Any]:
    """Whether one person wrote both samples, as a likelihood ratio and a sentence. Neither need be a known writer.

    With `known` in place of `second`, a ratio for each of those suspects.
    """
    if (second is None) == (known is None):
        raise WidtuneError("Give a second image, or --known with the suspects' pages, and not both.")
    with opened(workspace) as session:
        if second is None:
            chosen, pages, refused = with_known(session, model, known, zones, Console(stderr=True))
        else:
            chosen, pages, refused = session.model(model, needs_writers=False), None, []
    identifier, images = chosen.identifier.reading(zones), [first] if second is None else [first, second]
    identifier.parts()
    found = list(in_threads(lambda image: one_page(identifier, name_of(image), source_of(image))[1], images))
    result: dict[str, Any] = {"model": str(chosen), "synthetic": identifier.card.synthetic}
    if notes := [
        f"{name_of(image)}: {SEVERAL_HANDS}." for image, one in zip(images, found, strict=True) if one.found.hands > 1
    ]:
        result["notes"] = notes
    if pages:
        return {**result, **verification.weigh_case(identifier, found[0].query, pages.stored), "skipped": refused}
    return {**result, **verification.verify(identifier, found[0].query, found[1].query)}


def retrieve(
    image: PathLike | bytes,
    among: PathLike,
    *,
    top: int = 20,
    model: PathLike | None = None,
    zones: Sequence[str] = (),
    workspace: PathLike | None = None,
    progress: bool = True,
) -> list[dict[str, Any]]:
    """The `top` pages of a folder by similarity of hand, then any files that could not be read."""
    source, files = source_of(image), [File(path, None) for path in images_in(among)]
    with opened(workspace) as session:
        chosen = session.model(model, needs_writers=False)
        identifier = chosen.identifier.reading(zones)
        hand = one_page(identifier, name_of(image), source)[1]
        cache = EmbeddingCache(session.workspace, replace(chosen, identifier=identifier))
        if not identifier.parts()[1].entries:
            identifier = cache.at_scale_of(files)
        others = [file for file in files if isinstance(source, bytes) or file.path.resolve() != source.resolve()]
        pages, refused = cache.pages(identifier, others, progress)
    asked = known_as(ANYONE, hand.query.for_scale(identifier.preparation))
    vectors = [view.vectors()[0] for view in asked.views]

    def likeness(row: Gallery) -> float:
        products = [view.vectors() @ own for view, own in zip(row.views, vectors, strict=True)]
        return round(of_pairs(products, row.quality[:, 1] / asked.quality[:, 1]).item(), 4)

    rows: list[dict[str, Any]] = [
        {"image": str(page.file.path), "page": page.number, "likeness": likeness(page.row)} for page in pages
    ]
    read = {row["image"] for row in rows}  # A blank page among others is no fault.
    problems = [{"image": one["image"], "error": one["error"]} for one in refused if one["image"] not in read]
    return sorted(rows, key=lambda row: -row["likeness"])[:top] + problems


def explain(
    image: PathLike | bytes,
    *,
    page: int | None = None,
    out: PathLike | None = None,
    model: PathLike | None = None,
    known: PathLike | None = None,
    zones: Sequence[str] = (),
    workspace: PathLike | None = None,
) -> dict[str, Any]:
    """Write one HTML file that shows what an answer rests on. By default it is named after the image.

    With `known`, it is a case report, with a likelihood ratio for each suspect.
    """
    from widtune.reports.explanation import explanation

    source, name = source_of(image), Path(name_of(image))
    report = Path(out or f"{'page' if isinstance(source, bytes) else name.stem}-explained.html")
    check_suffix(report, ".html", ".htm")
    with opened(workspace) as session:
        chosen, pages, refused = with_known(session, model, known, zones, Console(stderr=True))
        (identifier := chosen.identifier).parts()
        scan, hand = one_page(identifier, str(name), source, page)
        case = verification.weigh_case(identifier, hand.query, pages.stored) if pages else None
        digest = hashlib.sha256(source).hexdigest() if isinstance(source, bytes) else file_digest(source)
        files = [("Questioned", name.name, digest)]
        files += [
            (file.writer or "", file.path.name, file_digest(file.path)) for file in (pages.files if pages else ())
        ]
        html, answer = explanation(
            identifier,
            scan,
            hand,
            lambda writers: _references(session.workspace, identifier, pages, writers),
            title=f"Who wrote {name.name}{f', page {page}' if page else ''}?",
            version=f"{chosen} ({chosen.fingerprint[:12]})",
            case=case,
            files=files,
            skipped=refused,
        )
        with writing(report) as file:
            file.write(html.encode(errors="replace"))
    place = place_of(report)
    return {"image": str(name), "page": page or 1, **answer, **(case or {}), "report": place, "skipped": refused}


def _references(
    workspace: Workspace, identifier: Identifier, known: KnownPages | None, writers: Sequence[str]
) -> dict[str, list[Query]]:
    """The pages behind these writers' gallery entries, as far as they were given or this workspace has them."""
    gallery = identifier.parts()[1]
    wanted = {
        gallery.entries[row].digest: writer for writer in writers for row in gallery.members[writer][:REFERENCE_PAGES]
    }
    found = {sample.entry.digest: sample.stored for sample in known.samples} if known else {}
    found |= {digest: [page.read_bytes()] for digest in wanted if (page := workspace.enrolled_page(digest)).exists()}
    names = [name for name in identifier.card.data if name in workspace.dataset_names()]
    if names and wanted.keys() - found.keys() and not is_light():
        samples = Corpus([named_dataset(workspace, name) for name in names]).samples()
        found |= {sample.entry.digest: sample.stored for sample in samples if sample.entry.digest in wanted}
    pages = defaultdict(list)
    for digest, writer in wanted.items():
        if digest in found:
            pages[writer].append(Query(list(map(decode_page, found[digest])), identifier.preparation, identifier.look))
    return pages
