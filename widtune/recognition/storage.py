"""A model as a folder, or as one zip file of the same: JSON, NumPy arrays and ONNX graphs. It holds no pickle."""

import io
import shutil
import uuid
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import IO, Any

import numpy as np

from widtune.data_prep.errors import WidtuneError
from widtune.recognition.embedder import Embedder, Encoder
from widtune.recognition.finder import TextFinder
from widtune.recognition.gallery import Entry, Gallery
from widtune.recognition.identifier import Identifier
from widtune.recognition.metadata import FILE, FINDER, FORMAT_VERSION, OWN_CODE, Metadata, read_metadata
from widtune.recognition.nets import Nets, OnnxNet, roles_of
from widtune.recognition.pages import Page


def save_identifier(identifier: Identifier, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    _write(identifier, lambda name: (folder / name).open("wb"))


def copy_keras_files(source: Path, folder: Path) -> None:
    """What a registered model keeps of its training: its weights as Keras has them, and a user's own code."""
    for file in source.glob("*.keras"):
        shutil.copyfile(file, folder / file.name)
    if (source / OWN_CODE).is_dir():
        shutil.copytree(source / OWN_CODE, folder / OWN_CODE)


def export_identifier(identifier: Identifier, file: Path | IO[bytes]) -> None:
    if not all(isinstance(net, OnnxNet) for net in identifier.nets.values()):
        raise WidtuneError(f"{identifier.config.extractor} cannot be converted to ONNX, and a file holds no code.")
    if identifier.gallery and identifier.cohort:
        identifier = replace(identifier, gallery=_pathless(identifier.gallery), cohort=_pathless(identifier.cohort))
    with (
        replacing(file) if isinstance(file, Path) else nullcontext(file) as written,
        zipfile.ZipFile(written, "w") as archive,
    ):
        _write(identifier, lambda name: archive.open(zipfile.ZipInfo(name), "w", force_zip64=True))


def _pathless(gallery: Gallery) -> Gallery:
    """A file is passed on, so it keeps its scans' names and not their folders."""
    return replace(gallery, entries=[replace(entry, source=Path(entry.source).name) for entry in gallery.entries])


@contextmanager
def replacing(file: Path) -> Iterator[IO[bytes]]:
    """The file is replaced whole or not at all."""
    if not file.parent.is_dir():
        raise WidtuneError(f"There is no folder {file.parent} to write {file.name} in.")
    partial = file.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as written:
            yield written
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)


def load_identifier(folder: Traversable, nets: Nets | None = None) -> Identifier:
    """`nets` stand in for graphs that the folder lacks."""
    stored = read_metadata(folder)
    with _damage_explained(folder):
        if stored.format_version != FORMAT_VERSION:
            raise ValueError(f"its format is {stored.format_version}")
        roles = roles_of(stored.blocks)
        nets = nets or {role: OnnxNet((folder / f"{role}.onnx").read_bytes()) for role in roles}
        finder = TextFinder(OnnxNet((folder / FINDER).read_bytes())) if stored.finder else None
        if not stored.blocks:
            return Identifier(stored.config, stored.preparation, stored.card, nets, stored.classes, finder=finder)
        arrays = np.load(io.BytesIO((folder / "encoders.npz").read_bytes()))
        encoders = [Encoder.from_arrays(block, arrays, f"{number}.") for number, block in enumerate(stored.blocks)]
        embedder = Embedder(encoders, nets, stored.config)
        gallery, cohort = (
            _read_gallery(folder, name, entries, embedder.length)
            for name, entries in (("gallery", stored.entries), ("cohort", stored.cohort))
        )
        if (folder / "normalised.npy").is_file():
            gallery = gallery.with_normalised(_read_gallery(folder, "normalised", stored.entries, embedder.length))
        parts = (embedder, gallery, stored.calibrator, cohort, finder)
        model = Identifier(stored.config, stored.preparation, stored.card, nets, (), *parts)
        # Parts that do not fit each other fail here, and not at a user's first page.
        model.look(Page(np.eye(32, dtype=np.uint8) * 255, stored.preparation.letter, stored.preparation.letter))
        return model


def load_file(file: Path) -> Identifier:
    """It may come from anyone, so nothing in it is run as code. The zip's checksums show any damage."""
    with _damage_explained(file), zipfile.ZipFile(file) as archive:
        return load_identifier(zipfile.Path(archive))


@contextmanager
def _damage_explained(place: object) -> Iterator[None]:
    try:
        yield
    except WidtuneError:
        raise
    # On a damaged file, zipfile, NumPy and ONNX Runtime raise nearly anything.
    except Exception as error:
        raise WidtuneError(f"{place} is damaged, or is no widtune model: {str(error)[:200]}") from error


def _write(identifier: Identifier, create: Callable[[str], IO[bytes]]) -> None:
    embedder, gallery, cohort = identifier.embedder, identifier.gallery, identifier.cohort
    for role, net in identifier.nets.items():
        if isinstance(net, OnnxNet):
            with create(f"{role}.onnx") as file:
                file.write(net.graph)
    if identifier.finder:
        with create(FINDER) as file:
            file.write(identifier.finder.net.graph)
    if embedder and gallery and cohort:
        arrays: dict[str, Any] = {}
        for number, encoder in enumerate(embedder.encoders):
            arrays |= encoder.arrays(f"{number}.")
        with create("encoders.npz") as file:
            np.savez(file, **arrays)
        normalised = {"normalised": gallery.second} if gallery.normalised else {}
        for name, part in {"gallery": gallery, "cohort": cohort, **normalised}.items():
            for suffix, array in (("", part.codes), ("-quality", part.quality)):
                with create(f"{name}{suffix}.npy") as file:
                    np.save(file, array)
    metadata = Metadata(
        config=identifier.config,
        preparation=identifier.preparation,
        card=identifier.card,
        classes=list(identifier.classes),
        blocks=embedder.blocks if embedder else [],
        entries=list(gallery.entries) if gallery else [],
        cohort=list(cohort.entries) if cohort else [],
        calibrator=identifier.calibrator,
        finder=bool(identifier.finder),
    )
    with create(FILE) as file:
        file.write(metadata.to_json())


def _read_gallery(folder: Traversable, name: str, entries: list[Entry], length: int) -> Gallery:
    with (folder / f"{name}.npy").open("rb") as codes, (folder / f"{name}-quality.npy").open("rb") as quality:
        gallery = Gallery(entries, np.lib.format.read_array(codes), np.lib.format.read_array(quality))
    if gallery.codes.shape != (len(entries), length) or len(gallery.quality) != len(entries):
        raise ValueError(f"its {name} does not fit its list of pages")
    return gallery
