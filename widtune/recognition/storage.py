"""A model as a folder: JSON, NumPy arrays and Keras files. Nothing in it is a pickle."""

import importlib
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from widtune.data_prep.errors import WidtuneError
from widtune.models import Network
from widtune.recognition.describer import Describer, Encoder
from widtune.recognition.description import Description, read_description
from widtune.recognition.gallery import Gallery
from widtune.recognition.identifier import Identifier

OWN_CODE = "code"
"""The folder with the source of a user's own extractor."""
_IMPORTING = threading.Lock()


def save_identifier(identifier: Identifier, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    identifier.network.save(folder)
    encoders = identifier.describer.encoders if identifier.describer else ()
    if identifier.gallery:
        arrays: dict[str, Any] = {}
        for number, encoder in enumerate(encoders):
            arrays |= encoder.arrays(f"{number}.")
        np.savez(folder / "encoders.npz", **arrays)
        np.save(folder / "gallery.npy", identifier.gallery.descriptors)
    description = Description(
        config=identifier.config,
        preparation=identifier.preparation,
        card=identifier.card,
        classes=list(identifier.classes),
        blocks=[encoder.block for encoder in encoders],
        calibration=identifier.calibration,
        entries=list(identifier.gallery.entries) if identifier.gallery else [],
    )
    description.write(folder)


@contextmanager
def _own_code(folder: Path, module: str) -> Iterator[None]:
    """A model's own copy of its extractor's package, whatever else of that name this process has imported."""

    def unload() -> dict[str, Any]:
        top = module.partition(".")[0]
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == top}

    with _IMPORTING:
        others = unload()
        sys.path.insert(0, str(folder))
        try:
            importlib.import_module(module)  # It may define layers, which Keras must know before it loads them.
            yield
        finally:
            sys.path.remove(str(folder))
            unload()
            sys.modules.update(others)


def load_identifier(folder: Path) -> Identifier:
    stored = read_description(folder)
    try:
        module = stored.config.own_module
        with _own_code(folder / OWN_CODE, module) if module else nullcontext():
            network = Network.load(folder, stored.config, stored.preparation.levels)
        if not stored.blocks:
            return Identifier(network, stored.preparation, stored.card, stored.classes)
        arrays = dict(np.load(folder / "encoders.npz"))
        descriptors = np.load(folder / "gallery.npy")
    except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
        raise WidtuneError(f"The model in {folder} is damaged: {error}") from error
    encoders = [Encoder.from_arrays(block, arrays, f"{number}.") for number, block in enumerate(stored.blocks)]
    describer, gallery = Describer(encoders, network), Gallery(stored.entries, descriptors)
    return Identifier(network, stored.preparation, stored.card, (), describer, gallery, stored.calibration)
