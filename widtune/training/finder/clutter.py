"""What else is in the picture of a page. Each function adds one kind to a canvas."""

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFilter, ImageOps

from widtune.training.finder.canvas import DYES, FINER, INKS, PAPERS, SIDE, Canvas
from widtune.training.finder.specimens import Specimens

WHOLE = (0, 0, SIDE, SIDE)
FINE = FINER * SIDE


def any_of(canvas: Canvas, pages: list[Image.Image]) -> Image.Image:
    return pages[canvas.rng.integers(len(pages))]


def ruling(canvas: Canvas, angle: float) -> None:
    """Lines, dots, dashes or squares, on paper that may curl."""
    rng, (layer, draw) = canvas.rng, canvas.drawing()
    pitch, thickness = FINER * canvas.size * rng.uniform(1.5, 6), max(1, round(canvas.size * rng.uniform(0.05, 0.4)))
    step = FINER * canvas.size * rng.uniform(0.25, 1) if canvas.chance(0.45) else 0
    dash, bend = rng.choice([0, rng.uniform(0.2, 0.7)]) * step, rng.normal(0, 0.1) * canvas.chance(0.4)
    across = np.arange(-FINE / 2, FINE / 2 + 32, max(step, thickness + 2) if step else 32)
    course = bend * across**2 / FINE - across * np.tan(np.radians(angle))
    for order in (1, -1) if canvas.chance(0.3) else (1,):
        for level in np.arange(-FINE / 4 + rng.uniform(0, pitch), 1.25 * FINE, pitch):
            points = np.stack([across + FINE / 2, level + order * course], axis=1)[:, ::order]
            if not step:
                draw.line(points.ravel().tolist(), 255, thickness)
            for x, y in points.tolist() if step and order == 1 else ():
                draw.rectangle((x, y, x + max(dash, thickness), y + thickness), 255)
    canvas.lay(layer, canvas.colour(DYES + INKS[:2]), rng.uniform(0.3, 1.4))


def stains(canvas: Canvas) -> None:
    """The mottle of parchment, damp and foxing. It comes first, as part of the paper."""
    rng = canvas.rng
    for cells in rng.integers((3, 12, 40), (12, 40, 120)).tolist():
        depth = rng.uniform(0, 0.5) * canvas.cloud(cells) ** rng.uniform(1, 8)
        canvas.paper.paste(canvas.colour(PAPERS[3:5] + INKS[3:4]), mask=Image.fromarray((255 * depth).astype(np.uint8)))
    canvas.image = canvas.paper.copy()


def show_through(canvas: Canvas, specimens: Specimens) -> None:
    page = any_of(canvas, specimens.hands if canvas.chance(0.75) else specimens.scripts)
    layer = ImageOps.mirror(canvas.text(page, canvas.size, WHOLE, canvas.rng.normal(0, 2)))
    layer = layer.filter(ImageFilter.GaussianBlur(canvas.size * canvas.rng.uniform(0.04, 0.15)))
    canvas.lay(layer, canvas.colour(INKS[:4]), canvas.rng.uniform(0.1, 0.5))


def printed(canvas: Canvas, specimens: Specimens, angle: float) -> None:
    rng, size = canvas.rng, max(3.5, canvas.size * np.exp(canvas.rng.normal(-0.1, 0.3)))
    left, top, right, bottom = WHOLE if canvas.chance(0.15) else canvas.box(0.3)
    bottom = min(bottom, top + round(size * rng.uniform(2.5, 12))) if canvas.chance(0.6) else bottom
    layer = canvas.text(
        any_of(canvas, specimens.prints), size, (left, top, right, bottom), angle, rng.uniform(0.8, 1.2)
    )
    area = Image.new("L", (SIDE, SIDE))
    area.paste(255, (left, top, right, bottom))
    if canvas.chance(0.85):  # Few people write over print.
        canvas.cover(area, canvas.paper)
    canvas.lay(layer, canvas.colour(INKS[:2] * 4 + DYES), rng.uniform(0.6, 1.6))


def stamp(canvas: Canvas, specimens: Specimens) -> None:
    """A rubber stamp, a seal or a postage stamp."""
    rng, (layer, draw), (inside, inner) = canvas.rng, canvas.drawing(), canvas.drawing()
    centre, radii = (
        rng.uniform(0, FINE, 2),
        FINER * canvas.size * rng.uniform(2.5, 8) * np.array([1, rng.uniform(0.5, 1)]),
    )
    shape = "ellipse" if canvas.chance(0.6) else "rectangle"
    for share in (1, 0.92, 0.6)[: rng.integers(4)]:
        getattr(draw, shape)([*(centre - share * radii), *(centre + share * radii)], None, 255, int(rng.integers(1, 5)))
    getattr(inner, shape)([*(centre - 0.9 * radii), *(centre + 0.9 * radii)], 255)
    if canvas.chance(0.65):
        size = max(3, canvas.size * rng.uniform(0.4, 1))
        filling = canvas.text(any_of(canvas, specimens.prints), size, WHOLE, rng.uniform(-90, 90))
    else:
        filling = Image.fromarray(canvas.cloud(int(rng.integers(30, 140))) > rng.uniform(0.2, 0.55)).convert("L")
    layer = ImageChops.lighter(layer.reduce(FINER), ImageChops.darker(inside.reduce(FINER), filling))
    canvas.lay(layer, canvas.colour(DYES), rng.uniform(0.4, 1.5))


