"""All of a stored model but its nets and arrays."""

import json
from dataclasses import dataclass, field
from importlib.resources.abc import Traversable
from typing import Any

from pydantic import TypeAdapter

from widtune.config import Block, Config
from widtune.data_prep.errors import WidtuneError
from widtune.recognition.calibrator import Calibrator
from widtune.recognition.gallery import Entry
from widtune.recognition.pages import Preparation

FORMAT_VERSION = 3
"""Raised whenever stored nets, encoders, embeddings or a calibrator's weights would be read, or used, differently."""
FILE = "model.json"
FINDER = "finder.onnx"
OWN_CODE = "code"
"""The folder with the source of a user's own extractor."""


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
class Metadata:
    config: Config
    preparation: Preparation
    card: Card
    classes: list[str]
    blocks: list[Block]
    entries: list[Entry]
    cohort: list[Entry] = field(default_factory=list)
    calibrator: Calibrator | None = None
    finder: bool = False
    format_version: int = FORMAT_VERSION

    def to_json(self) -> bytes:
        return TypeAdapter(Metadata).dump_json(self)


def read_metadata(folder: Traversable) -> Metadata:
    """Of a model in any format. Before format 3, the entries also listed probes, which were in no gallery."""
    try:
        fields = json.loads((folder / FILE).read_bytes())
        if (version := fields["format_version"]) > FORMAT_VERSION:
            raise WidtuneError(
                f"This model was saved by a newer widtune: its format is {version}, and this one reads up to "
                f"{FORMAT_VERSION}. Upgrade widtune."
            )
        fields["entries"] = [entry for entry in fields["entries"] if entry["role"] != "probe"]
        return TypeAdapter(Metadata).validate_python(fields)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise WidtuneError(f"The model in {folder} is missing or damaged: {str(error).splitlines()[0]}") from error
