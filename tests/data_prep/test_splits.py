from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.records import PageRecord
from widtune.data_prep.splits import Sheet, assign_splits, drop_repeats, group

seeded = settings(max_examples=150, derandomize=True, deadline=None, database=None)


def sheet(writer, source, **fields):
    digest = f"{source}:{fields.get('page', 1)}"
    return replace(Sheet(writer, source, 1, digest, digest, (9, 9), 100), **fields)


def as_records(sheets):
    return [
        PageRecord("", s.writer, split, s.document_name, "", 1, s.character, True, False, 9, 9, "", s.sheet_digest)
        for s in sheets
        for split in [s.split, *["test"] * s.halve, *["validation"] * s.lend_lines]
    ]


collections = st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 7)), min_size=1, max_size=30).map(
    lambda rows: [
        sheet(writer, f"{index}.png", document=f"{writer}{document}") for index, (writer, document) in enumerate(rows)
    ]
)


@seeded
@given(collections)
def test_every_writer_trains_and_validates_and_no_document_is_divided(sheets):
    placed = assign_splits(sheets)
    assert sorted(s.source for s in placed) == sorted(s.source for s in sheets)
    assert all(len({s.split for s in own}) == 1 for own in group(placed, lambda s: s.document).values())
    for own in group(placed, lambda s: s.writer).values():
        splits, documents = {s.split for s in own}, len({s.document for s in own})
        assert "train" in splits
        assert ("test" in splits) == (documents >= 2)
        assert ("validation" in splits) == (documents >= 3)
        assert sum(s.lend_lines for s in own) == (documents < 3)
        assert any(s.halve for s in own) == (len(own) == 1)
        assert not any(s.reserved for s in own)


@seeded
@given(collections, st.integers(1, 29))
def test_a_document_keeps_its_split_as_the_collection_grows(sheets, count):
    before = assign_splits(sheets[:count])
    after = {s.source: s for s in assign_splits(sheets, earlier=as_records(before))}
    assert all(after[s.source].split == s.split for s in before)


@seeded
@given(collections, st.randoms())
def test_the_order_of_the_files_does_not_matter(sheets, random):
    shuffled = random.sample(sheets, len(sheets))
    assert set(assign_splits(drop_repeats(shuffled)[0])) == set(assign_splits(drop_repeats(sheets)[0]))


def test_a_halved_page_stays_halved():
    first = sheet("a", "5.png")
    grown = assign_splits([sheet("a", "1.png"), first], earlier=as_records(assign_splits([first])))
    assert [(s.source, s.split, s.halve) for s in grown] == [
        ("1.png", "test", False),
        ("5.png", "train", True),
    ]


def test_given_splits_stand_and_a_spare_training_sheet_validates():
    splits = ["test", "train", "train", "train"]
    placed = assign_splits([sheet("a", f"{index}.png", split=split) for index, split in enumerate(splits)])
    assert [s.split for s in placed] == ["test", "train", "train", "validation"]
    assert [s.reserved for s in placed] == [True, False, False, False]
    assert not any(s.halve or s.lend_lines for s in placed)


def test_a_document_of_several_writers_has_one_split():
    names = {"a": "xyz", "b": "wxy"}
    placed = assign_splits([sheet(w, w + name, document=name) for w in names for name in names[w]])
    assert all(len({s.split for s in own}) == 1 for own in group(placed, lambda s: s.document).values())


def test_a_document_given_two_splits_is_refused():
    with pytest.raises(WidtuneError, match=r"'letter'.*test and train"):
        assign_splits([sheet("a", split, split=split, document="letter") for split in ("train", "test")])


def test_pages_of_a_writers_only_file_are_held_out_whole():
    placed = assign_splits([sheet("a", "all.pdf", page=page) for page in (1, 2, 3)])
    assert [s.split for s in placed] == ["train", "test", "validation"]


@seeded
@given(st.sets(st.tuples(st.sampled_from("abc"), st.sampled_from("一二三四五六七八九十")), min_size=10))
def test_a_character_class_is_in_one_split(pairs):
    placed = assign_splits([sheet(writer, writer + name, character=name) for writer, name in pairs])
    assert len({(s.character, s.split) for s in placed}) == len({name for _, name in pairs})
    assert {s.split for s in placed} == {"train", "validation", "test"}
