"""A picture of some prepared pages, in which a wrong crop or a wrong label shows at a glance."""

from collections.abc import Iterable
from pathlib import Path

from PIL import Image, ImageDraw, ImageOps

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


def draw_contact_sheet(folder: Path, pages: Iterable[tuple[PageRecord, bytes]]) -> None:
    """Two writers a row, each with a training, a validation and a test page."""
    sheet = Image.new("L", (2 * len(SPLITS) * _WIDTH, _WRITERS // 2 * _HEIGHT), 215)
    places: dict[str, int] = {}
    for record, png in pages:
        row, half = divmod(places.setdefault(record.writer, len(places)), 2)
        left, top = (half * len(SPLITS) + SPLITS.index(record.split)) * _WIDTH + 4, row * _HEIGHT
        page = Image.fromarray(decode_page(png))
        sheet.paste(ImageOps.contain(page, (_WIDTH - 8, _HEIGHT - _CAPTION - 4)), (left, top + _CAPTION))
        ImageDraw.Draw(sheet).text((left, top + 4), f"{record.writer}: {record.split}", fill=0, font_size=13)
    sheet.crop((0, 0, sheet.width, (len(places) + 1) // 2 * _HEIGHT)).save(folder / CONTACT_SHEET)
