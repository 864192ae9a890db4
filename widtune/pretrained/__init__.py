"""The model that widtune ships, `base`. README.md beside it is its card."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from widtune.recognition.identifier import Identifier

BASE = "base"
BASE_FILE = Path(__file__).with_name("base.widtune")
BASE_NET = BASE_FILE.with_suffix(".keras")
"""Its extractor before it was quantised, for trials to start from."""


@cache
def base_model() -> Identifier:
    from widtune.recognition.storage import load_file

    return load_file(BASE_FILE)
