"""The regions of `identify` as ALTO or PAGE, which eScriptorium, Transkribus and OCR-D import."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.names import as_text
from widtune.recognition.storage import replacing
from widtune.reports.templates import render

MARK = b"<!-- Written by widtune -->"
NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class LayoutFolder:
    """A file for each page, named after its image. One that another program wrote is never replaced."""

    def __init__(self, folder: Path, kind: str, images: Sequence[str]) -> None:
        self._folder, self._template = folder, f"{kind}.xml"
        names = Counter(Path(image).stem.casefold() for image in set(images))
        if shared := next((name for name, count in names.items() if count > 1), None):
            raise WidtuneError(f"Several images are named {shared}, and would have one file in {folder}.")
        folder.mkdir(parents=True, exist_ok=True)

    def write(self, answers: Sequence[Mapping[str, Any]]) -> None:
        for answer in (answer for answer in answers if "regions" in answer):
            image = Path(answer["image"])
            file = self._folder / f"{image.stem}{f'-{answer["page"]}' * (answer['page'] > 1)}.xml"
            if file.exists() and MARK not in file.read_bytes():
                raise WidtuneError(f"{file} was not written by widtune, and is kept. Choose another folder.")
            now = datetime.now(UTC).isoformat(timespec="seconds")
            text = render(self._template, answer=answer, name=as_text(image.name), now=now)
            with replacing(file) as written:
                written.write(NOT_IN_XML.sub("\ufffd", text).encode())
