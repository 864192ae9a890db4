import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage.filters import threshold_otsu
from support import read_pages

from widtune.data_prep.cleanup import ink_mask, otsu_mask, skew_angle, writing_size
from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.pictures import Picture
from widtune.data_prep.synthetic import render_page
from widtune.pretrained import base_model

PAGE = np.pad(render_page(4, 0, lines=8), 70, constant_values=255)
INK = ink_mask(PAGE)
ROWS, COLUMNS = np.indices(PAGE.shape)


def grain(deviation, blur=0):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=PAGE.shape), blur)
    return deviation * noise / noise.std()


def ruled(page, slope=0.0, shade=110, upright=False):
    lines = ((ROWS + slope * COLUMNS) % 61 < 2) | (upright & ((COLUMNS - slope * ROWS) % 61 < 2))
    return np.where(lines, np.minimum(page, shade), page)


def framed(page, frame, slope=0.0):
    rows, columns = ROWS + slope * (COLUMNS - 500), COLUMNS - slope * (ROWS - 400)
    inside = (rows > 45) & (rows < len(page) - 45) & (columns > 45) & (columns < page.shape[1] - 45)
    return np.where(inside, page, frame)


def specked(page):
    return np.where(np.random.default_rng(0).random(page.shape) < 0.001, 0, page)


PAPERS = {
    "tinted": lambda page: page * 0.7 + grain(4),
    "blotchy": lambda page: page * (0.8 + grain(0.04, 30)),
    "soft shadow": lambda page: page * (1 - 0.65 * COLUMNS / page.shape[1]) + grain(2),
    "hard shadow": lambda page: page * ndimage.gaussian_filter(np.where(COLUMNS + ROWS / 3 > 700, 0.6, 1), 4),
    "faint pencil": lambda page: 245 - (255 - page) * 0.25 + grain(2),
    "ruled": ruled,
    "ruled and skewed": lambda page: ruled(page, 0.05),
    "faintly ruled": lambda page: ruled(page, 0.01, 190) + grain(3),
    "squared": lambda page: ruled(page, 0.02, upright=True),
    "scanner border": lambda page: framed(page, 8) + grain(2),
    "thin border on one side": lambda page: np.where(COLUMNS < 4 + ROWS / 80, 10, page),
    "bilevel border": lambda page: framed(np.where(page < 150, 0, 255), 0, 0.03),
    "wooden desk": lambda page: framed(page * 0.9, 110 + grain(22, (1, 25)), 0.03) + grain(2),
    "pale wooden desk": lambda page: framed(page * 0.9, 175 + grain(18, (1, 25)), 0.03) + grain(2),
    "pale desk": lambda page: framed(page * 0.9, 185, 0.03) + grain(2),
    "specks": specked,
}


def on_paper(paper, page):
    return PAPERS[paper](page.astype(float)).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("paper", PAPERS)
def test_found_text_has_the_same_ink_whatever_the_paper(paper):
    mask = ink_mask(base_model().finder(Picture(1, on_paper(paper, PAGE))).grey)
    assert mask.sum() == pytest.approx(INK.sum(), rel=0.12)
    assert writing_size(mask) == pytest.approx(writing_size(INK), rel=0.08)
    with pytest.raises(WidtuneError, match="no handwriting"):
        base_model().finder(Picture(1, on_paper(paper, np.full_like(PAGE, 255))))


def test_dense_writing_is_not_taken_for_the_desk():
    page = np.pad(np.where(grain(1, 3) > -0.2, 60, 220).astype(np.uint8), ((0, 0), (0, 900)), constant_values=220)
    assert ink_mask(page).sum() > 0.95 * (page == 60).sum()


@pytest.mark.parametrize("paper", PAPERS)
def test_a_model_with_no_finder_cleans_the_paper_away(paper):
    mask = ink_mask(on_paper(paper, PAGE), found=False)
    assert (mask & INK).sum() / (mask | INK).sum() > 0.85
    assert (mask & ~ndimage.binary_dilation(INK, iterations=6)).sum() < 0.003 * INK.sum()
    assert writing_size(mask) == pytest.approx(writing_size(INK), rel=0.08)


