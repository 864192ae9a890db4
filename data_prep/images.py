"""The one way in for image files: any common format, to grey pages with dark ink on a light ground."""

import io
import os
import threading
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from widtune.data_prep.cleanup import BLANK, ink_mask
from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.forms import crop_form
from widtune.data_prep.paper import survey

MOST_PIXELS = 400_000_000
SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".jfif", ".tif", ".tiff", ".jp2", ".j2k", ".jpx", ".bmp", ".webp", ".gif"}
    | {".pbm", ".pgm", ".ppm", ".heic", ".heif", ".pdf"}
)

_FORMATS = ("PNG", "JPEG", "TIFF", "JPEG2000", "BMP", "WEBP", "GIF", "PPM")
_PDF_DPI = 300
_PDFIUM_LOCK = threading.Lock()
_NEW_SUBFILE_TYPE, _PHOTOMETRIC, _X_RESOLUTION, _Y_RESOLUTION = 254, 262, 282, 283


def find_images(paths: Iterable[Path], suffixes: Collection[str] = SUFFIXES) -> list[Path]:
    """The images under each folder, sorted, without hidden files. Any other path is kept as given."""
    found = []
    for path in map(Path, paths):
        found.extend(sorted(_walk(path, suffixes, frozenset())) if path.is_dir() else [path])
    return found


def read_pages(source: Path | bytes, *, crop_forms: bool = True) -> list[np.ndarray]:
    """Every page of a file, as 2-D uint8 at native size. A whole IAM form is cut to its handwriting.

    A file with only blank pages is refused. A blank page among others keeps its place, so that page
    numbers stay true; `cleanup.require_ink` refuses it.
    """
    pages = [page for _, page in numbered_pages(source, crop_forms=crop_forms)]
    if not any(survey(page)[1] > 0.05 or ink_mask(page).any() for page in pages):
        raise WidtuneError(BLANK)
    return pages


def numbered_pages(
    source: Path | bytes, *, crop_forms: bool = True, only: int | None = None
) -> Iterator[tuple[int, np.ndarray]]:
    """What `read_pages` reads, a page at a time and numbered from 1, blank or not. `only` picks one page."""
    with _explained(), io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as file:
        head = file.read(16)
        if not head:
            raise WidtuneError("the file is empty")
        file.seek(0)
        decode = _pdf_pages if head.startswith(b"%PDF") else _image_pages
        for number, page in decode(file, only):
            if survey(page)[0]:
                page = 255 - page
            yield number, crop_form(page) if crop_forms else page


