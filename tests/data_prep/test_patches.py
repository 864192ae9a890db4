import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import uniform_filter

from widtune.data_prep.patches import Distortion, cut, draw_tuples, ink_corners

seeded = settings(derandomize=True, deadline=None, max_examples=60)


def test_patch_centres_follow_the_average_filtered_ink():
    mask = np.zeros((96, 96), bool)
    mask[30:34, 24:70] = mask[50:70, 60:62] = True
    centres = ink_corners(mask, 400_000, 64, 32, np.random.default_rng(0)) + 32
    drawn = np.histogram2d(*centres.T, bins=12, range=[[0, 96]] * 2)[0] / len(centres)
    density = uniform_filter(mask.astype(float), 32, mode="constant", origin=-1).reshape(12, 8, 12, 8).sum(axis=(1, 3))
    np.testing.assert_allclose(drawn, density / density.sum(), atol=1.5e-3)


@seeded
@given(st.integers(-30, 30), st.integers(-30, 30), st.integers(1, 25), st.booleans())
def test_a_patch_is_a_window_on_the_padded_page(top, left, side, wrap):
    page = np.arange(1, 1 + 11 * 17, dtype=np.uint8).reshape(11, 17)
    patch = np.full((side, side), 255, np.uint8)
    cut(page, top, left, patch, wrap=wrap)
    padded = np.pad(page, 60, mode="wrap" if wrap else "constant")
    np.testing.assert_array_equal(patch, padded[60 + top :, 60 + left :][:side, :side])


@seeded
@given(st.lists(st.integers(1, 40), min_size=1, max_size=5), st.integers(1, 8), st.integers(1, 6), st.integers(0, 99))
def test_writers_get_equal_tuples_and_no_patch_repeats_before_all_are_used(sizes, tuple_size, tuples, seed):
    writers, members = draw_tuples(sizes, tuple_size, tuples, np.random.default_rng(seed))
    for writer, size in enumerate(sizes):
        own = members[writers == writer]
        assert own.shape == (tuples, tuple_size)
        uses = np.bincount(own.ravel(), minlength=size)
        assert len(uses) == size
        assert uses.max() - uses.min() <= 1


def test_a_distortion_slants_each_patch_about_its_centre_and_takes_nothing_from_the_next():
    windows = np.zeros((2, 3, 40, 56), np.uint8)
    windows[0, 1, :, 27:29], windows[1, 0] = 255, 255
    patches = Distortion((40, 40), (40, 56), slant=0.4, margin=8, widening=0)(windows)
    assert patches[0, 1].argmax(axis=1)[[0, 20, 39]] == pytest.approx([27, 19, 12], abs=1)
    assert patches[1, 0].min() == 255
    assert patches[[0, 0, 1, 1], [0, 2, 1, 2]].max() == 0
