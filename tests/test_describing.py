import numpy as np
import pytest

from widtune.config import Block, Config
from widtune.data_prep.synthetic import render_page
from widtune.recognition.encoding import Codebook
from widtune.recognition.fitting import fit_describer
from widtune.recognition.gallery import Entry
from widtune.recognition.pages import Preparation, Scan
from widtune.recognition.variations import variations


def test_the_credits_of_a_pages_features_add_up_to_its_score():
    rng = np.random.default_rng(0)
    codebook = Codebook.fit(rng.normal(size=(2000, 16)).astype(np.float32))
    features = rng.normal(0.3, size=(300, 16)).astype(np.float32)
    vector = codebook.pool(*codebook.assign(features))
    directions = rng.normal(size=(3, len(vector)))
    factors = [codebook.credit(features, direction).sum() / (vector @ direction) for direction in directions]
    assert factors == pytest.approx([factors[0]] * 3, rel=1e-3)


def test_a_thorough_fit_sets_a_hand_with_another_pen_size_and_slant_further_above_other_hands():
    preparation = Preparation.fit(Config(), Scan.clean(render_page(0, 0), "clean").size, characters=False)
    pages = [preparation.apply([render_page(writer, 0, lines=3)]) for writer in range(32)]
    entries = [Entry(str(writer), "", "", "", "trained").measured(page) for writer, page in enumerate(pages)]
    varied, margins = [variations(page, seed=99) for page in pages[24:]], {}
    for thorough in (False, True):
        describer, _ = fit_describer([Block(branch="gradients")], None, pages[:24], entries[:24], thorough=thorough)
        vectors = np.array([list(map(describer.describe, group)) for group in varied])
        likeness, own = np.einsum("avd,bd->abv", vectors[:, 1:], vectors[:, 0]), np.eye(len(varied), dtype=bool)
        margins[thorough] = (likeness[own].mean() - likeness[~own].mean()) / likeness[~own].std()
    assert margins[True] > 1.1 * margins[False], margins


def test_a_scan_too_large_to_enlarge_in_full_comes_out_at_the_size_of_its_crop():
    grey = render_page(0, 0)
    preparation = Preparation.fit(Config(writing_size=24), Scan.clean(grey, "clean").size, characters=False)
    assert preparation.enlarge > 2
    sheet = np.pad(grey, ((0, 4000), (0, 3000)), constant_values=int(np.median(grey)))
    assert preparation.apply([sheet]).size == pytest.approx(preparation.apply([grey]).size, rel=0.05)