def _walk(folder: Path, suffixes: Collection[str], above: frozenset[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in above:
        return
    try:
        entries = list(os.scandir(folder))
    except OSError as error:
        raise WidtuneError(f"{folder}: the folder cannot be read: {error.strerror}") from error
    for entry in entries:
        path = folder / entry.name
        if entry.name.startswith(".") or entry.name in ("__MACOSX", "@eaDir"):
            continue
        if entry.is_dir():
            yield from _walk(path, suffixes, above | {real})
        elif path.suffix.lower() in suffixes:
            yield path


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except WidtuneError:
        raise
    except UnidentifiedImageError as error:
        raise WidtuneError(
            "the file is damaged or not an image: expected PNG, JPEG, TIFF, JPEG 2000, BMP, WebP, HEIC or PDF"
        ) from error
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise WidtuneError(f"the file cannot be opened: {error.strerror}") from error
    # On a damaged file the decoders raise nearly anything.
    except Exception as error:
        raise WidtuneError(f"the file is truncated or damaged: {error}") from error


def _wanted(count: int, only: int | None) -> Iterable[int]:
    if only is not None and not 1 <= only <= count:
        raise WidtuneError(f"page must be from 1 to {count}, the pages of this file; got {only}")
    return range(1, count + 1) if only is None else [only]


def _check_size(width: float, height: float) -> None:
    if width * height > MOST_PIXELS:
        raise WidtuneError(
            f"the image is too large: {width:.0f}×{height:.0f} pixels, and the limit is "
            f"{MOST_PIXELS // 10**6} megapixels"
        )


@cache
def _set_pillow_limit() -> None:
    """Pillow's own limit warns on real archive scans, and can be changed only for the whole process."""
    if Image.MAX_IMAGE_PIXELS is not None and Image.MAX_IMAGE_PIXELS < MOST_PIXELS:
        Image.MAX_IMAGE_PIXELS = MOST_PIXELS
        warnings.filterwarnings("error", category=Image.DecompressionBombWarning)


@cache
def _heif() -> tuple[str]:
    import pillow_heif

    pillow_heif.register_heif_opener()
    return ("HEIF",)


def _image_pages(file: BinaryIO, only: int | None) -> Iterator[tuple[int, np.ndarray]]:
    formats = _heif() if file.read(8)[4:] == b"ftyp" else _FORMATS
    file.seek(0)
    _set_pillow_limit()
    try:
        image: Any = Image.open(file, formats=formats)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise WidtuneError(f"the image is too large: the limit is {MOST_PIXELS // 10**6} megapixels") from error
    # Only TIFF's frames are pages: a phone's JPEG has previews and depth maps there.
    frames = _tiff_frames(image) if image.format == "TIFF" else [image.tell()]
    for number in _wanted(len(frames), only):
        image.seek(frames[number - 1])
        _check_size(*image.size)
        yield number, _grey(image)


def _tiff_frames(image: Any) -> list[int]:
    frames = []
    for frame in range(image.n_frames):
        image.seek(frame)
        if not image.tag_v2.get(_NEW_SUBFILE_TYPE, 0) & 1:  # Bit 0 marks a thumbnail.
            frames.append(frame)
    return frames or [0]


def _grey(image: Image.Image) -> np.ndarray:
    tags = getattr(image, "tag_v2", {})
    if image.format == "JPEG":
        image.draft("L", None)
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image)
        # Scanners put 10 to 14 bits in 16, and floats run to 1 or to 255.
        peak, negative = values.max(), tags.get(_PHOTOMETRIC) == 0
        white = next((top for top in (1, 255, 1023, 4095, 16383) if peak <= top and not negative), 65535)
        page = np.rint(values.astype(np.float32).clip(0, white) * (255 / white)).astype(np.uint8)
        image = Image.fromarray(255 - page if negative else page)
    elif image.has_transparency_data:
        grey, alpha = image.convert("RGBA").convert("LA").split()
        # Light strokes on nothing need a dark ground. A light sheet on nothing has dark strokes of its own.
        shown = np.asarray(grey)[np.asarray(alpha) > 127]
        image = Image.new("L", grey.size, 0 if shown.size and shown.min() > 200 else 255)
        image.paste(grey, mask=alpha)
    elif image.mode == "LAB":
        image = image.getchannel("L")
    image = image if image.mode == "L" else image.convert("L")
    across, down = float(tags.get(_X_RESOLUTION, 0)), float(tags.get(_Y_RESOLUTION, 0))
    if down > 0 and 1.5 < across / down < 2.5:  # A fax's pixels are twice as tall as they are wide.
        image = image.resize((image.width, round(image.height * across / down)), Image.Resampling.NEAREST)
    return np.asarray(image)


def _pdf_pages(file: BinaryIO, only: int | None) -> Iterator[tuple[int, np.ndarray]]:
    import pypdfium2

    with _PDFIUM_LOCK:
        document = pypdfium2.PdfDocument(file)
        count = len(document)
    try:
        for number in _wanted(count, only):
            with _PDFIUM_LOCK:
                page = _render(document[number - 1])
            yield number, page
    finally:
        with _PDFIUM_LOCK:
            document.close()


def _render(page: Any) -> np.ndarray:
    """A PDF page at the resolution of the scan that it holds."""
    import pypdfium2

    width, height = page.get_size()
    scales = []
    for scan in page.get_objects(filter=[pypdfium2.raw.FPDF_PAGEOBJ_IMAGE]):
        columns, rows = scan.get_px_size()
        _check_size(columns, rows)
        left, bottom, right, top = scan.get_bounds()
        if scan.level == 0 and (area := (right - left) * (top - bottom)) > 0.25 * width * height:
            scales.append((columns * rows / area) ** 0.5)
    scale = max(scales, default=_PDF_DPI / 72)
    _check_size(width * scale, height * scale)
    # The renderer rounds sizes up, and one pixel too many would resample the whole scan.
    bitmap = page.render(scale=scale * (1 - 1e-6), grayscale=True)
    grey = np.array(bitmap.to_pil().convert("L"))
    bitmap.close()
    page.close()
    return grey