def marks(canvas: Canvas) -> None:
    """Specks, blots, folds and long strokes."""
    rng, (layer, draw) = canvas.rng, canvas.drawing()
    for x, y, radius in zip(*rng.uniform(0, FINE, (2, 60)), rng.exponential(1.5, rng.integers(60)), strict=False):
        draw.circle((x, y), radius, 255)
    for _ in range(rng.integers(3)):
        heading = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(0, rng.choice([0.01, 0.15]), 60))
        points = rng.uniform(0, FINE, 2) + 10 * np.cumsum(np.stack([np.cos(heading), np.sin(heading)], axis=1), axis=0)
        draw.line(points.ravel().tolist(), 255, int(rng.integers(1, 5)))
    canvas.lay(layer, canvas.colour(INKS), rng.uniform(0.2, 1.3))


def edge(canvas: Canvas, specimens: Specimens) -> None:
    """Beyond the sheet: a desk, perhaps with a chart and a ruler, or a strip of the facing page."""
    rng, facing = canvas.rng, canvas.chance(0.3)
    width = round(SIDE * (rng.uniform(0.05, 0.2) if facing else rng.uniform(0.02, 0.55)))
    lean, beyond = rng.normal(0, 3 if facing else 12), Canvas(rng)
    if facing:
        beyond.image = canvas.paper.copy()
        beyond.lay(beyond.text(any_of(canvas, specimens.hands), canvas.size, WHOLE, 0), canvas.colour(INKS), 1)
        shadow = 1 - rng.uniform(0.3, 0.8) * np.exp(-np.abs(np.arange(SIDE) - width + 2) / rng.uniform(1.5, 9))
        beyond.image = Image.fromarray((np.asarray(beyond.image) * shadow[:, None]).astype(np.uint8))
    else:
        beyond.image.paste(
            canvas.colour(((0, 0, 0), (40, 32, 28), (130, 130, 130), (150, 105, 60), (250, 250, 250))), WHOLE
        )
        grain = Image.fromarray(rng.integers(256, size=rng.integers(3, 128, 2), dtype=np.uint8)).resize((SIDE, SIDE))
        beyond.lay(grain, (0, 0, 0), rng.uniform(0, 0.5) * canvas.chance(0.5))
        if canvas.chance(0.6):
            _instrument(beyond, specimens, round(rng.uniform(0, 0.3) * width), round(rng.uniform(0.6, 0.95) * width))
    area = Image.new("L", (SIDE, SIDE))
    ImageDraw.Draw(area).polygon([0, 0, width + lean, 0, width - lean, SIDE, 0, SIDE], 255)
    for _ in range(1 + (not facing and canvas.chance(0.4))):  # Two sides make a corner.
        turn = int(180 * rng.integers(2) if facing else 90 * rng.integers(4))
        canvas.cover(area.rotate(turn), beyond.image.rotate(turn))


def _instrument(canvas: Canvas, specimens: Specimens, left: int, right: int) -> None:
    """A colour chart or a ruler, upright between these columns."""
    rng, draw, chart = canvas.rng, ImageDraw.Draw(canvas.image), canvas.chance(0.5)
    draw.rectangle((left, 0, max(left, right), SIDE), canvas.colour(((10, 10, 10), *PAPERS[:2])))
    pitch, middle = rng.uniform(12, 50) if chart else rng.uniform(2, 8), (2 * right + left) // 3
    for number, top in enumerate(np.arange(0, SIDE, pitch).tolist()):
        if chart:
            draw.rectangle(
                (left, top, max(left, middle), top + 0.9 * pitch), tuple(rng.choice([0, 60, 128, 255], 3).tolist())
            )
        else:
            draw.line(
                (left, top, left + (right - left) * (0.25 if number % 5 else 0.5), top),
                (90, 90, 90) if number % 2 else (0, 0, 0),
            )
    if right > middle + 2:
        labels = canvas.text(
            any_of(canvas, specimens.prints), rng.uniform(3, 8), (middle, 0, right, SIDE), 90 * canvas.chance(0.5)
        )
        canvas.image.paste(canvas.colour(((0, 0, 0), (255, 255, 255))), mask=labels)
