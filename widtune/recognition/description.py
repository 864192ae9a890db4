"""All of a stored model but its arrays. It is read without Keras."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from widtune.config import Block, Config
from widtune.data_prep.errors import WidtuneError
from widtune.recognition.calibration import Calibration
from widtune.recognition.gallery import Entry
from widtune.recognition.pages import Preparation

FORMAT_VERSION = 2
"""Raised whenever stored weights, encoders or descriptors would be read, or computed, differently."""
FILE = "model.json"


@dataclass(frozen=True)
class Card:
    """Where a model came from, and what was measured of it."""

    data: list[str]
    data_hash: str
    synthetic: bool
    digests: list[str]
    """Of every page in that data. One that is not here, from a sheet that is, overlaps a page that is."""
    scores: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Description:
    config: Config
    preparation: Preparation
    card: Card
    classes: list[str]
    blocks: list[Block]
    calibration: Calibration | None
    entries: list[Entry]
    format_version: int = FORMAT_VERSION

    def write(self, folder: Path) -> None:
        (folder / FILE).write_bytes(TypeAdapter(Description).dump_json(self))


def read_description(folder: Path) -> Description:
    try:
        fields = json.loads((folder / FILE).read_bytes())
        if (version := fields["format_version"]) > FORMAT_VERSION:
            raise WidtuneError(
                f"This model was saved by a newer widtune: its format is {version}, and this one reads up to "
                f"{FORMAT_VERSION}. Upgrade widtune."
            )
        return TypeAdapter(Description).validate_python(fields)
    except (OSError, ValueError, KeyError) as error:
        raise WidtuneError(f"The model in {folder} is missing or damaged: {error}") from error
