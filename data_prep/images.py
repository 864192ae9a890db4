"""The one way in for image files: any common format, to grey pages with dark ink on a light ground."""

import io
import os
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageFilter, ImageOps, UnidentifiedImageError

from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.forms import form_rows
from widtune.data_prep.paper import is_dithered, survey
from widtune.data_prep.pictures import Picture

MOST_PIXELS = 400_000_000
SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".jfif", ".tif", ".tiff", ".jp2", ".j2k", ".jpx", ".bmp", ".webp", ".gif"}
    | {".pbm", ".pgm", ".ppm", ".heic", ".heif", ".pdf"}
)

_FORMATS = ("PNG", "JPEG", "TIFF", "JPEG2000", "BMP", "WEBP", "GIF", "PPM")
_PDF_HEADER_BYTES = 1024
"""Readers accept a PDF's signature anywhere within so many bytes."""
_NEW_SUBFILE_TYPE, _PHOTOMETRIC = 254, 262


def find_images(paths: Iterable[Path], suffixes: Collection[str] = SUFFIXES) -> list[Path]:
    """The images under each folder, sorted, without hidden files. Any other path is kept as given.

    So is a folder that cannot be listed: reading it then fails, and it is reported like any bad file.
    """
    found = []
    for path in map(Path, paths):
        found.extend(sorted(_walk(path, suffixes, frozenset())) if path.is_dir() else [path])
    return found


def pictures(source: Path | bytes, *, crop_forms: bool = True, only: int | None = None) -> Iterator[Picture]:
    """Every page of a file, at native size and numbered from 1. A whole IAM form is cut to its handwriting."""
    with _explained(), _opened(source) as file:
        head = file.read(_PDF_HEADER_BYTES)
        if not head:
            raise WidtuneError("the file is empty")
        file.seek(0)
        decode = _pdf_pages if b"%PDF-" in head else _image_pages
        for picture in decode(file, only):
            if is_dithered(picture.grey):
                picture = replace(
                    picture,
                    grey=np.asarray(Image.fromarray(picture.grey).filter(ImageFilter.GaussianBlur(1.2))),
                    colour=None,
                )
            if survey(picture.grey)[0]:
                picture = replace(picture, grey=255 - picture.grey, colour=None)
            if crop_forms and (rows := form_rows(picture.grey)):
                picture = picture.cropped(*rows, 0, picture.grey.shape[1])
            yield replace(picture, path=None if isinstance(source, bytes) else Path(source))


def _walk(folder: Path, suffixes: Collection[str], above: frozenset[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in above:
        return
    try:
        entries = list(os.scandir(folder))
    except OSError:
        yield folder
        return
    for entry in entries:
        path = folder / entry.name
        if entry.name.startswith(".") or entry.name in ("__MACOSX", "@eaDir"):
            continue
        if path.is_dir():
            yield from _walk(path, suffixes, above | {real})
        elif path.suffix.lower() in suffixes:
            yield path


def _opened(source: Path | bytes) -> BinaryIO:
    try:
        return io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb")
    except OSError as error:
        raise WidtuneError(f"the file cannot be opened: {error.strerror}") from error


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


def _image_pages(file: BinaryIO, only: int | None) -> Iterator[Picture]:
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
        yield _picture(number, image)


def _tiff_frames(image: Any) -> list[int]:
    """Those that are pages, and neither thumbnails nor the smaller levels of a pyramid."""
    frames: list[int] = []
    for frame in range(image.n_frames):
        image.seek(frame)
        marked = image.tag_v2.get(_NEW_SUBFILE_TYPE, 0) & 1
        if not marked and not (frames and _is_reduction(image, frame, frames[-1])):
            frames.append(frame)
    return frames or [0]


def _is_reduction(image: Any, frame: int, original: int) -> bool:
    """Many programs do not mark a pyramid's levels. Another page may be smaller too, so the pictures must agree."""
    image.seek(frame)
    width, height = image.size
    image.seek(original)
    factor = image.width / width
    if factor < 1.4 or abs(image.height / factor - height) > 1 + height / width:
        return False
    _check_size(*image.size)
    size, thumbnails = (min(width, 64), min(height, 64)), []
    for level in (original, frame):
        image.seek(level)
        thumbnails.append(
            np.asarray(Image.fromarray(_picture(1, image).grey).resize(size, Image.Resampling.BOX)).ravel()
        )
    return bool(np.ptp(thumbnails, axis=1).all() and np.corrcoef(thumbnails)[0, 1] > 0.9)


def _picture(number: int, image: Image.Image) -> Picture:
    tags, (across, down) = getattr(image, "tag_v2", {}), map(float, image.info.get("dpi", (0, 0)))
    if image.format == "JPEG":
        image.draft("YCbCr", None)  # Its first channel is the grey page, with no conversion.
    if image.getexif().get(ExifTags.Base.Orientation, 1) > 4:  # A quarter turn.
        across, down = down, across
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
    colour = None if image.mode in ("1", "L") else image if image.mode in ("RGB", "YCbCr") else image.convert("RGB")
    image = image if image.mode == "L" else image.getchannel(0) if image.mode == "YCbCr" else image.convert("L")
    picture = Picture(number, np.asarray(image), colour, file_size=image.size)
    # A fax's pixels are two or four times as tall as they are wide.
    if (coarse := min(across, down)) > 0 and 1.25 < max(across, down) / coarse < 4.5:
        size = round(image.width * max(1, down / across)), round(image.height * max(1, across / down))
        # The edge of a stroke is then a staircase, whose steps are smoothed over half a coarse pixel.
        steps = ImageFilter.GaussianBlur([dpi / coarse / 2 * (dpi > coarse) for dpi in (across, down)])
        stretched = np.asarray(image.resize(size, Image.Resampling.BICUBIC).filter(steps))
        return picture.moved(stretched, ((image.width / size[0], 0, 0), (0, image.height / size[1], 0)))
    return picture


def _pdf_pages(file: BinaryIO, only: int | None) -> Iterator[Picture]:
    from widtune.data_prep.pdf import Pdf

    with closing(Pdf(file.read(), _check_size)) as pdf:
        for number in _wanted(pdf.pages, only):
            grey = pdf.render(number - 1)
            yield Picture(number, grey, file_size=(grey.shape[1], len(grey)))
