"""The model that widtune ships, `base`. README.md beside it is its card."""

import zipfile
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from widtune.recognition.calibrator import Calibrator

BASE = "base"
BASE_FILE = Path(__file__).with_name("base.widtune")
BASE_NET = BASE_FILE.with_suffix(".keras")
"""Its extractor before it was quantised, for trials to start from."""


def base_calibrator() -> Calibrator:
    """What the calibrator of a collection starts from."""
    from widtune.recognition.metadata import read_metadata

    with zipfile.ZipFile(BASE_FILE) as archive:
        calibrator = read_metadata(zipfile.Path(archive)).calibrator
    assert calibrator
    return calibrator
