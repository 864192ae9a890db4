"""A picture of some prepared pages, in which a wrong crop or a wrong label shows at a glance."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from widtune.data_prep.painting import marked
from widtune.data_prep.pictures import Picture
from widtune.data_prep.records import SPLITS, PageRecord, decode_page

CONTACT_SHEET = "contact-sheet.png"

_WRITERS = 16
_WIDTH, _HEIGHT, _CAPTION = 300, 200, 20


def choose_pages(records: list[PageRecord]) -> list[PageRecord]:
    """One page of each split, for writers spread over the set."""
    writers = sorted({record.writer for record in records})
    shown = set(writers[:: -(-len(writers) // _WRITERS)])
    pages = {(record.writer, record.split): record for record in reversed(records) if record.writer in shown}
    return sorted(pages.values(), key=lambda record: record.writer)


def draw_contact_sheet(
    folder: Path,
    pages: Iterable[tuple[PageRecord, bytes]],
    as_scanned: Callable[[PageRecord], tuple[Picture, Picture]] | None,
) -> None:
    """Two writers a row, each with a scan and what was found on it, then a training, a validation and a test page."""
    columns, size = ("scan", *SPLITS), (_WIDTH - 8, _HEIGHT - _CAPTION - 4)
    sheet = Image.new("RGB", (2 * len(columns) * _WIDTH, _WRITERS // 2 * _HEIGHT), (215, 215, 215))
    places: dict[str, int] = {}

    def show(writer: str, column: str, pixels: np.ndarray, caption: str) -> None:
        row, half = divmod(places.setdefault(writer, len(places)), 2)
        left, top = (half * len(columns) + columns.index(column)) * _WIDTH + 4, row * _HEIGHT
        sheet.paste(ImageOps.contain(Image.fromarray(pixels), size), (left, top + _CAPTION))
        ImageDraw.Draw(sheet).text((left, top + 4), f"{writer}: {caption}", fill=0, font_size=13)

    for record, png in pages:
        if as_scanned and record.writer not in places:
            show(record.writer, "scan", marked(*as_scanned(record), size), "kept in green, dropped in red")
        show(record.writer, record.split, decode_page(png), record.split)
    sheet.crop((0, 0, sheet.width, (len(places) + 1) // 2 * _HEIGHT)).save(folder / CONTACT_SHEET)
