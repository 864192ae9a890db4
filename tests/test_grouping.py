"""`cluster`, its file and its report, on synthetic hands."""

import csv
import shutil
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from PIL import ImageOps
from support import widtune

from widtune import api
from widtune.api import WidtuneError
from widtune.data_prep.synthetic import write_collection
from widtune.recognition.clustering import DISCOUNT, Similarities
from widtune.recognition.gallery import Gallery, Quality
from widtune.reports.groups import groups_report

AWKWARD = '=<b>"Zoë", </script>'


@pytest.fixture
def box(tmp_path):
    """Three hands of three pages each, and one of one."""
    write_collection(tmp_path / "box", writers=3, pages=3, lines=4)
    return write_collection(tmp_path / "box", writers=1, pages=1, first_writer=3, lines=4)


def by_hand(rows, key="group"):
    hands = {}
    for row in rows:
        hands.setdefault(Path(row["image"]).parent.name[-1], set()).add(row[key])
    return hands


def read(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.DictWriter(file, rows[0])
        table.writeheader()
        table.writerows(rows)


def test_every_pair_is_found_in_the_condensed_table():
    codes = np.random.default_rng(0).integers(-99, 99, (2, 7, 30), np.int8)
    vectors = codes / np.linalg.norm(codes, axis=-1, keepdims=True)
    quality = np.array([Quality(size=size) for size in [20] * 6 + [40]])
    similarities = Similarities.of(Gallery([None] * 7, codes[0], quality, (codes[1], quality)))
    expected, normalised = vectors @ vectors.mT
    expected[6] = expected[:, 6] = np.maximum(expected[6], DISCOUNT * normalised[6])
    np.testing.assert_allclose(list(map(similarities.row, range(7))), expected, atol=1e-5)


def test_a_box_at_several_resolutions_is_sorted_and_searched_by_hand(page, tmp_path):
    for writer, (number, zoom) in product(range(4), enumerate((0.6, 1, 2))):
        page(writer, number, name=f"box/{writer}/{number}.png", change=partial(ImageOps.scale, factor=zoom))
    assert sorted(map(tuple, by_hand(api.cluster(tmp_path / "box")).values())) == [(1,), (2,), (3,), (4,)]
    found = api.retrieve(page(2), tmp_path / "box", top=3)
    assert {Path(row["image"]).parent.name for row in found} == {"2"}


def test_the_number_of_hands_is_found_known_ones_are_named_and_nothing_is_read_twice(box, page, tmp_path, monkeypatch):
    (box / "empty.png").touch()
    page(1, name="known/Ada/a.png"), page(9, name="known/Bo/a.png")
    *rows, bad = api.cluster(box, known=tmp_path / "known")
    groups = by_hand(rows)
    assert (groups.pop("3"), sorted(map(tuple, groups.values()))) == ({None}, [(1,), (2,), (3,)])
    assert by_hand(rows, "writer") == {"0": {None}, "1": {"Ada"}, "2": {None}, "3": {None}}
    assert bad["error"] == "the file is empty"
    monkeypatch.setattr("widtune.api.embedded.read_hands", None)
    assert api.cluster(box, known=tmp_path / "known")[:-1] == rows


def test_the_scale_that_a_box_is_read_at_does_not_depend_on_its_files_names(page, tmp_path, monkeypatch):
    monkeypatch.setattr("widtune.api.embedded.SIZE_WRITERS", 1)
    small, large = page(1, name="box/a.png"), page(2, name="box/b.png", change=partial(ImageOps.scale, factor=3))
    assert len(api.cluster(small.parent)) == 2
    large.rename(large.with_name("0.png"))
    monkeypatch.setattr("widtune.api.embedded.read_hands", None)
    assert len(api.cluster(small.parent)) == 2


@pytest.mark.parametrize(("pages", "groups"), [(1, {None}), (4, {1})])
def test_a_box_in_one_hand(tmp_path, pages, groups):
    assert {row["group"] for row in api.cluster(write_collection(tmp_path / "one", writers=1, pages=pages))} == groups


def test_corrections_are_kept_built_on_and_enrolled(box, tmp_path):
    api.cluster(box, out=(out := tmp_path / "groups.csv"))
    api.cluster(box, out=out)
    rows = [{**row, "shelf": "B7"} for row in read(out)]
    rows[0]["writer"] = "Ada"  # It names her whole group.
    rows[3]["group"] = ""
    rows[9]["group"] = rows[6]["group"]
    write(out, rows)
    with pytest.raises(WidtuneError, match="would be lost"):
        api.cluster(box, out=out)
    write_collection(box, writers=1, pages=1, first_page=8, lines=4)
    again = api.cluster(box, known=out, out=out)
    assert by_hand(again, "writer")["0"] == {"Ada"} and len(again) == 11
    assert by_hand(again)["1"] == {None, int(rows[4]["group"])}
    assert by_hand(again)["2"] == by_hand(again)["3"] == {int(rows[6]["group"])}
    assert [row["shelf"] for row in read(out)].count("B7") == 10
    assert api.enroll(out, model="box", start_from="base")["pages"] == 4


def test_the_file_may_go_to_standard_output(box):
    assert len(list(csv.DictReader(widtune("cluster", box, "--out", "-").stdout.splitlines()))) == 10


@pytest.fixture
def tab():
    sync_api = pytest.importorskip("playwright.sync_api")
    with sync_api.sync_playwright() as playwright:
        program = shutil.which("chromium") or pytest.skip("needs chromium")
        browser = playwright.chromium.launch(executable_path=program)
        tab, problems = browser.new_page(offline=True), []
        tab.on("pageerror", problems.append)
        tab.on("console", lambda message: problems.append(message.text))
        yield tab
        assert problems == []


def test_groups_are_named_merged_and_split_by_keyboard_and_saved(box, tab, tmp_path):
    api.cluster(box, report=(report := tmp_path / "groups.html"))
    tab.goto(report.as_uri())
    assert tab.locator("section").count() == 4
    assert tab.locator("img").first.evaluate("image => image.decode().then(() => image.naturalWidth)") > 200

    def keys(*names):
        for name in names:
            tab.keyboard.press(name)

    keys("j", "Tab")
    tab.keyboard.type(AWKWARD)
    keys("Tab", "Enter")  # Into the nearest group.
    assert "Merged" in tab.text_content("#status") and tab.locator("section").count() == 3
    keys("Tab", "Tab", "Tab")
    while tab.evaluate("document.activeElement.type") != "checkbox":
        keys("Tab")
    keys("Space", "m", "Tab", "Tab", "Enter")
    assert tab.locator("#group-4 .page").count() == 1
    tab.check("#group-4 input[type=checkbox]")
    tab.click("#ungroup"), tab.click("#undo")
    with tab.expect_download() as download:
        tab.press("#save", "Enter")
    download.value.save_as(saved := tmp_path / "saved.csv")
    assert [row["writer"] for row in read(saved)].count(f"'{AWKWARD}") == 5
    again = api.cluster(box, known=saved)
    assert [[row[key] for row in again].count(value) for key, value in (("writer", AWKWARD), ("group", 4))] == [5, 1]


def test_a_report_of_two_thousand_pages_shows_the_most_doubtful_group_first(tab, tmp_path):
    from widtune.data_prep.records import encode_page

    rng = np.random.default_rng(0)
    codes = rng.integers(-60, 60, (500, 256)).repeat(4, axis=0) + rng.integers(-30, 30, (2000, 256))
    codes[4 * 76] = codes[4 * 300]
    pages = [{"image": f"/{n}.png", "page": 1, "group": 1 + n // 4} for n in range(2000)]
    pages[0]["note"] = "two hands"
    table = [["image", "page", "group", "writer"], *([page["image"], 1, str(page["group"]), ""] for page in pages)]
    line = encode_page(np.eye(72, 400, dtype=np.uint8) * 255)
    html = groups_report(table, pages, [(Gallery([], row[None], row[None]), line) for row in codes], "box")
    (report := tmp_path / "large.html").write_text(html, encoding="utf-8")
    tab.goto(report.as_uri())
    assert tab.locator("section").first.locator("h2, .nearest").all_text_contents() == [
        "Group 77: 4 pages",
        "Nearest: group 301",
    ]
    assert (tab.locator(".page").count(), tab.locator("mark:not([hidden])").count()) == (2000, 1)
