import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from support import read_pages

from widtune.data_prep import build
from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.prepare import prepare
from widtune.data_prep.records import Dataset, decode_page, page_digest
from widtune.data_prep.synthetic import render_page, write_collection, write_iam_forms


@pytest.fixture
def scans(tmp_path):
    """Writers with three pages, two and one."""
    for writer in range(3):
        write_collection(tmp_path / "scans", writers=1, first_writer=writer, pages=3 - writer)
    return tmp_path / "scans"


def prepared(source, name="set", **options):
    return prepare(source, source.parent / "sets" / name, progress=False, **options)


def dark(page):
    return int((page < 128).sum())


def test_with_no_finder_a_border_or_a_black_page_is_not_taken_for_writing(scans):
    folder = min(one for one in scans.iterdir() if one.is_dir())
    Image.fromarray(np.zeros((600, 800), np.uint8)).save(folder / "black.png")
    Image.fromarray(np.pad(np.full((600, 800), 255, np.uint8), 40)).save(folder / "border.png")
    skipped = prepared(scans).skipped
    assert len(skipped) == 2 and all("blank" in page.cause for page in skipped)


def test_splits_follow_the_amount_of_writing(scans):
    dataset = prepared(scans)
    assert (dataset.name, dataset.layout, dataset.synthetic) == ("set", "synthetic", True)
    assert {(r.writer[-1], r.split): (r.source[-5], r.other_sheet) for r in dataset.records} == {
        ("0", "train"): ("0", False),
        ("0", "test"): ("1", True),
        ("0", "validation"): ("2", True),
        ("1", "train"): ("0", False),
        ("1", "test"): ("1", True),
        ("1", "validation"): ("0", False),
        ("2", "train"): ("0", False),
        ("2", "test"): ("0", False),
        ("2", "validation"): ("0", False),
    }
    assert not any(record.reserved for record in dataset.records)
    assert (dataset.skipped, dataset.warnings, dataset.unlabelled) == ([], [], 0)
    assert Dataset.open(dataset.path) == dataset
    assert np.asarray(Image.open(dataset.path / "contact-sheet.png")).min() < 128


def test_every_ink_pixel_is_in_exactly_one_split(scans):
    ink = {}
    for record, png in prepared(scans).read():
        page = decode_page(png)
        assert (page_digest(page), page.shape) == (record.digest, (record.height, record.width))
        assert record.sheet_digest == page_digest(read_pages(scans / record.source)[0])
        ink[record.source] = ink.get(record.source, 0) + dark(page)
    assert ink == {f.relative_to(scans).as_posix(): dark(read_pages(f)[0]) for f in scans.glob("*/*.png")}


def test_only_a_change_of_content_prepares_again(scans):
    first = prepared(scans)
    written = (first.path / "description.json").stat().st_mtime_ns
    (scans / "writer-000/page-00.png").touch()
    assert (first.unchanged, prepared(scans).unchanged) == (False, True)
    assert (first.path / "description.json").stat().st_mtime_ns == written
    moved = shutil.copytree(scans, scans.with_name("moved"))
    (moved / "writer-002/page-00.png").rename(moved / "writer-002/other.png")
    assert prepared(moved, "copy").content_hash == first.content_hash
    Image.fromarray(render_page(0, 9)).save(scans / "writer-000/a.png")
    grown = prepared(scans)
    assert not grown.unchanged
    assert grown.content_hash != first.content_hash
    assert set(first.records) < set(grown.records)


def test_bad_files_and_short_writers_are_named(scans):
    (scans / "writer-000/empty.png").touch()
    (scans / "lost").mkdir()
    (scans / "lost/cut.png").write_bytes((scans / "writer-000/page-00.png").read_bytes()[:999])
    (scans / "terse").mkdir()
    blank, line = Image.new("L", (300, 300), 255), Image.fromarray(render_page(8, 0, lines=1))
    blank.save(scans / "terse/two.tif", save_all=True, append_images=[line])
    line.save(scans / "loose.png")
    dataset = prepared(scans)
    causes = {item.file: item.cause for item in dataset.skipped}
    expected = {"lost/cut.png": "truncated", "terse/two.tif": "blank", "writer-000/empty.png": "empty"}
    assert causes.keys() == expected.keys()
    assert all(word in causes[file] for file, word in expected.items())
    assert [(r.split, r.page) for r in dataset.records if r.writer == "terse"] == [("train", 2)]
    assert [warning.split()[1] for warning in dataset.warnings] == ["lost", "terse"]
    assert dataset.unlabelled == 1


