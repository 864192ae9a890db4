"""Scans to a data set, which is replaced whole or not at all, and left alone if nothing changed."""

import hashlib
import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock
from joblib import Parallel, cpu_count, delayed
from rich.console import Console
from rich.progress import track

from widtune.data_prep.build import VALIDATION_SHARE, build, relative_name
from widtune.data_prep.contact_sheet import CONTACT_SHEET
from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.layouts import Sample, open_source
from widtune.data_prep.layouts.synthetic import MARKER
from widtune.data_prep.lines import MARGIN
from widtune.data_prep.pictures import Finder
from widtune.data_prep.records import DESCRIPTION, Dataset, NewerFormatError, file_digest
from widtune.data_prep.spool import Spool
from widtune.data_prep.zones import files_beside

RECIPE = 3
"""Raised whenever the same files would be prepared differently, so that older sets are made again."""


def prepare(
    source: Path,
    destination: Path,
    *,
    layout: str | None = None,
    crop_forms: bool = True,
    finder: Finder | None = None,
    progress: bool = True,
) -> Dataset:
    """Prepare `source` into the folder `destination`, which is replaced whole or not at all.

    If neither the files nor the settings have changed, nothing is written and the result has `unchanged` set.
    """
    source, destination = Path(source), Path(destination).absolute()
    found, samples = open_source(source, layout)
    # A destination inside the source must not have its contact sheet read as a scan.
    samples = [sample for sample in samples if sample.path.absolute() != destination / CONTACT_SHEET]
    labelled = [sample for sample in samples if sample.writer]
    if not labelled:
        raise WidtuneError(
            f"{source} has no labelled images ({len(samples)} unlabelled). Give a folder with one subfolder "
            "a writer, or a CSV manifest with the columns image and writer."
        )
    root = source if source.is_dir() else source.parent
    settings: dict[str, Any] = {
        "recipe": RECIPE,
        "crop_forms": crop_forms,
        "margin": MARGIN,
        "validation_share": VALIDATION_SHARE,
    }
    settings |= {"finder": finder.name} if finder else {}
    run = partial(_run, progress=progress)
    synthetic = (root / MARKER).is_file() or found.name == "synthetic"
    source_hash = _source_hash(root, samples, [found.name, synthetic, settings], run)
    staging, retired, lock = (destination.with_name(f".{destination.name}.{end}") for end in ("new", "old", "lock"))
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(lock):
            if retired.exists() and not destination.exists():  # A run was killed between the two renames.
                retired.rename(destination)
            earlier = _earlier(destination)
            if earlier and earlier.source_hash == source_hash and _is_intact(earlier):
                return replace(earlier, unchanged=True)
            for folder in (staging, retired):
                shutil.rmtree(folder, ignore_errors=True)
            staging.mkdir()
            try:
                with Spool(staging) as spool:
                    contents = build(root, found, labelled, earlier, crop_forms, finder, spool, run)
                dataset = Dataset(
                    path=staging,
                    name=destination.name,
                    layout=found.name,
                    synthetic=synthetic,
                    unlabelled=len(samples) - len(labelled),
                    settings=settings,
                    source_hash=source_hash,
                    **contents,
                )
                dataset.save_description()
                if destination.exists():
                    destination.rename(retired)
                staging.rename(destination)
            finally:
                shutil.rmtree(staging, ignore_errors=True)
            shutil.rmtree(retired, ignore_errors=True)
    except OSError as error:
        raise WidtuneError(f"{destination} cannot be written: {error.strerror or error}.") from error
    return replace(dataset, path=destination)


def _run(task: str, work: Callable[[Any], Any], items: Sequence[Any], *, progress: bool) -> Iterable[Any]:
    """Results in order, from all cores. Threads serve, as Pillow and NumPy release the interpreter's lock."""
    results = Parallel(cpu_count() + 1, backend="threading", return_as="generator")(map(delayed(work), items))
    console = Console(stderr=True)
    hidden = not (progress and console.is_terminal)
    if progress and hidden:
        console.print(f"{task} ({len(items)})", highlight=False)
    return track(results, task, total=len(items), console=console, transient=True, disable=hidden)


def _source_hash(root: Path, samples: list[Sample], settings: object, run: Callable[..., Any]) -> str:
    files = sorted(
        {
            file
            for sample in samples
            if sample.writer
            for file in (sample.path, *sample.parts, *files_beside(sample.path))
        }
    )
    digest = hashlib.sha256(repr([settings, *run("Checking files", file_digest, files)]).encode())
    for sample in samples:
        labels = (
            sample.writer,
            sample.split,
            sample.document,
            sample.page,
            sample.character,
            sample.same_sheet,
            sample.region,
        )
        digest.update(repr((relative_name(sample.path, root), labels)).encode())
    return digest.hexdigest()


def _earlier(destination: Path) -> Dataset | None:
    """The set that is there now. A folder with anything else in it is not ours to replace."""
    try:
        return Dataset.open(destination)
    except NewerFormatError:
        raise
    except WidtuneError:
        ours = (DESCRIPTION, ".tfrecord", CONTACT_SHEET)
        if destination.exists() and not all(file.name.endswith(ours) for file in destination.iterdir()):
            raise WidtuneError(f"{destination} holds other files than a data set. Choose another name.") from None
        return None


def _is_intact(dataset: Dataset) -> bool:
    return all(file_digest(dataset.path / shard.file) == shard.sha256 for shard in dataset.shards)