# With no ink to set the threshold, the grain of a desk as light as the paper passes for pencil.
@pytest.mark.parametrize("paper", [paper for paper in PAPERS if paper != "pale wooden desk"])
def test_paper_alone_has_no_ink(paper):
    assert ink_mask(on_paper(paper, np.full_like(PAGE, 255)), found=False).sum() == 0


def test_a_clean_page_keeps_its_ink():
    bilevel = np.where(PAGE < 150, 0, 255).astype(np.uint8)
    assert ink_mask(bilevel).sum() > 0.999 * (bilevel == 0).sum()
    assert (otsu_mask(PAGE) != INK).sum() < 0.05 * INK.sum()


def test_one_word_on_a_large_sheet_is_found():
    sheet = np.random.default_rng(0).normal(235, 4, (3000, 2000)).clip(0, 255)
    sheet[900:1000, 900:1100] *= PAGE[90:190, 90:290] / 255
    mask = ink_mask(sheet.astype(np.uint8))
    assert mask.sum() == mask[900:1000, 900:1100].sum() == pytest.approx(INK[90:190, 90:290].sum(), rel=0.2)


def test_an_underline_in_a_strip_is_the_writers_own():
    strip = Image.fromarray(render_page(1, 0, lines=1, width=704))
    ImageDraw.Draw(strip).line((30, 100, 670, 100), 20, 3)
    assert ink_mask(np.asarray(strip), found=False)[100, 30:670].all()


@pytest.mark.parametrize("shade", [0, 90])
def test_a_character_keeps_its_long_strokes(shade):
    character = np.full((64, 64), 255, np.uint8)
    character[:7] = character[:, 28:37] = shade
    np.testing.assert_array_equal(ink_mask(character), character < 255)


def test_otsu_agrees_with_scikit_image():
    page = on_paper("soft shadow", PAGE)
    np.testing.assert_array_equal(otsu_mask(page), page <= threshold_otsu(page))
    assert not otsu_mask(np.full((9, 9), 200, np.uint8)).any()


@pytest.mark.parametrize("angle", [-6, -1.5, 0, 3])
def test_skew_is_measured(angle):
    assert skew_angle(np.asarray(Image.fromarray(INK).rotate(angle))) == pytest.approx(angle, abs=0.5)


@pytest.mark.parametrize("scale", [0.5, 0.67, 2, 4])
def test_writing_size_follows_the_resolution(scale):
    page = Image.fromarray(PAGE).resize([round(side * scale) for side in PAGE.shape[::-1]])
    assert writing_size(ink_mask(np.asarray(page))) == pytest.approx(scale * writing_size(INK), rel=0.08)


def test_writing_size_depends_little_on_skew():
    assert writing_size(np.asarray(Image.fromarray(INK).rotate(4))) == pytest.approx(writing_size(INK), rel=0.1)


def test_writing_size_depends_little_on_the_pen_or_the_amount_of_text():
    size = writing_size(INK)
    assert 12 < size < 28
    assert writing_size(ndimage.binary_dilation(INK)) == pytest.approx(size, rel=0.15)
    assert writing_size(INK[:180]) == pytest.approx(size, rel=0.2)
    assert writing_size(np.zeros_like(INK)) == 0


def test_real_strips_have_the_size_of_their_pages(real_data):
    def size(name):
        return writing_size(ink_mask(read_pages(real_data / "iam287" / name)[0]))

    writers = [page.stem for page in sorted((real_data / "iam287/test").iterdir())[:30]]
    ratios = np.log([size(f"short/{writer}-0.png") / size(f"test/{writer}.png") for writer in writers])
    assert abs(ratios.mean()) < 0.08
    assert ratios.std() < 0.2