def test_repeated_images_are_caught(scans):
    Image.open(scans / "writer-000/page-00.png").save(scans / "copy.bmp")
    (scans / "list.csv").write_text(
        "image,writer,split\ncopy.bmp,a,test\nwriter-000/page-00.png,a,train\nwriter-000/page-01.png,a,test\n"
        "writer-001/page-00.png,a,train\nwriter-001/page-00.png,b,train\nwriter-002/page-00.png,c,test\n"
    )
    dataset = prepared(scans / "list.csv")
    causes = {item.file: item.cause for item in dataset.skipped}
    assert "same image as writer-000/page-00.png, which is in the train split" in causes["copy.bmp"]
    assert "two writers" in causes["writer-001/page-00.png"]
    assert "no training page" in causes["writer-002/page-00.png"]
    assert [(r.split, r.reserved) for r in dataset.records] == [
        ("train", False),
        ("validation", False),
        ("test", True),
    ]


def test_iam_follows_the_papers_and_keeps_only_the_handwriting(tmp_path):
    source = write_iam_forms(tmp_path / "iam", writers=2, forms=5)
    for form in range(1, 5):
        (source / f"forms/a{form:02}-001.png").unlink()
    dataset = prepared(source)
    assert sorted((r.document, r.split, r.reserved) for r in dataset.records) == [
        ("a00-000", "train", False),
        ("a00-001", "test", True),
        ("a00-001", "train", False),
        ("a00-001", "validation", False),
        ("a01-000", "test", True),
        ("a02-000", "validation", False),
        ("a03-000", "validation", False),
    ]
    (page,) = (decode_page(png) for record, png in dataset.read("train") if record.writer == "000")
    assert dark(page) == dark(render_page(0, 0, lines=4))
    assert max(record.height for record in prepared(source, crop_forms=False).records) > 1400


def test_characters_stay_whole_and_are_split_by_class(tmp_path):
    (tmp_path / "set/images").mkdir(parents=True)
    for writer, index in np.ndindex(2, 5):
        character = render_page(writer, index, lines=1)[40:104, 30:94]
        Image.fromarray(255 - character).save(tmp_path / f"set/images/{writer}_{index}.png")
    dataset = prepared(tmp_path / "set")
    assert dataset.characters
    assert len({(record.character, record.split) for record in dataset.records}) == 5
    assert {(record.height, record.width) for record in dataset.records} == {(64, 64)}
    assert all(np.median(decode_page(png)) == 255 for _, png in dataset.read("test"))


@pytest.mark.parametrize("damage", [lambda data: data[:500] + b"???" + data[503:], lambda data: b""])
def test_a_corrupt_shard_is_named_and_repaired(scans, monkeypatch, damage):
    monkeypatch.setattr(build, "SHARD_BYTES", 1)
    dataset = prepared(scans)
    shard = dataset.path / "test-00001-of-00003.tfrecord"
    shard.write_bytes(damage(shard.read_bytes()))
    assert len(list(dataset.read("train", "validation"))) == 6
    with pytest.raises(WidtuneError, match=shard.name):
        list(dataset.read("test"))
    assert len(list(prepared(scans).read("test"))) == 3


def test_a_set_replaced_after_it_was_opened_is_not_misread(scans):
    opened = prepared(scans)
    Image.fromarray(render_page(0, 9)).save(scans / "writer-000/page-00.png")
    prepared(scans)
    with pytest.raises(WidtuneError, match="changed"):
        list(opened.read("train"))


def test_a_failed_run_leaves_the_earlier_set(scans, monkeypatch):
    first = prepared(scans)
    write_collection(scans, writers=1, first_writer=5, pages=1)

    def full(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(build, "write_shard", full)
    with pytest.raises(WidtuneError, match="No space"):
        prepared(scans)
    assert len(list(Dataset.open(first.path).read())) == len(first.records)
    assert [path for path in first.path.parent.iterdir() if path.is_dir()] == [first.path]


def test_two_runs_at_once_write_once(scans):
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(prepared, [scans, scans]))
    assert sorted(result.unchanged for result in results) == [False, True]


def test_other_files_and_newer_sets_are_never_replaced(scans):
    with pytest.raises(WidtuneError, match="other files"):
        prepare(scans, scans / "writer-000", progress=False)
    path = prepared(scans).path
    (path / "description.json").write_text(json.dumps({"format_version": 2}))
    for attempt in (lambda: Dataset.open(path), lambda: prepared(scans)):
        with pytest.raises(WidtuneError, match="newer widtune"):
            attempt()


def test_a_plain_script_prepares_in_silence(scans, tmp_path):
    (tmp_path / "script.py").write_text(
        "import sys\n"
        "from widtune.data_prep.prepare import prepare\n"
        "print('tensorflow' in sys.modules, len(list(prepare('scans', 'out', progress=False).read())))\n"
    )
    result = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("False 9\n", "")


def test_the_generator_repeats_itself_and_varies_text_and_hand():
    np.testing.assert_array_equal(render_page(1, 2), render_page(1, 2))
    pages = [render_page(1, 2), render_page(1, 3), render_page(2, 2), render_page(1, 2, seed=1)]
    assert len({page_digest(page) for page in pages}) == 4
