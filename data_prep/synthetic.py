"""Synthetic handwriting. Each writer has their own letter shapes, slant, spacing, size and pen."""

from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from widtune.data_prep.glyphs import GLYPHS
from widtune.data_prep.layouts.synthetic import MARKER

LINE_HEIGHT = 76
MARGIN = 30

_OVERSAMPLING = 2
_TEXT = """
the of and to in is was for that with from by on at as it we you they have had not but all one two my our
river garden letter window market evening morning journey village harbour paper winter summer field bridge
quick quiet lazy bright heavy small young every next just over under before after about never always very
write walk keep bring found gave know think speak carry waited joined mixed asked looked would should dozen
"""


@dataclass(frozen=True)
class Hand:
    letters: dict[str, list[np.ndarray]]
    """The strokes of each letter, in x-heights."""
    size: float
    slant: float
    letter_gap: float
    word_gap: float
    joining: float
    """How often a letter is joined to the next."""
    tremor: float
    pen_width: int
    shade: int


def render_page(writer: int, page: int, *, lines: int = 6, width: int = 900, seed: int = 0) -> np.ndarray:
    """A grey page in this writer's hand. The same arguments give the same pixels."""
    hand, random = _hand(writer, seed), np.random.default_rng([seed, writer, page, 1])
    height = lines * LINE_HEIGHT + 2 * MARGIN
    image = Image.new("L", (width * _OVERSAMPLING, height * _OVERSAMPLING), 255)
    draw, words = ImageDraw.Draw(image), _TEXT.split()
    for line in range(lines):
        left, slope = MARGIN + random.uniform(0, 15), random.normal(0, 0.004)
        while True:
            strokes, length = _word(hand, words[random.integers(len(words))], random)
            if left + length > width - MARGIN:
                break
            baseline = MARGIN + (line + 0.62) * LINE_HEIGHT + slope * left + random.normal(0, 1)
            shade = hand.shade + int(random.integers(20))
            for stroke in strokes:
                points = (stroke + np.array([left, baseline])) * _OVERSAMPLING
                draw.line(points.ravel().tolist(), shade, hand.pen_width)
            left += length + hand.word_gap * hand.size * random.uniform(0.8, 1.2)
    return np.asarray(image.reduce(_OVERSAMPLING))


def write_collection(
    folder: Path, *, writers: int, pages: int, first_writer: int = 0, first_page: int = 0, lines: int = 6, seed: int = 0
) -> Path:
    """Write `writer-000/page-00.png` and so on, marked as synthetic, and return `folder`."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARKER).write_text("Synthetic handwriting, drawn by widtune.\n", encoding="utf-8")
    for writer in range(first_writer, first_writer + writers):
        own = folder / writer_name(writer)
        own.mkdir(exist_ok=True)
        for page in range(first_page, first_page + pages):
            image = Image.fromarray(render_page(writer, page, lines=lines, seed=seed))
            image.save(own / f"page-{page:02}.png", compress_level=1)
    return folder


def writer_name(writer: int) -> str:
    return f"writer-{writer:03}"


def render_form(writer: int, page: int, *, signer: int, seed: int = 0) -> np.ndarray:
    """A page laid out as a whole IAM form, with the body in one hand and the name box in the signer's."""
    form = Image.new("L", (1100, 1570), 255)
    draw = ImageDraw.Draw(form)
    draw.text((130, 80), "Sentence Database", 0, font_size=30)
    draw.multiline_text((130, 155), _TEXT.strip(), 0, font_size=16, spacing=9)
    for row in (145, 270, 1220):
        draw.line((125, row, 975, row), 0, 2)
    form.paste(Image.fromarray(render_page(writer, page, lines=4, seed=seed)), (100, 290))
    form.paste(Image.fromarray(render_page(signer, page + 10**6, lines=4, width=800, seed=seed)[25:]), (200, 1228))
    draw.text((130, 1230), "Name:", 0, font_size=20)
    return np.asarray(form)


