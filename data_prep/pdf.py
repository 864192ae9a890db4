"""PDF scans, each page at the resolution that its writing was scanned at."""

import io
import logging
import math
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pypdf
import pypdfium2

from widtune.data_prep.errors import WidtuneError

DPI = 300
"""For a page that holds no scan."""
LAYER_SHARE = 0.1
"""Images of one resolution that cover less of the page than this are a logo or a seal, and no layer of the scan."""
_PDFIUM = threading.Lock()
logging.getLogger("pypdf").setLevel(logging.ERROR)  # It warns of every flaw that it reads past.

type Size = tuple[int, int]


class Pdf:
    def __init__(self, content: bytes, check_size: Callable[[float, float], None]) -> None:
        self._content, self._check_size = content, check_size
        with _PDFIUM:
            try:
                self._document = pypdfium2.PdfDocument(content)
            except pypdfium2.PdfiumError as error:
                if error.err_code == pypdfium2.raw.FPDF_ERR_PASSWORD:
                    raise WidtuneError("the PDF needs a password: save a copy without one") from error
                raise
            self.pages = len(self._document)

    def close(self) -> None:
        with _PDFIUM:
            self._document.close()

    def render(self, index: int) -> np.ndarray:
        with _PDFIUM:
            page = self._document[index]
            scale, (width, height) = self._scale(page, index), page.get_size()
            self._check_size(width * scale, height * scale)
            # The renderer rounds sizes up, and one pixel too many would resample the whole scan.
            bitmap = page.render(scale=scale * (1 - 1e-6), grayscale=True)
            grey = np.array(bitmap.to_pil().convert("L"))
            bitmap.close()
            page.close()
        return grey

    def _scale(self, page: Any, index: int) -> float:
        """Pixels a point in the finest layer. A layered (MRC) scan keeps its strokes in a mask over coarse colours."""
        masks: dict[Size, Size] = {}
        with suppress(pypdf.errors.PyPdfError):  # PDFium draws some files that pypdf finds too damaged.
            masks = dict(_masks(self._objects.pages[index]))
        layers = defaultdict(list)
        for image in page.get_objects(filter=[pypdfium2.raw.FPDF_PAGEOBJ_IMAGE]):
            columns, rows = max(size := tuple(image.get_px_size()), masks.get(size, size))
            self._check_size(columns, rows)
            matrix, form = image.get_matrix(), image.container
            while form:
                matrix, form = matrix.multiply(form.get_matrix()), form.container
            across, down = math.hypot(matrix.a, matrix.b), math.hypot(matrix.c, matrix.d)
            if across and down:
                scale = max(columns / across, rows / down)
                layers[round(10 * math.log(scale))].append((across * down, scale))
        least = LAYER_SHARE * math.prod(page.get_size())
        scales = [max(layer)[1] for layer in layers.values() if sum(area for area, _ in layer) > least]
        return max(scales, default=DPI / 72)

    @cached_property
    def _objects(self) -> pypdf.PdfReader:
        """PDFium does not tell the size of an image's mask."""
        return pypdf.PdfReader(io.BytesIO(self._content))


def _masks(holder: Any, depth: int = 4) -> Iterator[tuple[Size, Size]]:
    """The size of each masked image of a page or form, and that of its mask."""
    resources = holder["/Resources"] if "/Resources" in holder and depth else {}
    for name in resources.get("/XObject", ()):
        drawn = resources["/XObject"][name]
        yield from _masks(drawn, depth - 1)
        for mask in (drawn[key] for key in ("/SMask", "/Mask") if key in drawn):
            if "/Width" in mask:
                yield (drawn["/Width"], drawn["/Height"]), (mask["/Width"], mask["/Height"])
