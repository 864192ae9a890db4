"""Strangers, enrolment and verification on iam287, with every second writer kept out of training altogether."""

import random
from pathlib import Path

from measuring import WINNER, read_manifest, settings, trained, widtune, write_manifest

from widtune.reports.text import with_interval


def _half(data: Path, folder: Path) -> tuple[str, set[str]]:
    """The model of every second writer, and those writers."""
    rows = read_manifest(data / "iam287" / "pages.csv")
    known = set(sorted({row["writer"] for row in rows})[::2])
    manifest = write_manifest(folder / "known.csv", (row for row in rows if row["writer"] in known))
    return trained(folder / "halves", "half", manifest), known


def open_set(data: Path, folder: Path) -> None:
    workspace, pages = folder / "halves", data / "iam287" / "pages.csv"
    rows, (model, known) = read_manifest(pages), _half(data, folder)
    for queries in (pages, pages.with_name("short.csv")):
        figures = widtune(workspace, "evaluate", model, "--data", queries).result["open_set"]
        print(queries.name)
        for name in ("named_rightly", "named_rightly_other_sheet", "named_wrongly", "strangers_named"):
            print(f"  {name}: {with_interval(figures[name], 'rate')}")

    unseen = write_manifest(folder / "unseen.csv", (row for row in rows if row["writer"] not in known))
    print(
        "Verification among unseen writers:",
        widtune(workspace, "evaluate", model, "--data", unseen).result["verification"],
    )
    enrolment = widtune(workspace, "enroll", unseen, "--model", model)
    test = widtune(workspace, "evaluate", f"half/{enrolment.result['version']}", "--data", unseen).result["test"]
    print(
        f"Enrolled {enrolment.result['pages']} pages in {enrolment.seconds:.0f} s; their top-1: {with_interval(test)}"
    )
    print(f"  other sheet: {with_interval(test['other_sheet'])}")


def few_writers(data: Path, folder: Path) -> None:
    """Galleries of a few writers and a briefly trained net. The test pages of 60 other writers are the strangers."""
    workspace, rows = folder / "few", read_manifest(data / "iam287" / "pages.csv")
    writers = sorted({row["writer"] for row in rows})
    for count in (8, 16, 24):
        drawn = random.Random(count).sample(writers, count + 60)
        own = (row for row in rows if row["writer"] in drawn[:count] and row["split"] == "train")
        asked = (row for row in rows if row["writer"] in drawn and row["split"] == "test")
        options = ["--data", write_manifest(folder / f"few{count}.csv", own), "--trials", 1, "--restart"]
        model = widtune(workspace, "search", "general", *options, *settings(**WINNER, megapixels=30)).result
        queries = write_manifest(folder / "asked.csv", asked)
        figures = widtune(workspace, "evaluate", f"{model['model']}/{model['version']}", "--data", queries).result
        for name in ("named_rightly", "strangers_named"):
            print(f"{count} writers, {name}: {with_interval(figures['open_set'][name], 'rate')}", flush=True)
