import csv
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from widtune.data_prep.cleanup import ink_mask
from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.layouts import default_name, find_layout, list_samples
from widtune.data_prep.lines import text_lines, tight_crop
from widtune.data_prep.synthetic import render_page

seeded = settings(max_examples=40, derandomize=True, deadline=None, database=None)


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


def manifest(folder, content):
    (folder / "list.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / "list.csv"


def gnt(characters):
    return b"".join(
        struct.pack("<I2sHH", 10 + pixels.size, name.encode("gb2312"), *pixels.shape[::-1]) + pixels.tobytes()
        for name, pixels in characters
    )


@pytest.mark.parametrize(
    ("layout", "names", "labels"),
    [
        ("folders", ["007/1/a.PNG", "Zoe\u0308 K/b.jpg", "loose.png", "out.csv"], ["007", "Zoë K", None]),
        ("folders", ["ann/a01-000u.png", "bob/a01-003.png"], ["ann", "bob"]),
        ("icdar17", ["12-IMG_MAX_1.jpg", "7-IMG_MAX_33.png"], ["12", "7"]),
        ("cvl", ["0001-1-cropped.tif", "0001-1.tif", "0050-8-cropped.tif"], ["0001", "0050"]),
        ("firemaker", ["300dpi/p1-copy-normal/15201.tif", "300dpi/p2-copy-upper/15202.tif"], ["152"]),
        ("jeita", ["images/117_0080.png", "images/290_0080.png"], ["117", "290"]),
        ("casia", ["1001-c.gnt"], ["1001"]),
    ],
)
def test_a_layout_is_recognised_and_names_the_writers(tmp_path, layout, names, labels):
    touch(tmp_path, *names)
    assert find_layout(tmp_path).name == layout
    assert [sample.writer for sample in list_samples(tmp_path)] == labels
    assert default_name(tmp_path) == (tmp_path.name if layout == "folders" else layout)


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["forms/a01-000u.png"], "forms.txt"),
        (["train/a/1.png", "test/a/2.png"], "manifest"),
        (["pages/0001-1.tif"], "printed text"),
        (["a/1-IMG_MAX_1.jpg", "b/1-IMG_MAX_2.jpg"], "one part"),
    ],
)
def test_a_source_that_would_mislead_is_refused(tmp_path, names, cause):
    with pytest.raises(WidtuneError, match=cause):
        list_samples(touch(tmp_path, *names))


def test_an_unknown_layout_lists_the_known_ones(tmp_path):
    with pytest.raises(WidtuneError, match=r"firemaker.*got 'IAM2'"):
        list_samples(tmp_path, "IAM2")


@pytest.mark.parametrize(
    "content",
    [
        "image,writer,split,page\na b/1.png,007,train,2\n2.png,,,\n",
        "\ufeffWriter;Notes;PAGE;Image;Split\r\n007;x, y;2;a b\\1.png;Train\r\n;;;;\r\n\r\n;;;2.png;\r\n",
        "\n image \twriter\tsplit\tpage\n a b/1.png\t007 \ttrain\t2.0\n2.png\n",
        '"image", "writer", "split", "page"\r"a b/1.png", "007", "train", "2"\r"2.png", "", "", ""',
    ],
)
def test_a_manifest_is_read_as_spreadsheets_save_it(tmp_path, content):
    rows = [(s.path, s.writer, s.split, s.page) for s in list_samples(manifest(tmp_path, content))]
    assert rows == [(tmp_path / "a b/1.png", "007", "train", 2), (tmp_path / "2.png", None, None, None)]


def test_corrected_results_are_read_back(tmp_path):
    path = manifest(tmp_path, f"image,page,writer\n{tmp_path.parent}/x.png,1,'=A\n'-y.png,1,'t Hart\n")
    rows = [(sample.path, sample.writer) for sample in list_samples(path)]
    assert rows == [(tmp_path.parent / "x.png", "=A"), (tmp_path / "-y.png", "'t Hart")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("My letters\nimage,writer\n1.png,a\n", "title above the header"),
        ("", "header"),
        ("image,writer\n1.png,Zoë\n".encode("cp1252"), "UTF-8"),
        ("image,writer\n1.png,a\n".encode("utf-16"), "UTF-8"),
        ("image,writer,split\n1.png,a,tset\n", "line 2: split must be train, validation, test.*'tset'"),
        ("image,writer,page\n1.png,a,0\n", "line 2: page"),
        ("image,writer\n1.png,Smith, Ann\n", "line 2: more cells"),
        ('image,writer\n1.png,"a\n2.png,b\n', "not valid CSV"),
        ("image,writer,Writer\n", "twice"),
    ],
)
def test_an_unclear_manifest_is_refused_with_its_cause(tmp_path, content, cause):
    with pytest.raises(WidtuneError, match=cause):
        list_samples(manifest(tmp_path, content))


