"""Beyond a name: comparing two samples, searching a folder by hand, and showing why."""

import io
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from widtune.api.data import named_dataset
from widtune.api.identifying import images_in, tracked
from widtune.api.session import opened
from widtune.data_prep.cleanup import BLANK, require_ink
from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.images import numbered_pages
from widtune.data_prep.records import decode_page, file_digest
from widtune.evaluation.corpus import Corpus
from widtune.recognition import verification
from widtune.recognition.identifier import Identifier
from widtune.recognition.pages import Page
from widtune.recognition.threads import in_threads
from widtune.search.storage import Storage
from widtune.tracking.workspace import PathLike, Workspace

REFERENCE_PAGES = 3


def verify(
    first: PathLike, second: PathLike, *, model: str | None = None, workspace: PathLike | None = None
) -> dict[str, Any]:
    """Whether one person wrote both samples, as a likelihood ratio and a sentence. Neither need be a known writer."""
    pages = _one_page(first), _one_page(second)
    with opened(workspace) as session:
        version = session.registry.resolve(model)
        identifier = session.load(version)
    return {"model": str(version), "synthetic": identifier.card.synthetic, **verification.verify(identifier, *pages)}


def retrieve(
    image: PathLike,
    among: PathLike,
    *,
    top: int = 20,
    model: str | None = None,
    workspace: PathLike | None = None,
    progress: bool = True,
) -> list[dict[str, Any]]:
    """The `top` pages of a folder by likeness of hand, then any files that could not be read."""
    grey, files = (_one_page(image), [file for file in images_in(among) if file.resolve() != Path(image).resolve()])
    with opened(workspace) as session:
        version = session.registry.resolve(model)
        identifier = session.load(version)
        describer, preparation = identifier.parts()[0], identifier.preparation
        query = describer.describe(preparation.apply([grey]))
        # Versions that share a net share its descriptors.
        cache = Storage.at(session.workspace.cache("descriptors") / version.tags["net"])

        def likeness(file: Path) -> list[dict[str, Any]]:
            name = f"{file_digest(file)}.npz"
            try:
                if (stored := cache.read(name)) is None:
                    pages = ((number, preparation.apply([page])) for number, page in numbered_pages(file))
                    described: dict[str, Any] = {
                        str(number): describer.describe(page).astype(np.float16) for number, page in pages if page.size
                    }
                    if not described:
                        raise WidtuneError(BLANK)
                    np.savez(buffer := io.BytesIO(), **described)
                    cache.write(name, stored := buffer.getvalue())
            except WidtuneError as error:
                return [{"image": str(file), "error": str(error)}]
            return [
                {
                    "image": str(file),
                    "page": int(number),
                    "likeness": round(float(descriptor.astype(np.float32) @ query), 4),
                }
                for number, descriptor in np.load(io.BytesIO(stored)).items()
            ]

        rows = [row for rows in tracked(in_threads(likeness, files), "Describing", files, progress) for row in rows]
    ranked = sorted((row for row in rows if "error" not in row), key=lambda row: -row["likeness"])
    return ranked[:top] + [row for row in rows if "error" in row]


def explain(
    image: PathLike,
    *,
    page: int | None = None,
    out: PathLike | None = None,
    model: str | None = None,
    workspace: PathLike | None = None,
) -> dict[str, Any]:
    """Write one HTML file that shows what an answer rests on. By default it is named after the image."""
    from widtune.reports.explanation import explanation

    grey, report = _one_page(image, page), Path(out or f"{Path(image).stem}-explained.html")
    if report.suffix.lower() not in (".html", ".htm"):
        raise WidtuneError(f"The report's name must end in .html; got {report}.")
    with opened(workspace) as session:
        version = session.registry.resolve(model)
        identifier = session.load(version)
        identifier.parts()
        title = f"Who wrote {Path(image).name}{f', page {page}' if page else ''}?"
        html, answer = explanation(
            identifier,
            grey,
            lambda writers: _references(session.workspace, identifier, writers),
            title=title,
            version=str(version),
        )
        report.write_text(html, encoding="utf-8", errors="replace")
    return {"image": str(image), "page": page or 1, **answer, "report": str(report.absolute())}


def _references(workspace: Workspace, identifier: Identifier, writers: Sequence[str]) -> dict[str, list[Page]]:
    """The pages behind these writers' gallery entries, as far as this workspace has them."""
    gallery = identifier.parts()[1]
    wanted = {
        gallery.entries[row].digest: writer for writer in writers for row in gallery.members[writer][:REFERENCE_PAGES]
    }
    pages = defaultdict(list)
    for digest, writer in wanted.items():
        if (enrolled := workspace.enrolled_page(digest)).exists():
            pages[writer].append(identifier.preparation.apply([decode_page(enrolled.read_bytes())]))
    if names := [name for name in identifier.card.data if name in workspace.dataset_names()]:
        for sample in Corpus([named_dataset(workspace, name) for name in names]).samples():
            if sample.entry.digest in wanted:
                pages[wanted[sample.entry.digest]].append(identifier.preparation.apply(sample.images()))
    return pages


def _one_page(image: PathLike, page: int | None = None) -> np.ndarray:
    try:
        pages = numbered_pages(Path(image), only=page)
        _, grey = next(pages)
        if next(pages, None):
            raise WidtuneError("the file has several pages, and one is needed")
        require_ink(grey)
    except WidtuneError as error:
        raise WidtuneError(f"{image}: {error}.") from error
    return grey
