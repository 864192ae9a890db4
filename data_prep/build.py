"""Samples to shards: read every page, assign the splits, divide pages between lines, and write."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from widtune.data_prep.cleanup import BLANK, ink_mask
from widtune.data_prep.contact_sheet import choose_pages, draw_contact_sheet
from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.layouts import Layout, Sample
from widtune.data_prep.lines import divide, tight_crop
from widtune.data_prep.names import as_text, case_warnings
from widtune.data_prep.pictures import SEVERAL_HANDS, Finder, Picture
from widtune.data_prep.records import (
    SPLITS,
    Dataset,
    PageRecord,
    Shard,
    Skipped,
    Split,
    decode_page,
    page_digest,
    write_shard,
)
from widtune.data_prep.splits import Sheet, assign_splits, drop_repeats, group
from widtune.data_prep.spool import Spool

VALIDATION_SHARE = 0.2
SHARD_BYTES = 64 * 2**20


def build(
    root: Path,
    layout: Layout,
    samples: list[Sample],
    earlier: Dataset | None,
    crop_forms: bool,
    finder: Finder | None,
    spool: Spool,
    run: Callable[..., Any],
) -> dict[str, Any]:
    """Write the shards and the contact sheet, and return the fields that describe them."""
    outcomes = run(
        "Reading pages", partial(_read, root=root, crop_forms=crop_forms, finder=finder, spool=spool), samples
    )
    read = [item for outcome in outcomes for item in outcome]
    sheets, repeats = drop_repeats([item for item in read if isinstance(item, Sheet)])
    skipped = [item for item in read if isinstance(item, Skipped)] + repeats
    if not sheets:
        causes = "; ".join(f"{item.file}: {item.cause}" for item in skipped[:3])
        raise WidtuneError(f"No page under {root} can be used ({len(skipped)} skipped). {causes}")
    placed = assign_splits(sheets, protocol=layout.protocol, earlier=earlier.records if earlier else ())
    warnings = case_warnings(sheet.writer for sheet in placed) + [item for item in read if isinstance(item, str)]
    if unused := len(sheets) - len(placed):
        warnings.append(f"{unused} pages are unused: the protocol takes {len(layout.protocol)} of a writer.")
    # A set with no training page at all is a list of queries for `evaluate`, and stays whole.
    if trained := {sheet.writer for sheet in placed if sheet.split == "train"}:
        untrained = [sheet for sheet in placed if sheet.writer not in trained]
        skipped += [Skipped(sheet.label, f"writer {sheet.writer} has no training page") for sheet in untrained]
        placed = [sheet for sheet in placed if sheet.writer in trained]
    cut = partial(_cut, spool=spool, found=bool(finder))
    records = [record for parts in run("Dividing pages", cut, placed) for record in parts]
    training = {(record.writer, record.document) for record in records if record.split == "train"}
    records = [
        replace(record, other_sheet=False) if (record.writer, record.document) in training else record
        for record in records
    ]
    records.sort(key=lambda record: (SPLITS.index(record.split), record.writer, record.digest))
    facts = [(r.digest, r.writer, r.split, r.character, r.other_sheet, r.reserved) for r in records]
    files = {_source(sample, root): sample for sample in samples}

    def as_scanned(record: PageRecord) -> tuple[Picture, Picture]:
        scan = next(one for one in files[record.source].read(crop_forms=crop_forms) if one.number == record.page)
        return scan, finder(scan) if finder else scan

    shown = [(record, spool.get(record.digest)) for record in choose_pages(records)]
    draw_contact_sheet(spool.folder, shown, None if records[0].character else as_scanned)
    return {
        "content_hash": hashlib.sha256(repr(facts).encode()).hexdigest(),
        "characters": records[0].character is not None,
        "writers": sorted({record.writer for record in records}),
        "records": records,
        "skipped": skipped,
        "warnings": [*warnings, *(_shortages(samples, placed, records) if trained else ())],
        "shards": list(_write_shards(records, spool)),
    }


def _source(sample: Sample, root: Path) -> str:
    return relative_name(sample.path, root) + (f" [{sample.region}]" if sample.region else "")


def _read(
    sample: Sample, *, root: Path, crop_forms: bool, finder: Finder | None, spool: Spool
) -> list[Sheet | Skipped | str]:
    """Its pages, those that are of no use, and warnings."""
    source = _source(sample, root)
    outcome: list[Sheet | Skipped | str] = []
    try:
        for scan in sample.read(crop_forms=crop_forms):
            number = scan.number
            name = source if number == 1 else f"{source}, page {number}"
            try:
                found = finder(scan) if finder and not sample.character else scan
                if not (mask := ink_mask(page := found.grey, found=bool(finder))).any():
                    raise WidtuneError(BLANK)
            except WidtuneError as error:
                outcome.append(Skipped(name, str(error)))
                continue
            outcome += [f"{name}: {SEVERAL_HANDS}."] * (found.hands > 1)
            cropped = page if sample.character else tight_crop(page, mask)
            outcome.append(
                Sheet(
                    writer=sample.writer or "",
                    source=source,
                    page=number,
                    digest=spool.put(cropped),
                    sheet_digest=page_digest(scan.grey),
                    shape=(cropped.shape[0], cropped.shape[1]),
                    ink=int(np.count_nonzero(mask)),
                    document=sample.document,
                    character=sample.character,
                    same_sheet=sample.same_sheet,
                    split=sample.split,
                )
            )
    except WidtuneError as error:
        outcome.append(Skipped(source, str(error)))
    return outcome


def _cut(sheet: Sheet, *, spool: Spool, found: bool) -> list[PageRecord]:
    parts: dict[Split, tuple[str, tuple[int, ...]]] = {sheet.split or "train": (sheet.digest, sheet.shape)}
    cuts: list[tuple[Split, float]] = [("test", 0.5)] if sheet.halve else []
    if sheet.lend_lines:
        cuts.append(("validation", 1 - VALIDATION_SHARE))
    if cuts:
        page = decode_page(spool.get(sheet.digest))
        mask = ink_mask(page, found=found)
        for split, share in cuts:
            if halves := divide(page, mask, share):
                (page, mask), (lower, _) = halves
                parts[split] = spool.put(lower), lower.shape
        parts["train"] = spool.put(page), page.shape
    return [
        PageRecord(
            id=f"{sheet.source}:{sheet.page}:{split}",
            writer=sheet.writer,
            split=split,
            document=sheet.document_name if sheet.document or not sheet.character else sheet.label,
            source=sheet.source,
            page=sheet.page,
            character=sheet.character,
            other_sheet=split != "train" and not sheet.same_sheet,
            reserved=split == "test" and sheet.reserved,
            height=shape[0],
            width=shape[1],
            digest=digest,
            sheet_digest=sheet.sheet_digest,
        )
        for split, (digest, shape) in parts.items()
    ]


def _shortages(samples: list[Sample], sheets: list[Sheet], records: list[PageRecord]) -> Iterator[str]:
    pages = group(records, lambda record: record.writer)
    halved = {sheet.writer for sheet in sheets if sheet.halve}
    tested = any(record.split == "test" for record in records)
    named = {sample.writer for sample in samples if sample.split}
    for writer in sorted({sample.writer or "" for sample in samples}):
        splits = {record.split for record in pages.get(writer, [])}
        wanted = SPLITS if writer in halved or (tested and writer not in named) else SPLITS[:2]
        if not splits:
            yield f"Writer {writer} is left out: they have no usable training page."
        elif missing := [split for split in wanted if split not in splits]:
            yield f"Writer {writer} has too little writing for a {' or '.join(missing)} page."


def _write_shards(records: list[PageRecord], spool: Spool) -> Iterator[Shard]:
    for split in SPLITS:
        own = [record for record in records if record.split == split]
        count = min(len(own), -(-sum(spool.size(record.digest) for record in own) // SHARD_BYTES))
        for index in range(count):
            part = own[index * len(own) // count : (index + 1) * len(own) // count]
            path = spool.folder / f"{split}-{index:05}-of-{count:05}.tfrecord"
            yield write_shard(path, split, ((record, spool.get(record.digest)) for record in part))


def relative_name(path: Path, root: Path) -> str:
    name = path.relative_to(root) if path.is_relative_to(root) else path
    return as_text(name.as_posix())
