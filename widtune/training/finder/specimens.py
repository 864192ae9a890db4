"""What the finder's training pages are made of: labelled scans, and the bare ink of hands and of fonts."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy
import skimage
from PIL import Image, ImageDraw, ImageFont

from widtune.data_prep.cleanup import ink_mask, writing_size
from widtune.data_prep.lines import tight_crop
from widtune.data_prep.pictures import filled
from widtune.data_prep.zones import MAIN, chosen_polygons, layout_of, zones_of
from widtune.recognition.threads import in_threads

SIZE = 20
"""Of the writing in every picture of bare ink."""
SCAN_SIZE = 12
"""Of the writing in a labelled scan."""
OTHER, HAND, UNKNOWN = range(3)
SHEET = (1100, 1100)


@dataclass(frozen=True)
class Specimens:
    scans: list[tuple[Image.Image, Image.Image]]
    """Each in colour, with a label for every pixel."""
    hands: list[Image.Image]
    scripts: list[Image.Image]
    """Fonts made unsteady. They stand in for scripts of which no open handwriting is at hand."""
    books: list[Image.Image]
    """Fonts and hands traced with a broad nib, in close lines. They stand in for book hands."""
    prints: list[Image.Image]

    @classmethod
    def gather(
        cls, scans: Sequence[Path], pages: Sequence[Path], scripts: Sequence[Path], prints: Sequence[Path]
    ) -> Specimens:
        """`scans` have layouts, `pages` hold nothing but handwriting, and the others are font files."""
        rng = np.random.default_rng(0)
        labelled, inks = zip(*filter(None, in_threads(_labelled, scans)), strict=True)
        bare = in_threads(lambda page: ink_mask(np.asarray(Image.open(page).convert("L"))), pages)
        hands = [_at_size(ink) for ink in (*inks, *bare) if ink.any()]
        unsteady = [_unsteady(_typeset(font, rng), rng) for font in scripts for _ in range(3)]
        traced = [_typeset(font, rng, close=True) for font in (*scripts, *scripts, *scripts, *prints[::2])]
        books = [_with_nib(page, rng) for page in (*traced, *hands[:: len(hands) // 12 + 1])]
        printed = [_typeset(font, rng, capitals) for font in prints for capitals in (False, True)]
        return cls(list(labelled), hands, unsteady, books, printed)


def _labelled(file: Path) -> tuple[tuple[Image.Image, Image.Image], np.ndarray] | None:
    """The ink of the main text's lines is handwriting. Around them, a layout may have cut a stroke off."""
    scan, layout = Image.open(file).convert("RGB"), layout_of(file)
    assert layout is not None
    zones = zones_of(layout, 1, scan.size)
    if not any(zone.is_of(MAIN) for zone in zones):
        return None
    lines = chosen_polygons(zones)
    ink = ink_mask(np.asarray(scan.convert("L"))) & filled(lines, scan.size)
    zoom = min(0.5, SCAN_SIZE / max(1.0, writing_size(ink)))
    size = round(scan.width * zoom), round(scan.height * zoom)
    near = scipy.ndimage.maximum_filter(filled(lines, size, zoom), SCAN_SIZE)
    hand = np.asarray(Image.fromarray(ink).convert("L").resize(size, Image.Resampling.BOX)) > 64
    labels = np.select([hand, near], [HAND, UNKNOWN], OTHER).astype(np.uint8)
    return (scan.resize(size, Image.Resampling.BOX), Image.fromarray(labels)), ink


def _at_size(mask: np.ndarray) -> Image.Image:
    image, zoom = Image.fromarray(tight_crop(mask, mask, 4)).convert("L"), SIZE / max(SIZE / 2, writing_size(mask))
    resized = image.resize((round(image.width * zoom), round(image.height * zoom)), Image.Resampling.BILINEAR)
    return resized.point(lambda level: 255 * (level > 100), "1")


def _typeset(file: Path, rng: np.random.Generator, capitals: bool = False, close: bool = False) -> Image.Image:
    """Random words in the script that the font has most letters of."""
    from fontTools.ttLib import TTFont

    letters = [chr(code) for code in TTFont(file).getBestCmap() if unicodedata.category(chr(code)) in ("Ll", "Lo")]
    script = Counter(unicodedata.name(letter, "").split(" ")[0] for letter in letters).most_common(1)[0][0]
    letters = [letter for letter in letters if unicodedata.name(letter, "").startswith(script)]
    letters = (
        list("eeeaaiioouunnmmttssrrlhdcfgpbvwyk")
        if script in ("LATIN", "GREEK")
        else letters[: 3000 if len(letters) > 999 else 40]
    )
    page, font = Image.new("L", SHEET), ImageFont.truetype(file, round(SIZE * (1.5 if capitals else 2)))
    for top in range(
        0, page.height - 2 * SIZE, round(SIZE * (rng.uniform(1.5, 2.4) if close else rng.uniform(2, 3.2)))
    ):
        words = ["".join(rng.choice(letters, rng.integers(2, 9))) for _ in range(20)]
        text = " ".join(word.title() if rng.random() < 0.2 else word for word in words)
        ImageDraw.Draw(page).text((0, top), text.upper() if capitals else text, 255, font)
    return page.point(lambda level: 255 * (level > 110), "1")


def _with_nib(page: Image.Image, rng: np.random.Generator) -> Image.Image:
    """A scribe is steadier than other writers. What sets the letters apart from print is their thick and thin."""
    nib, angle = Image.new("1", (SIZE + 1, SIZE + 1)), np.radians(rng.uniform(20, 50))
    reach = SIZE * rng.uniform(0.08, 0.17) * np.array([np.cos(angle), -np.sin(angle)])
    ImageDraw.Draw(nib).line([*(SIZE / 2 - reach), *(SIZE / 2 + reach)], 1, 2)
    if rng.random() < 0.6:
        skeleton = skimage.morphology.skeletonize(np.asarray(page.convert("L")) > 0)
        page = Image.fromarray(scipy.ndimage.binary_dilation(skeleton, np.asarray(nib)))
    return _unsteady(page, rng, rng.uniform(0.3, 0.9))


def _unsteady(page: Image.Image, rng: np.random.Generator, tremor: float = 1) -> Image.Image:
    def wobble(length: float, reach: float) -> np.ndarray:
        coarse = rng.normal(0, reach, (round(page.height / length), round(page.width / length))).astype(np.float32)
        return np.asarray(Image.fromarray(coarse).resize(page.size, Image.Resampling.BICUBIC))

    places = np.indices(page.size[::-1]) + [
        tremor * (wobble(0.7 * SIZE, rng.uniform(0.5, 1.5)) + wobble(5 * SIZE, 2)) for _ in "yx"
    ]
    soft = scipy.ndimage.gaussian_filter(
        scipy.ndimage.map_coordinates(np.asarray(page, np.float32), places, order=1), 1
    )
    return Image.fromarray(soft > rng.uniform(0.25, 0.55) + wobble(SIZE, 0.07))
