"""How sources are laid out on disk. Each module turns one layout into labelled samples."""

from pathlib import Path

from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.images import SUFFIXES, find_images
from widtune.data_prep.layouts import casia, cvl, firemaker, folders, iam, icdar17, jeita, manifest, synthetic
from widtune.data_prep.samples import Layout, Sample

__all__ = ["LAYOUTS", "Layout", "Sample", "default_name", "find_layout", "list_samples", "open_source"]

# In the order in which they are tried.
LAYOUTS: dict[str, Layout] = {
    module.LAYOUT.name: module.LAYOUT
    for module in (manifest, iam, firemaker, icdar17, cvl, jeita, casia, synthetic, folders)
}


def find_layout(source: Path, layout: str | None = None) -> Layout:
    """The layout named, or else the one that `source` has."""
    return _find(Path(source), layout)[0]


def open_source(source: Path, layout: str | None = None) -> tuple[Layout, list[Sample]]:
    found, files = _find(Path(source), layout)
    return found, found.samples(Path(source), files)


def list_samples(source: Path, layout: str | None = None) -> list[Sample]:
    """Every file of a source with its labels. No image is read."""
    return open_source(source, layout)[1]


def default_name(source: Path, layout: str | None = None) -> str:
    found, path = find_layout(source, layout), Path(source).resolve()
    if found.published:
        return found.name
    return path.name if path.is_dir() else path.stem


def _find(source: Path, layout: str | None) -> tuple[Layout, list[Path]]:
    if layout is not None and layout not in LAYOUTS:
        raise WidtuneError(f"layout must be one of {', '.join(sorted(LAYOUTS))}; got {layout!r}.")
    if not source.exists():
        raise WidtuneError(f"{source} does not exist. Give a folder of scans or a CSV manifest.")
    files = find_images([source], SUFFIXES | {casia.SUFFIX})
    if layout is not None:
        return LAYOUTS[layout], files
    return next(found for found in LAYOUTS.values() if found.matches(source, files)), files