def write_iam_forms(folder: Path, *, writers: int, forms: int, one_hand: bool = False) -> Path:
    """Write whole forms in IAM's layout. With `one_hand`, only the name box tells the writers apart."""
    folder = Path(folder)
    for name in ("forms", "ascii"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    (folder / MARKER).write_text("Synthetic forms, drawn by widtune.\n", encoding="utf-8")
    rows = ["# form writer"]
    for writer, form in np.ndindex(writers, forms):
        name = f"a{form:02}-{writer:03}"
        page = render_form(writers if one_hand else writer, writer * forms + form, signer=writer)
        Image.fromarray(page).save(folder / "forms" / f"{name}.png", compress_level=1)
        rows.append(f"{name} {writer:03}")
    (folder / "ascii" / "forms.txt").write_text("\n".join(rows) + "\n", encoding="utf-8")
    return folder


@lru_cache(maxsize=64)
def _hand(writer: int, seed: int) -> Hand:
    random = np.random.default_rng([seed, writer, 0, 0])
    stretch, reach, roundness = random.uniform([0.75, 0.65, 0.15], [1.35, 1.05, 0.7])
    letters = {}
    for letter, shapes in GLYPHS.items():
        warp, phase = random.normal(0, 2.5, (2, 2)), random.uniform(0, 2 * np.pi, 2)
        strokes = []
        for skeleton in shapes[random.integers(len(shapes))]:
            x, y = (skeleton + 0.1 * np.sin(skeleton @ warp + phase)).T
            body = y.clip(0, 1)
            points = np.column_stack([x * stretch, body + (y - body) * reach])
            strokes.append(_spline(len(points), round(roundness, 1)) @ points)
        letters[letter] = strokes
    return Hand(
        letters,
        size=random.uniform(15, 21),
        slant=random.uniform(-0.25, 0.55),
        letter_gap=random.uniform(0.12, 0.45),
        word_gap=random.uniform(0.9, 1.7),
        joining=random.beta(0.6, 0.6),
        tremor=random.uniform(0.03, 0.06),
        pen_width=int(random.integers(4, 8)),
        shade=int(random.integers(10, 70)),
    )


@cache
def _spline(count: int, roundness: float) -> np.ndarray:
    """The matrix that takes `count` points to a cardinal spline through them."""
    knots = np.pad(np.eye(count), ((1, 1), (0, 0)), mode="edge")
    points, tangents = knots[1:-1], roundness * (knots[2:] - knots[:-2])
    t = np.arange(4)[None, :, None] / 4
    curve = (
        (2 * t**3 - 3 * t**2 + 1) * points[:-1, None]
        + (t**3 - 2 * t**2 + t) * tangents[:-1, None]
        + (3 * t**2 - 2 * t**3) * points[1:, None]
        + (t**3 - t**2) * tangents[1:, None]
    )
    return np.vstack([curve.reshape(-1, count), points[-1:]])


def _word(hand: Hand, word: str, random: np.random.Generator) -> tuple[list[np.ndarray], float]:
    """The strokes of a word in pixels from the left end of its baseline, and its length."""
    strokes: list[np.ndarray] = []
    left, end = 0.0, None
    for letter in word:
        wobble = random.normal(0, hand.tremor, (3, 2))
        placed = [stroke + stroke @ wobble[:2] + wobble[2] + (left, 0) for stroke in hand.letters[letter]]
        body = np.vstack(placed)
        body = body[np.abs(body[:, 1] - 0.5) < 0.7]
        if end is not None and random.random() < hand.joining:
            start = body[body[:, 0].argmin()]
            strokes.append(_spline(3, 0.5) @ np.array([end, (end + start) / 2 - (0, 0.15), start]))
        strokes += placed
        end = body[(body[:, 0] - 0.5 * body[:, 1]).argmax()]
        left = body[:, 0].max() + hand.letter_gap
    to_pixels = hand.size * np.array([[1, 0], [hand.slant + random.normal(0, 0.03), -1]])
    return [stroke @ to_pixels for stroke in strokes], left * hand.size
