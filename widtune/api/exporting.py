"""Taking a model, or what it makes of pages, out of widtune."""

from pathlib import Path
from typing import Any

import numpy as np

from widtune.api.identifying import Images, files_of, tracked
from widtune.api.session import opened
from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.names import as_text
from widtune.recognition.answers import Refused, embed_file
from widtune.recognition.storage import export_identifier, replacing
from widtune.recognition.threads import in_threads
from widtune.tracking.workspace import PathLike


def export(model: PathLike, *, out: PathLike, workspace: PathLike | None = None) -> dict[str, Any]:
    """Write a model as one file, which every `model` argument also takes."""
    with opened(workspace) as session:
        chosen = session.model(model, needs_writers=False)
        export_identifier(chosen.identifier, file := Path(out).absolute())
        megabytes = round(file.stat().st_size / 1e6, 1)
    return {"model": str(chosen), "path": str(file), "writers": len(chosen.identifier.writers), "megabytes": megabytes}


def embed(
    images: Images,
    *,
    out: PathLike,
    model: PathLike | None = None,
    workspace: PathLike | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Write the arrays `embeddings`, `images` and `pages` to an .npz file, with a row for each page."""
    files, file = files_of(images), Path(out).absolute()
    if file.suffix.lower() != ".npz":
        raise WidtuneError(f"The file's name must end in .npz; got {out}.")
    with opened(workspace) as session, replacing(file) as written:
        chosen = session.model(model, needs_writers=False)
        length = chosen.identifier.parts()[0].length
        rows: list[tuple[np.ndarray, str, int]] = []
        skipped: list[Refused] = []
        results = in_threads(lambda pair: embed_file(chosen.identifier, *pair), files)
        for (name, _), (vectors, refused) in zip(files, tracked(results, "Embedding", files, progress), strict=True):
            rows += [(vector, as_text(str(name)), page) for page, vector in vectors.items()]
            skipped += refused
        if not rows:
            raise WidtuneError(f"No page can be embedded. {skipped[0]['image']}: {skipped[0]['error']}")
        embeddings, names, pages = map(np.array, zip(*rows, strict=True))
        np.savez(written, embeddings=embeddings, images=names, pages=pages)
    return {"model": str(chosen), "path": str(file), "pages": len(rows), "dimensions": length, "skipped": skipped}
