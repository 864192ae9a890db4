import os
import unicodedata

from PIL import Image

from widtune.data_prep.layouts import list_samples
from widtune.data_prep.prepare import prepare
from widtune.data_prep.synthetic import render_page


def save(path, number):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(render_page(number, number, lines=3, width=600)).save(path)


def test_folders_as_people_name_and_link_them(tmp_path):
    for number, name in enumerate(["Tom", "Tom ", "tom", os.fsdecode(b"Zo\xeb")]):
        save(tmp_path / "scans" / name / f"{number}.png", number)
    for loop in ("loop", "Tom/loop.png"):
        (tmp_path / "scans" / loop).symlink_to(tmp_path / "scans" / loop)
    dataset = prepare(tmp_path / "scans", tmp_path / "set", progress=False)
    assert dataset.writers == ["Tom", "Zo\\xeb", "tom"]
    assert [skipped.file for skipped in dataset.skipped] == ["Tom/loop.png"]
    assert "'Tom' and 'tom' differ only in case" in dataset.warnings[0]


def test_a_manifest_finds_files_however_their_accents_are_stored(tmp_path):
    for stored, typed in (("NFD", "NFC"), ("NFC", "NFD")):
        save(file := tmp_path / stored / unicodedata.normalize(stored, "Zoë/été.png"), 0)
        manifest = tmp_path / stored / "m.csv"
        manifest.write_text(unicodedata.normalize(typed, "image,writer\nZoë/été.png,a"))
        assert [sample.path for sample in list_samples(manifest)] == [file]
