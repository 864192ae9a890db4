"""A model as a folder: JSON, NumPy arrays and Keras files. Nothing in it is a pickle."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from widtune.config import Block, Config
from widtune.data_prep.errors import WidtuneError
from widtune.models import Network
from widtune.recognition.calibration import Calibration
from widtune.recognition.describer import Describer, Encoder
from widtune.recognition.gallery import Entry, Gallery
from widtune.recognition.identifier import Card, Identifier
from widtune.recognition.pages import Preparation

FORMAT_VERSION = 1
DESCRIPTION = "model.json"


@dataclass(frozen=True)
class _Description:
    format_version: int
    config: Config
    preparation: Preparation
    card: Card
    classes: list[str]
    blocks: list[Block]
    calibration: Calibration | None
    entries: list[Entry]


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
    description = _Description(
        format_version=FORMAT_VERSION,
        config=identifier.config,
        preparation=identifier.preparation,
        card=identifier.card,
        classes=list(identifier.classes),
        blocks=[encoder.block for encoder in encoders],
        calibration=identifier.calibration,
        entries=list(identifier.gallery.entries) if identifier.gallery else [],
    )
    (folder / DESCRIPTION).write_bytes(TypeAdapter(_Description).dump_json(description))


def load_identifier(folder: Path) -> Identifier:
    try:
        fields = json.loads((folder / DESCRIPTION).read_bytes())
        if (version := fields["format_version"]) > FORMAT_VERSION:
            raise WidtuneError(
                f"This model was saved by a newer widtune: its format is {version}, and this one reads up to "
                f"{FORMAT_VERSION}. Upgrade widtune."
            )
        stored = TypeAdapter(_Description).validate_python(fields)
        network = Network.load(folder, stored.config, stored.preparation.levels)
        if not stored.blocks:
            return Identifier(network, stored.preparation, stored.card, stored.classes)
        arrays = dict(np.load(folder / "encoders.npz"))
        descriptors = np.load(folder / "gallery.npy")
    except (OSError, ValueError, KeyError, EOFError) as error:
        raise WidtuneError(f"The model in {folder} is missing or damaged: {error}") from error
    encoders = [Encoder.from_arrays(block, arrays, f"{number}.") for number, block in enumerate(stored.blocks)]
    describer, gallery = Describer(encoders, network), Gallery(stored.entries, descriptors)
    return Identifier(network, stored.preparation, stored.card, (), describer, gallery, stored.calibration)
