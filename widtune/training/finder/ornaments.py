"""What is painted on a page, and not written: the miniatures, initials and borders of a manuscript."""

import numpy as np
from PIL import Image, ImageDraw

from widtune.training.finder.canvas import FINER, INKS, PAPERS, SIDE, Canvas
from widtune.training.finder.clutter import FINE

PIGMENTS = ((180, 60, 45), (55, 70, 140), (175, 135, 70), (120, 95, 50), (70, 110, 80), (200, 140, 130), (40, 35, 35))


def miniature(canvas: Canvas) -> None:
    """A framed picture on a chequered or scrolled ground. A small one is an initial."""
    rng, letter = canvas.rng, FINER * canvas.size
    palette, outline = (*PIGMENTS, *PAPERS[1:3]), canvas.colour(INKS[:4])
    draw = ImageDraw.Draw(picture := Image.new("RGB", (FINE, FINE), canvas.colour(palette)))
    pitch, fills = max(6, round(letter * rng.uniform(0.5, 2))), [canvas.colour(palette) for _ in range(3)]
    if canvas.chance(0.45):
        for x, y in np.ndindex(FINE // pitch + 1, FINE // pitch + 1):
            draw.regular_polygon((x * pitch, y * pitch, 0.6 * pitch), 4, 45 * (pitch % 2), fills[(x + y) % 2], outline)
    elif canvas.chance(0.7):
        for _ in range(40):
            draw.line(_curl(rng, rng.uniform(0, FINE, 2), pitch / 3).ravel().tolist(), fills[2], pitch // 8 + 1)
    for centre in rng.uniform(0, FINE, (rng.integers(40), 2)):
        reach, fold = letter * rng.uniform(0.5, 5, 2), canvas.colour(INKS[:4] + PAPERS[:2])
        draw.polygon(_blob(rng, centre, reach, 14), canvas.colour(palette), outline, 2)
        for _ in range(rng.integers(5)):
            draw.line(_curl(rng, centre + rng.normal(0, reach / 3), reach.min() / 12).ravel().tolist(), fold, 2)
    left, top, right, bottom = canvas.box()
    if canvas.chance(0.35):
        right, bottom = np.add((left, top), canvas.size * rng.uniform(3, 10, 2)).astype(int).tolist()
    draw.rectangle([FINER * end for end in (left, top, right, bottom)], None, fills[2], int(rng.uniform(0, letter)))
    area = Image.new("L", (SIDE, SIDE))
    area.paste(255, (left, top, right, bottom))
    canvas.cover(area, picture.reduce(FINER))


def vines(canvas: Canvas) -> None:
    """Stems with leaves, or a pen's flourishes, in a margin."""
    rng, letter = canvas.rng, FINER * canvas.size
    box = canvas.box(0.1)
    area = Image.new("L", (SIDE, SIDE))
    area.paste(255, box)
    canvas.cover(area, canvas.paper)
    (stems, stem), (leaves, leaf) = canvas.drawing(), canvas.drawing()
    low, high = FINER * np.reshape(box, (2, 2))
    size, leafy = letter * rng.uniform(0.4, 1.5), canvas.chance(0.75)
    for _ in range(min(40, int(np.prod(high - low) / letter**2 / rng.uniform(30, 150)) + 1)):
        course = _curl(rng, rng.uniform(low, high), letter * rng.uniform(0.2, 0.6))
        course = course[: max(2, np.logical_and.accumulate(((low <= course) & (course <= high)).all(axis=1)).sum())]
        stem.line(course.ravel().tolist(), 255, int(letter * rng.uniform(0, 0.3)) + 1)
        for point in course[rng.random(len(course)) < 0.15 * leafy]:
            centre = (point + rng.normal(0, size, 2)).clip(low, high)
            stem.line([*point, *centre], 255, 1)
            leaf.polygon(corners := _blob(rng, centre, np.full(2, size), 10), 255)
            stem.polygon(corners, None, 255)
    canvas.lay(leaves, canvas.colour(PIGMENTS), rng.uniform(0.7, 2))
    canvas.lay(stems, canvas.colour(PIGMENTS + INKS[:4]), rng.uniform(0.7, 2))


def _curl(rng: np.random.Generator, start: np.ndarray, step: float) -> np.ndarray:
    heading = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(0, 0.05) + np.cumsum(rng.normal(0, 0.03, 40)))
    return start + step * np.cumsum(np.stack([np.cos(heading), np.sin(heading)], axis=1), axis=0)


def _blob(rng: np.random.Generator, centre: np.ndarray, reach: np.ndarray, corners: int) -> list[float]:
    angles, radii = np.linspace(0, 2 * np.pi, corners, endpoint=False), rng.uniform(0.4, 1.1, (corners, 1))
    return (centre + reach * radii * np.stack([np.cos(angles), np.sin(angles)], axis=1)).ravel().tolist()
