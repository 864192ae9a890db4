"""Which page goes to which split. Only labels and digests are seen here, never pixels."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from typing import TypeVar

from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.records import SPLITS, PageRecord, Skipped, Split

TURNS: tuple[Split, ...] = ("train", "test", "validation", "train", "train")
"""The splits that a writer's documents take in turn, where nothing else decides."""

Item = TypeVar("Item")


@dataclass(frozen=True)
class Sheet:
    """A page that has been read, and what is to be done with it."""

    writer: str
    source: str
    page: int
    digest: str
    """Of the page cropped to its writing."""
    sheet_digest: str
    shape: tuple[int, int]
    ink: int
    document: str | None = None
    character: str | None = None
    same_sheet: bool = False
    split: Split | None = None
    reserved: bool = False
    halve: bool = False
    """Its lower half goes to the test split."""
    lend_lines: bool = False
    """The last lines of its training part go to the validation split."""

    @property
    def label(self) -> str:
        return self.source if self.page == 1 else f"{self.source}, page {self.page}"

    @property
    def document_name(self) -> str:
        return self.document or self.source


def group[Item](items: Iterable[Item], key: Callable[[Item], str]) -> dict[str, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(sorted(groups.items()))


def drop_repeats(sheets: Sequence[Sheet]) -> tuple[list[Sheet], list[Skipped]]:
    """Keep one copy of each image, a training one if there is any, and none of an image under two writers."""
    kept, skipped = [], []
    for copies in group(sheets, lambda sheet: sheet.digest).values():
        first, *others = sorted(copies, key=lambda sheet: SPLITS.index(sheet.split or "train"))
        if len({sheet.writer for sheet in copies}) > 1:
            places = " and ".join(f"{sheet.label} (writer {sheet.writer})" for sheet in copies[:4])
            cause = f"the same image is under two writers: {places}"
            skipped += [Skipped(sheet.label, cause) for sheet in copies]
            continue
        kept.append(first)
        for sheet in others:
            leak = f", which is in the {first.split} split" if first.split not in (None, sheet.split) else ""
            skipped.append(Skipped(sheet.label, f"a duplicate: the same image as {first.label}{leak}"))
    return sorted(kept, key=lambda sheet: (sheet.source, sheet.page)), skipped


def assign_splits(
    sheets: Sequence[Sheet], *, protocol: Sequence[Split] = (), earlier: Sequence[PageRecord] = ()
) -> list[Sheet]:
    """Give every sheet a split. Sheets beyond a `protocol` are left out.

    A split that a sheet came with stands, except that training data may be lent to validation.
    Otherwise a document has the split that it had in the `earlier` records.
    """
    sheets = [replace(sheet, reserved=sheet.split == "test" or bool(protocol)) for sheet in sheets]
    if any(sheet.character for sheet in sheets):
        return _split_characters(sheets, earlier)
    history = {} if protocol else group(earlier, lambda record: record.writer)
    shared: dict[str, Split] = {}
    return [
        sheet
        for writer, own in group(sheets, lambda sheet: sheet.writer).items()
        for sheet in _split_writer(own, protocol, history.get(writer, []), shared)
    ]


def _split_characters(sheets: list[Sheet], earlier: Sequence[PageRecord]) -> list[Sheet]:
    """Whole character classes are held out, so that the test is text-independent."""
    if bare := next((sheet for sheet in sheets if not sheet.character), None):
        raise WidtuneError(f"{bare.label} has no character. Fill the character column in every row, or in none.")
    classes = group(sheets, lambda sheet: sheet.character or "")
    # Neighbouring codes are similar characters, so take the classes in a fixed shuffled order.
    names = sorted(classes, key=lambda name: hashlib.sha256(name.encode()).digest())
    known = {record.character or "": record.split for record in earlier}
    known |= {sheet.character or "": sheet.split for sheet in sheets if sheet.split}
    splits = _take_turns(names, known, cycle(TURNS))
    given = {sheet.split for sheet in sheets}
    lent = [] if "validation" in given else _spare(splits, known={})
    return [
        replace(sheet, split="validation" if split == "train" and name in lent else split)
        for name in names
        for sheet in classes[name]
        for split in [sheet.split or splits[name]]
    ]


def _split_writer(
    sheets: list[Sheet], protocol: Sequence[Split], earlier: list[PageRecord], shared: dict[str, Split]
) -> list[Sheet]:
    """`shared` holds the splits of named documents, since one document may have several writers."""
    past = group(earlier, lambda record: record.sheet_digest)
    documents = group(sheets, lambda sheet: sheet.document_name)
    if len(documents) == 1 and len(sheets) > 1 and not sheets[0].document:
        # The writer has one file of several pages. Whole pages of it are the next best to hold out.
        documents = {f"{sheet.page:09}": [sheet] for sheet in sheets}
    given: dict[str, Split] = {}
    before: dict[str, Split] = {}
    halved = set()
    for name, pages in documents.items():
        if named := {sheet.split for sheet in pages if sheet.split}:
            if len(named) > 1 and pages[0].document:
                raise WidtuneError(
                    f"Document {name!r} of writer {pages[0].writer} is in the splits "
                    f"{' and '.join(sorted(named))}. Give all of its images the same split."
                )
            given[name] = min(named, key=SPLITS.index)
        records = [record for sheet in pages for record in past.get(sheet.sheet_digest, [])]
        records = records or [record for record in earlier if record.document == name]
        if had := {record.split for record in records}:
            before[name] = min(had, key=SPLITS.index)
            if {"train", "test"} <= had and len(pages) == 1 and not named:
                halved.add(name)
    others = {name: shared[name] for name in documents if name in shared}
    for known in (others | before | given, before | given, given):
        splits = _take_turns(list(documents), known, iter(protocol) if protocol else cycle(TURNS))
        if "train" in splits.values():
            break
    shared |= {name: split for name, split in splits.items() if documents[name][0].document}
    if len(sheets) == 1 and not given:
        halved = set(documents)
    has_validation = any(sheet.split == "validation" for sheet in sheets)
    lent = [] if has_validation else _spare(splits, known={**others, **before})
    result = [
        replace(sheet, split="validation" if split == "train" and name in lent else split, halve=name in halved)
        for name in splits
        for sheet in documents[name]
        for split in [sheet.split or splits[name]]
    ]
    training = [sheet for sheet in result if sheet.split == "train"]
    if training and not any(sheet.split == "validation" for sheet in result):
        lender = max(training, key=lambda sheet: sheet.ink)
        result = [replace(sheet, lend_lines=sheet is lender) for sheet in result]
    return result


def _take_turns(names: list[str], known: Mapping[str, Split], turns: Iterator[Split]) -> dict[str, Split]:
    """The known splits, and for each other name the next turn that a known one has not already filled."""
    filled = Counter(known[name] for name in names if name in known)
    splits = {}
    for name in names:
        if name in known:
            splits[name] = known[name]
            continue
        for turn in turns:
            filled[turn] -= 1
            if filled[turn] < 0:
                splits[name] = turn
                break
    return splits


def _spare(splits: Mapping[str, Split], known: Mapping[str, Split]) -> list[str]:
    """A fifth of the training documents, if nothing validates. One that has trained before is not spare."""
    training = [name for name, split in splits.items() if split == "train"]
    if "validation" in splits.values() or len(training) < 2:
        return []
    free = [name for name in training if known.get(name) != "train"]
    free.sort(key=lambda name: known.get(name) == "validation")
    return free[-max(1, len(training) // 5) :]
