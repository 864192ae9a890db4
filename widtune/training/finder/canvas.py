"""A training picture that is built up layer by layer, with the label of each pixel."""

import numpy as np
from PIL import Image, ImageDraw

from widtune.training.finder.specimens import SIZE

SIDE = 256
FINER = 2
"""Shapes are drawn so many times larger, and then reduced, which smooths them as a scanner would."""
PAPERS = (
    (255, 255, 255),
    (246, 246, 244),
    (238, 228, 205),
    (222, 200, 160),
    (190, 170, 130),
    (185, 190, 195),
    (205, 220, 235),
)
INKS = (
    (0, 0, 0),
    (20, 20, 25),
    (60, 45, 30),
    (110, 75, 45),
    (30, 40, 130),
    (70, 70, 190),
    (90, 90, 95),
    (90, 40, 130),
    (170, 40, 40),
)
DYES = ((20, 20, 20), (120, 50, 170), (190, 50, 60), (50, 80, 170), (60, 130, 110), (130, 170, 220), (120, 120, 120))

type Box = tuple[int, int, int, int]
"""Left, top, right and bottom."""


class Canvas:
    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.size = float(np.exp(rng.triangular(np.log(3), np.log(8), np.log(34))))
        """Of the handwriting."""
        self.paper = Image.new("RGB", (SIDE, SIDE), self.colour(PAPERS[:1] * 2 + PAPERS, 5))
        self.image = self.paper.copy()
        self.hand, self.clutter, self.unknown = np.zeros((3, SIDE, SIDE), bool)

    def chance(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)

    def colour(self, palette: tuple[tuple[int, int, int], ...], spread: float = 12) -> tuple[int, ...]:
        return tuple((self.rng.choice(palette) + self.rng.normal(0, spread, 3)).clip(0, 255).astype(int).tolist())

    def cloud(self, cells: int) -> np.ndarray:
        """Smooth noise from about 0 to 1."""
        coarse = Image.fromarray(self.rng.random((cells, cells), np.float32))
        return np.asarray(coarse.resize((SIDE, SIDE), Image.Resampling.BILINEAR))

    def box(self, least: float = 0.15) -> Box:
        sides = SIDE * self.rng.uniform(least, 1.1, 2)
        corner = self.rng.uniform(-0.1 * SIDE, 1.1 * SIDE - sides)
        left, top, right, bottom = np.append(corner, corner + sides).clip(0, SIDE).astype(int).tolist()
        return left, top, right, bottom

    def text(
        self, page: Image.Image, size: float, box: Box, angle: float, width: float = 1, slant: float = 0
    ) -> Image.Image:
        """Some part of a picture of bare ink, as a layer."""
        steps = int(np.clip(SIZE / size * 0.8 + 0.5, 1, 4))
        cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
        matrix = np.array([[1 / width, slant], [0, 1]]) @ [[cos, -sin], [sin, cos]] * SIZE / size / steps
        sides = np.subtract(box[2:], box[:2]) * steps
        reach = np.minimum(np.abs(matrix) @ sides / 2, np.divide(page.size, 2))
        start = self.rng.uniform(reach, page.size - reach + 1e-6) - matrix @ sides / 2
        part = page.transform(tuple(sides.tolist()), Image.Transform.AFFINE, np.c_[matrix, start].ravel().tolist())
        layer = Image.new("L", (SIDE, SIDE))
        layer.paste(part.convert("L").reduce(steps), box[:2])
        return layer

    def drawing(self) -> tuple[Image.Image, ImageDraw.ImageDraw]:
        layer = Image.new("L", (FINER * SIDE, FINER * SIDE))
        return layer, ImageDraw.Draw(layer)

    def lay(self, layer: Image.Image, colour: tuple[int, ...], opacity: float, *, hand: bool = False) -> None:
        """Ink only darkens what it lies on."""
        cover = np.asarray(layer.reduce(layer.width // SIDE))
        marks = self.hand if hand else self.clutter
        marks |= cover > 30
        uneven = 1 - self.rng.uniform(0, 0.6) * self.cloud(int(self.rng.integers(3, 60)))
        alpha = Image.fromarray((cover * uneven * opacity).clip(0, 255).astype(np.uint8))
        darker = Image.fromarray(np.minimum(np.asarray(self.image), np.array(colour, np.uint8)))
        self.image.paste(darker, mask=alpha)

    def cover(self, area: Image.Image, fill: Image.Image | tuple[int, ...]) -> None:
        """Something opaque, which hides all that is under it."""
        self.image.paste(fill, mask=area)
        hidden = np.asarray(area) > 127
        self.hand &= ~hidden
        self.unknown &= ~hidden
        self.clutter |= hidden
