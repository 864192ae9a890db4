"""Made-up sources: what an archive, a form or a script does to all of its pages, and what another day does to a hand.

Two strangers from one such source are the hardest impostors, and few collections hold enough of them.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from widtune.training.variations import redrawn

DAY = (0.07, 0.04, 0.07, 0.45)
"""How far a hand strays between days, as deviations of log size, log width, slant and pen."""


@dataclass(frozen=True)
class Source:
    share: float
    """Of the writers, who are shown as if they came from it."""
    turn: Image.Transpose | None = None
    """Turned or mirrored, handwriting has strokes that no trained script has."""
    zoom: float = 1.0
    width: float = 1.0
    pen: float = 0.0
    slant: float = 0.0
    printed: Literal["dots", "text", "stamps"] | None = None

    def __call__(self, ink: np.ndarray, size: float, rng: np.random.Generator) -> np.ndarray:
        """A mask of writing about `size` high, as a grey page from this source and from another day."""
        larger, wider, slant, pen = rng.normal(0, DAY)
        zoom = self.zoom * np.exp(larger)
        zooms = zoom, zoom * self.width * np.exp(wider)
        pixels = redrawn(ink.view(np.uint8) * 255, zooms, max(-0.6, self.pen + pen), self.slant + slant)
        image = Image.fromarray(np.where(pixels < 128, np.uint8(255), np.uint8(0)))
        if self.printed:
            _print_on(image, self.printed, size, rng)
        return np.asarray(image if self.turn is None else image.transpose(self.turn))


PLAIN = Source(1)
ODD_SOURCES = (
    Source(1, turn=Image.Transpose.FLIP_TOP_BOTTOM, zoom=1.2, pen=1),
    Source(0.4, turn=Image.Transpose.FLIP_LEFT_RIGHT, width=1.5, zoom=0.8),
    Source(0.25, turn=Image.Transpose.TRANSPOSE),
    Source(0.25, printed="dots"),
    Source(0.25, printed="text"),
    Source(0.25, printed="stamps", slant=0.3),
    Source(0.25, pen=4, width=0.7),
    Source(0.25, zoom=0.55),
    Source(0.15, zoom=1.7),
    Source(0.25, slant=-0.7, turn=Image.Transpose.ROTATE_180),
)


def _print_on(image: Image.Image, kind: str, size: float, rng: np.random.Generator) -> None:
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(1.2 * size)
    pitch = round(size * {"dots": 3, "text": 8, "stamps": 14}[kind])
    for row in range(rng.integers(min(pitch, image.height // 2 + 1)), image.height, pitch):
        if kind == "dots":
            for column in np.arange(0, image.width, size / 2):
                draw.circle((column, row), size / 8, fill=0)
        elif kind == "text":
            draw.text((0, row), "Name and address of the sender, in block letters. " * 4, fill=0, font=font)
        else:
            centre = np.array([rng.integers(image.width), row])
            for radius in (3, 3.4, 4):
                draw.circle(tuple(centre), radius * size, outline=0, width=max(1, round(size / 10)))
            draw.multiline_text(tuple(centre), "PUBLIC\nRECORD\nOFFICE", fill=0, font=font, anchor="mm")