@seeded
@given(st.lists(st.from_regex(r'[0-9a王é][0-9a,;" \t王]{0,6}[0-9z]', fullmatch=True)), st.sampled_from(",;\t"))
def test_any_writer_survives_a_manifest(tmp_path_factory, writers, delimiter):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([("image", "writer"), *(("1.png", w) for w in writers)])
    assert [sample.writer for sample in list_samples(path)] == writers


@seeded
@given(
    st.lists(st.tuples(st.sampled_from("啊阿埃"), st.integers(1, 40), st.integers(1, 40)), min_size=1, max_size=5),
    st.integers(0, 10),
)
def test_a_gnt_file_is_read_up_to_any_damage(tmp_path_factory, shapes, missing):
    random = np.random.default_rng(0)
    characters = [(name, random.integers(256, size=shape, dtype=np.uint8)) for name, *shape in shapes]
    path, content = tmp_path_factory.getbasetemp() / "1001-c.gnt", gnt(characters)
    path.write_bytes(content[: len(content) - missing])
    samples = list_samples(path)
    if missing:
        characters.pop()
        with pytest.raises(WidtuneError, match="truncated"):
            list(samples.pop().read())
    for sample, (name, pixels) in zip(samples, characters, strict=True):
        assert (sample.writer, sample.character) == ("1001", name)
        np.testing.assert_array_equal(next(sample.read()).grey, pixels)


def test_jeita_takes_its_splits_from_the_lists(tmp_path):
    touch(tmp_path, *(f"images/7_{index:04}.png" for index in (1, 2, 30, 44)), "configs/readme")
    for prefix, line in {"train": "7 30 \r\n", "valid": "7 2\n\n", "test": "7 1"}.items():
        (tmp_path / f"configs/{prefix}-files_small.txt").write_text(line)
    rows = [(sample.character, sample.split) for sample in list_samples(tmp_path)]
    assert rows == [("1", "test"), ("2", "validation"), ("30", "train")]


def test_firemaker_pairs_pages_by_writer_and_cuts_off_the_print(tmp_path):
    touch(tmp_path, "p1-copy-normal/15201.tif", "p4-self-natural/01004.tif", "p4-self-natural/15204.tif")
    page = np.full((3500, 2480), 255, np.uint8)
    page[300:310, 200:900] = page[3300:3310, 200:900] = 0
    page[900:910, 200:900] = 99
    Image.fromarray(page).save(tmp_path / "p1-copy-normal/15201.tif")
    samples = list_samples(tmp_path)
    assert [(s.writer, s.split) for s in samples] == [("152", "train"), ("010", "test"), ("152", "test")]
    assert next(samples[0].read()).grey.min() == 99


@pytest.mark.parametrize(
    "pattern", ["lines/a01/a01-000u-0{}.png", "sentences/a01-000u-s00-0{}.png", "words/a01-000u-0{}-0{}.png"]
)
def test_the_parts_of_an_iam_form_become_one_page(tmp_path, pattern):
    touch(tmp_path, "ascii/forms.txt", pattern.format(9, 9))
    (tmp_path / "ascii/forms.txt").write_text("# a comment\na01-000u 007 2 prt\n")
    ink = 0
    for line, word in np.ndindex(3, pattern.count("{}")):
        part = render_page(1, 2 * line + word, lines=1, width=400)
        Image.fromarray(tight_crop(part, part < 255, 0)).save(tmp_path / pattern.format(line, word))
        ink += (part < 128).sum()
    (sample,) = list_samples(tmp_path)
    (page,) = (picture.grey for picture in sample.read())
    assert (sample.writer, sample.document) == ("007", "a01-000u")
    assert (page < 128).sum() == ink
    assert len(text_lines(ink_mask(page))) == 3


def test_iam_ink_is_taken_once(tmp_path):
    touch(
        tmp_path,
        "formsA-D/a01-000.png",
        "lines/a01-000-00.png",
        "lines/a01-001-00.png",
        "words/a01-001-00-00.png",
    )
    (tmp_path / "forms.txt").write_text("a01-000 000\na01-001 001\n")
    assert [[part.stem for part in s.parts] for s in list_samples(tmp_path)] == [["a01-000"], ["a01-001-00"]]


def test_odd_spaces_in_a_writers_name_do_not_make_another_writer(tmp_path):
    (tmp_path / "m.csv").write_text("image,writer\na.png,Zoë Martin\nb.png,Zoë\u00a0Martin\n", "utf-8")
    assert {sample.writer for sample in list_samples(tmp_path / "m.csv")} == {"Zoë Martin"}
