"""Batches of training pictures. Each depends only on the step."""

import io

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from widtune.data_prep.grids import pool
from widtune.training.finder import clutter, ornaments
from widtune.training.finder.canvas import INKS, SIDE, Canvas
from widtune.training.finder.clutter import WHOLE, any_of
from widtune.training.finder.specimens import HAND, SCAN_SIZE, UNKNOWN, Specimens

BATCH = 12
PAPER, WRITING, CLUTTER, IGNORED = range(4)
NO_TURN = 4
"""The turn of writing that is mirrored. It stands for a script that has no known way up."""


class Composer:
    batch_shape: tuple[int, ...] = (BATCH, SIDE, SIDE, 3)

    def __init__(self, specimens: Specimens) -> None:
        self.specimens = specimens

    def batch(self, step: int) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
        """YCbCr pictures, with the kind of each cell of 2 pixels and the quarter turns of each picture."""
        rng = np.random.default_rng(step)
        pictures, kinds, turns = map(np.array, zip(*(self.picture(rng) for _ in range(BATCH)), strict=True))
        return pictures, (kinds, turns)

    def picture(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, int]:
        canvas, specimens = Canvas(rng), self.specimens
        angle, mirrored = rng.normal(0, 10 if canvas.chance(0.25) else 1.5), False
        if scanned := canvas.chance(0.35):
            self._scan(canvas, angle)
        else:
            if canvas.chance(0.3):
                clutter.stains(canvas)
            if canvas.chance(0.33):
                clutter.ruling(canvas, angle + rng.normal(0, 1))
            written = canvas.chance(0.82)
            if canvas.chance(0.2 if written else 0.65):
                clutter.show_through(canvas, specimens)
            mirrored = written and self._write(canvas, angle)
            if canvas.chance(0.3):
                clutter.printed(canvas, specimens, angle)
            if canvas.chance(0.1):
                ornaments.vines(canvas)
            if canvas.chance(0.12):
                ornaments.miniature(canvas)
            if canvas.chance(0.3):
                clutter.edge(canvas, specimens)
        if canvas.chance(0.2 if scanned else 0.25):
            clutter.stamp(canvas, specimens)
        if canvas.chance(0.25):
            clutter.marks(canvas)
        layers = [pool(layer, 2, np.logical_or) for layer in (canvas.hand, canvas.unknown, canvas.clutter)]
        kinds, turn = np.select(layers, [WRITING, IGNORED, CLUTTER], PAPER), rng.choice(4, p=(0.46, 0.18, 0.18, 0.18))
        return (
            np.rot90(_photographed(canvas), turn),
            np.rot90(kinds.astype(np.uint8), turn),
            NO_TURN if mirrored else turn,
        )

    def _scan(self, canvas: Canvas, angle: float) -> None:
        rng = canvas.rng
        scan, labels = self.specimens.scans[rng.integers(len(self.specimens.scans))]
        canvas.size = SCAN_SIZE * (zoom := rng.uniform(0.4, 1.1))
        side = round(SIDE / zoom)
        left, top = (int(rng.uniform(-0.1 * side, max(0, extent - 0.9 * side))) for extent in scan.size)
        cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
        start = np.array([left, top]) + side / 2 - np.array([cos - sin, sin + cos]) * side / 2
        matrix = np.array([[cos, -sin, start[0]], [sin, cos, start[1]]])
        ground = canvas.colour(((255, 255, 255), (20, 20, 20)))
        part = scan.transform(
            (side, side), Image.Transform.AFFINE, matrix.ravel().tolist(), Image.Resampling.BILINEAR, fillcolor=ground
        )
        canvas.image = ImageEnhance.Color(part.resize((SIDE, SIDE), Image.Resampling.BOX)).enhance(
            rng.uniform(0.5, 1.5)
        )
        kinds = np.asarray(
            labels.transform(
                (SIDE, SIDE), Image.Transform.AFFINE, (matrix * [side / SIDE, side / SIDE, 1]).ravel().tolist()
            )
        )
        grey = np.asarray(canvas.image.convert("L"))
        canvas.hand, canvas.unknown, canvas.clutter = kinds == HAND, kinds == UNKNOWN, grey < 0.85 * np.median(grey)

    def _write(self, canvas: Canvas, angle: float) -> bool:
        """One hand, or two. Returns whether they are mirrored."""
        rng, mirrored = canvas.rng, canvas.chance(0.04)
        left, top, right, bottom = WHOLE if canvas.chance(0.5) else canvas.box()
        middle = int(rng.integers(top + 1, bottom)) if canvas.chance(0.15) else bottom
        for box in [(left, top, right, middle), (left, middle, right, bottom)][: 1 + (middle < bottom)]:
            kind = rng.choice(3, p=(0.6, 0.15, 0.25))
            page = any_of(canvas, (self.specimens.hands, self.specimens.scripts, self.specimens.books)[kind])
            width, slant = (rng.normal(-0.15, 0.2), rng.normal(0, 0.05)) if kind == 2 else rng.normal(0, (0.27, 0.15))
            layer = canvas.text(page, canvas.size, box, angle, np.exp(width), slant)
            if canvas.size > 5 and canvas.chance(0.25):
                layer = Image.blend(layer, layer.filter(ImageFilter.MaxFilter(3)), min(1, canvas.size / 10))
            faint = not (mirrored or canvas.clutter.any()) and canvas.chance(0.3)
            opacity = rng.uniform(0.4, 0.8) if faint else rng.uniform(0.9, 2.5)
            canvas.lay(
                ImageOps.mirror(layer) if mirrored else layer, canvas.colour(INKS[:1] + INKS), opacity, hand=True
            )
        return mirrored


def _photographed(canvas: Canvas) -> np.ndarray:
    """Uneven light, a lens, noise and compression; or, as often, none of them."""
    rng, image = canvas.rng, canvas.image
    if canvas.chance(0.35):
        image = image.convert("L").convert("RGB")
    if canvas.chance(0.2):
        return np.asarray(
            ImageOps.autocontrast(image.convert("L"), (0, 30)).convert("YCbCr")
            if canvas.hand.any()
            else image.convert("YCbCr")
        )
    if canvas.chance(0.25):
        image = image.filter(ImageFilter.GaussianBlur(rng.uniform(0, 0.08) * canvas.size))
    light = 1 - rng.uniform(0, 0.4) * canvas.chance(0.5) * canvas.cloud(int(rng.integers(2, 7)))
    noise = rng.standard_normal((SIDE, SIDE), np.float32) * rng.exponential(1.5)
    image = Image.fromarray((np.asarray(image) * light[..., None] + noise[..., None]).clip(0, 255).astype(np.uint8))
    if canvas.chance(0.2):
        image.save(stored := io.BytesIO(), "JPEG", quality=int(rng.integers(50, 95)))
        image = Image.open(stored)
    return np.asarray(image.convert("YCbCr"))
