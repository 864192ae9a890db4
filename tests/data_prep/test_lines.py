import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

from widtune.data_prep.cleanup import ink_mask, writing_size
from widtune.data_prep.lines import divide, find_seam, strips, text_lines, tight_crop
from widtune.data_prep.synthetic import LINE_HEIGHT, MARGIN, render_page


def sloping(writer, lines, angle):
    page = Image.fromarray(render_page(writer, 0, lines=lines))
    return np.asarray(page.rotate(angle, Image.BILINEAR, expand=True, fillcolor=255))


@pytest.mark.parametrize("lines", [1, 2, 7])
@pytest.mark.parametrize("writer", range(3))
def test_each_line_is_found(writer, lines):
    found = text_lines(ink_mask(render_page(writer, 0, lines=lines)))
    assert [((top + bottom) // 2 - MARGIN) // LINE_HEIGHT for top, bottom in found] == list(range(lines))


@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 999), st.integers(2, 7), st.floats(-6, 6), st.floats(0.3, 0.8))
def test_a_page_is_divided_between_lines_with_every_pixel_in_one_part(writer, lines, angle, share):
    page = sloping(writer, lines, angle)
    mask = ink_mask(page)
    (upper, upper_ink), (lower, lower_ink) = divide(page, mask, share)
    assert upper_ink.sum() + lower_ink.sum() == mask.sum()
    assert (upper < 128).sum() + (lower < 128).sum() == (page < 128).sum()
    assert upper_ink.sum() / mask.sum() == pytest.approx(share, abs=0.8 / lines)
    strokes = [ndimage.label(ink, np.ones((3, 3)))[1] for ink in (mask, upper_ink, lower_ink)]
    assert strokes[0] == strokes[1] + strokes[2]


def test_touching_lines_are_divided():
    first, second = (ink_mask(render_page(1, page, lines=1)) for page in range(2))
    first, second = np.pad(first, ((0, 42), (0, 0))), np.pad(second, ((42, 0), (0, 0)))
    above = np.arange(len(first))[:, None] < find_seam(first | second, 0.5)
    assert above[first].mean() > 0.95
    assert above[second].mean() < 0.05


def test_one_line_or_none_is_not_divided():
    page = sloping(1, 1, 4)
    assert divide(page, ink_mask(page), 0.5) is None
    blank = np.zeros((300, 300), bool)
    assert (find_seam(blank, 0.5), text_lines(blank), strips(blank, 100)) == (None, [], [])


@pytest.mark.parametrize("angle", [0, 3])
def test_strips_are_one_line_high_and_never_overlap(angle):
    mask = ink_mask(sloping(2, 5, angle))
    cover = np.zeros(mask.shape, int)
    for top, bottom, left, right in strips(mask, 280):
        cover[top:bottom, left:right] += 1
        assert bottom - top <= LINE_HEIGHT + 2
        assert right - left == pytest.approx(280, rel=0.2)
    assert cover.max() == 1
    assert cover[mask].mean() > 0.9


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    st.tuples(*[st.sampled_from([1, 2, 5, 13, 64, 129, 400])] * 2),
    st.floats(0, 1),
    st.integers(1, 9),
    st.booleans(),
)
def test_any_image_can_be_measured_and_cut(shape, density, blob, grey):
    random = np.random.default_rng(0)
    marks = (random.random(shape) < density).repeat(blob, 0).repeat(blob, 1)[: shape[0], : shape[1]]
    page = np.where(marks, grey * random.integers(200, size=shape), 255).astype(np.uint8)
    mask = ink_mask(page)
    assert not (mask & ~marks).any()
    assert (writing_size(mask) > 0) == bool(text_lines(mask)) == bool(strips(mask, 100)) == mask.any()
    if parts := divide(page, mask, 0.5):
        assert sum(ink.sum() for _, ink in parts) == mask.sum()


def test_a_tight_crop_keeps_a_margin_within_the_page():
    mask = np.zeros((200, 300), bool)
    mask[5:50, 100:150] = True
    assert tight_crop(mask, mask, margin=10).shape == (60, 70)
