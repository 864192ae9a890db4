"""Beyond a name: comparing two samples, searching a folder by hand, and showing why."""

import io
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console

from widtune.api.data import named_dataset
from widtune.api.identifying import tracked, with_known
from widtune.api.known import KnownPages, images_in
from widtune.api.session import opened
from widtune.data_prep.cleanup import require_ink
from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.images import numbered_pages
from widtune.data_prep.prepare import RECIPE
from widtune.data_prep.records import decode_page, file_digest
from widtune.evaluation.corpus import Corpus
from widtune.recognition import verification
from widtune.recognition.answers import embed_file
from widtune.recognition.identifier import Identifier
from widtune.recognition.pages import Page
from widtune.recognition.storage import replacing
from widtune.recognition.threads import in_threads
from widtune.tracking.workspace import PathLike, Workspace

REFERENCE_PAGES = 3


def verify(
    first: PathLike, second: PathLike, *, model: PathLike | None = None, workspace: PathLike | None = None
) -> dict[str, Any]:
    """Whether one person wrote both samples, as a likelihood ratio and a sentence. Neither need be a known writer."""
    pages = _one_page(first), _one_page(second)
    with opened(workspace) as session:
        chosen = session.model(model, needs_writers=False)
    weighed = verification.verify(chosen.identifier, *pages)
    return {"model": str(chosen), "synthetic": chosen.identifier.card.synthetic, **weighed}


def retrieve(
    image: PathLike,
    among: PathLike,
    *,
    top: int = 20,
    model: PathLike | None = None,
    workspace: PathLike | None = None,
    progress: bool = True,
) -> list[dict[str, Any]]:
    """The `top` pages of a folder by similarity of hand, then any files that could not be read."""
    grey, files = (_one_page(image), [file for file in images_in(among) if file.resolve() != Path(image).resolve()])
    with opened(workspace) as session:
        chosen = session.model(model, needs_writers=False)
        identifier = chosen.identifier
        if not identifier.writers:  # With no collection to go by, the query shows the folder's scale.
            identifier = identifier.emptied([identifier.query([grey]).scanned_size])
        query, scale = (
            identifier.query([grey]).first.vector,
            identifier.preparation.zoom * identifier.preparation.enlarge,
        )
        cache = session.workspace.cache("embeddings") / f"{chosen.fingerprint}-{scale:.4f}-{RECIPE}"
        cache.mkdir(parents=True, exist_ok=True)

        def compared(file: Path) -> list[dict[str, Any]]:
            if not (stored := cache / f"{file_digest(file)}.npz").exists():
                vectors, refused = embed_file(identifier, str(file), file)
                if not vectors or any("page" not in problem for problem in refused):
                    return [{"image": str(file), "error": refused[-1]["error"]}]
                arrays: dict[str, Any] = {str(page): vector.astype(np.float16) for page, vector in vectors.items()}
                with replacing(stored) as written:
                    np.savez(written, **arrays)
            return [
                {"image": str(file), "page": int(page), "likeness": round(float(vector.astype(np.float32) @ query), 4)}
                for page, vector in np.load(io.BytesIO(stored.read_bytes())).items()
            ]

        rows = [row for rows in tracked(in_threads(compared, files), "Embedding", files, progress) for row in rows]
    ranked = sorted((row for row in rows if "error" not in row), key=lambda row: -row["likeness"])
    return ranked[:top] + [row for row in rows if "error" in row]


def explain(
    image: PathLike,
    *,
    page: int | None = None,
    out: PathLike | None = None,
    model: PathLike | None = None,
    known: PathLike | None = None,
    workspace: PathLike | None = None,
) -> dict[str, Any]:
    """Write one HTML file that shows what an answer rests on. By default it is named after the image."""
    from widtune.reports.explanation import explanation

    grey, report = _one_page(image, page), Path(out or f"{Path(image).stem}-explained.html")
    if report.suffix.lower() not in (".html", ".htm"):
        raise WidtuneError(f"The report's name must end in .html; got {report}.")
    with opened(workspace) as session:
        chosen, pages, refused = with_known(session, model, known, Console(stderr=True))
        chosen.identifier.parts()
        html, answer = explanation(
            chosen.identifier,
            grey,
            lambda writers: _references(session.workspace, chosen.identifier, pages, writers),
            title=f"Who wrote {Path(image).name}{f', page {page}' if page else ''}?",
            version=str(chosen),
        )
        report.write_text(html, encoding="utf-8", errors="replace")
    return {"image": str(image), "page": page or 1, **answer, "report": str(report.absolute()), "skipped": refused}


def _references(
    workspace: Workspace, identifier: Identifier, known: KnownPages | None, writers: Sequence[str]
) -> dict[str, list[Page]]:
    """The pages behind these writers' gallery entries, as far as they were given or this workspace has them."""
    gallery = identifier.parts()[1]
    wanted = {
        gallery.entries[row].digest: writer for writer in writers for row in gallery.members[writer][:REFERENCE_PAGES]
    }
    found = {sample.entry.digest: sample.stored for sample in known.samples} if known else {}
    found |= {digest: [page.read_bytes()] for digest in wanted if (page := workspace.enrolled_page(digest)).exists()}
    names = [name for name in identifier.card.data if name in workspace.dataset_names()]
    if names and wanted.keys() - found.keys():
        samples = Corpus([named_dataset(workspace, name) for name in names]).samples()
        found |= {sample.entry.digest: sample.stored for sample in samples if sample.entry.digest in wanted}
    pages = defaultdict(list)
    for digest, writer in wanted.items():
        if digest in found:
            pages[writer].append(identifier.preparation.apply(list(map(decode_page, found[digest]))))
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
