"""Commands that ask a model: identify, verify, retrieve, cluster, explain, embed and serve."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from widtune import api
from widtune.cli.output import (
    STANDARD,
    JsonOption,
    ModelOption,
    WorkspaceOption,
    ZonesOption,
    announce,
    fail_on,
    listed,
    print_table,
    printable,
    show,
)
from widtune.reports.text import percent

KnownOption = Annotated[
    Path | None,
    Option(metavar="SOURCE", help="The known writers: a folder with one subfolder each, or a manifest. No training."),
]
ImageArgument = Annotated[Path, Argument(metavar="IMAGE", help="Or - for standard input.")]


def _place(row: Mapping[str, Any]) -> str:
    return ("-" if isinstance(row["image"], int) else row["image"]) + (
        f", page {row['page']}" if row.get("page", 1) > 1 else ""
    )


def _fail_on_errors(rows: Sequence[Mapping[str, Any]]) -> None:
    fail_on([(_place(row), row["error"]) for row in rows if "error" in row])


def identify(
    images: Annotated[list[Path], Argument(metavar="IMAGE|FOLDER...")],
    model: ModelOption = None,
    known: KnownOption = None,
    only: Annotated[list[str] | None, Option(metavar="A,B,C", help="Choose among these of the known writers.")] = None,
    top: Annotated[int, Option(min=1, help="How many candidates to give.")] = 5,
    stranger_rate: Annotated[
        float | None, Option(help="The accepted share of strangers who get a name. 1 always names one. Default: 0.05.")
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="RESULTS.csv", help="Write the answers here as they come. Run it again to continue."),
    ] = None,
    zones: ZonesOption = None,
    regions: Annotated[bool, Option("--regions", help="Answer for each hand on a page, with its polygon.")] = False,
    alto: Annotated[Path | None, Option(metavar="FOLDER", help="Write each page's regions there as ALTO.")] = None,
    page_xml: Annotated[Path | None, Option(metavar="FOLDER", help="The same as PAGE.")] = None,
    jsonl: Annotated[bool, Option("--jsonl", help="Print each answer as a line of JSON, as it comes.")] = False,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Name the writer of each page, or say why not."""

    def describe(answers: list[dict[str, Any]]) -> None:
        judged = [answer for answer in answers if "error" not in answer]
        if out:
            print(
                f"Wrote {len(judged)} answers to {out}; "
                f"{sum(answer['writer'] is not None for answer in judged)} have a name."
            )
        elif judged:
            print_table(
                ("Image", "Writer", "Candidates"),
                (
                    (
                        _place(page) + (f", hand {answer['hand']}" if "hand" in answer else ""),
                        (answer["writer"] or f"none: {answer['reason']}")
                        + (f" ({page['note']})" if "note" in page else ""),
                        ", ".join(
                            f"{candidate['writer']} {percent(candidate['probability'])}"
                            for candidate in answer["candidates"]
                        ),
                    )
                    for page in judged
                    for answer in {region["hand"]: region for region in page.get("regions", [])}.values() or [page]
                ),
            )

    def stream(answers: Sequence[Mapping[str, Any]]) -> None:
        print("\n".join(map(json.dumps, answers)), flush=True)

    if jsonl + as_json + (out == STANDARD) > 1:
        raise BadParameter("only one of --json, --jsonl and --out - can have standard output.")
    answers = api.identify(
        images,
        model=model,
        known=known,
        only=listed(only),
        top=top,
        stranger_rate=stranger_rate,
        zones=listed(zones),
        regions=regions,
        alto=alto,
        page_xml=page_xml,
        out=out,
        on_answers=stream if jsonl else None,
        workspace=workspace,
    )
    if not jsonl:
        show(answers, as_json, describe, out)
    _fail_on_errors(answers)


def verify(
    first: ImageArgument,
    second: Annotated[Path | None, Argument(metavar="[IMAGE]")] = None,
    known: Annotated[
        Path | None,
        Option(
            metavar="SUSPECTS", help="In place of a second image: a folder with one subfolder a suspect, or a manifest."
        ),
    ] = None,
    model: ModelOption = None,
    zones: ZonesOption = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Weigh whether one person wrote two samples, or whether each suspect wrote one."""

    def describe(result: dict[str, Any]) -> None:
        if known:
            rows = (
                (
                    one["writer"],
                    one["pages"],
                    one["likelihood_ratio"] and f"{one['likelihood_ratio']:.3g}",
                    one["sentence"],
                )
                for one in result["suspects"]
            )
            print_table(("Suspect", "Pages", "Likelihood ratio", "In words"), rows)
            if (none := result["none_of_these"]) is not None:
                print(f"None of these: {percent(none)}, from even odds that the writer is a suspect.")
        for line in filter(None, [result.get("sentence"), *result.get("notes", [])]):
            print(printable(line))

    if (second is None) == (known is None):
        raise BadParameter("give a second image, or --known with the suspects' pages, and not both.")
    result = api.verify(first, second, known=known, model=model, zones=listed(zones), workspace=workspace)
    show(result, as_json, describe)
    _fail_on_errors(result.get("skipped", []))


def cluster(
    folder: Annotated[Path, Argument(help="The pages to sort. They need no labels.")],
    known: Annotated[
        Path | None, Option(metavar="SOURCE", help="Known writers to name groups by, or an earlier --out, corrected.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="GROUPS.csv", help="Once corrected, it is a manifest.")] = None,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="A page to check and correct the groups on.")
    ] = None,
    model: ModelOption = None,
    zones: ZonesOption = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Group a folder's pages by hand."""

    def describe(rows: list[dict[str, Any]]) -> None:
        pages = sorted((row for row in rows if "error" not in row), key=lambda row: row["group"] or math.inf)
        if not (out or report):
            print_table(("Group", "Writer", "Image"), ((row["group"], row["writer"], _place(row)) for row in pages))
        groups, alone = {row["group"] for row in pages} - {None}, sum(row["group"] is None for row in pages)
        named = {row["writer"] for row in pages} - {None}
        print(f"{len(pages) - alone} pages in {len(groups)} groups, {len(named)} of them named; {alone} in none.")
        for file in filter(None, (out, report)):
            print(f"Wrote {file}")

    rows = api.cluster(
        folder, known=known, out=out, report=report, model=model, zones=listed(zones), workspace=workspace
    )
    show(rows, as_json, describe, out, report)
    _fail_on_errors(rows)


def retrieve(
    image: ImageArgument,
    among: Annotated[Path, Option(metavar="FOLDER", help="The pages to rank. They need no labels.")],
    top: Annotated[int, Option(min=1, help="How many pages to list.")] = 20,
    model: ModelOption = None,
    zones: ZonesOption = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Rank a folder's pages by similarity of hand."""

    def describe(rows: list[dict[str, Any]]) -> None:
        print_table(
            ("Similarity", "Image"), ((f"{row['likeness']:.3f}", _place(row)) for row in rows if "error" not in row)
        )

    rows = api.retrieve(image, among, top=top, model=model, zones=listed(zones), workspace=workspace)
    show(rows, as_json, describe)
    _fail_on_errors(rows)


def explain(
    image: ImageArgument,
    page: Annotated[int | None, Option(min=1, help="Which page, of a file that has several.")] = None,
    model: ModelOption = None,
    known: KnownOption = None,
    out: Annotated[
        Path | None, Option(metavar="FILE.html", help="Default: IMAGE-explained.html, in this folder.")
    ] = None,
    zones: ZonesOption = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write an HTML report of what an answer rests on; with --known, a case report."""
    result = api.explain(image, page=page, out=out, model=model, known=known, zones=listed(zones), workspace=workspace)
    show(result, as_json, lambda result: print(f"Wrote {result['report']}"), out)
    _fail_on_errors(result["skipped"])


def embed(
    images: Annotated[list[Path], Argument(metavar="IMAGE|FOLDER...")],
    out: Annotated[Path, Option(metavar="FILE.npz", help="Gets the arrays embeddings, images and pages.")],
    model: ModelOption = None,
    zones: ZonesOption = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a vector for each page, whose products are similarities of hand."""
    result = api.embed(images, out=out, model=model, zones=listed(zones), workspace=workspace)
    show(result, as_json, lambda result: print(f"Wrote {result['pages']} embeddings to {result['path']}"), out)
    _fail_on_errors(result["skipped"])


def serve(
    model: ModelOption = None,
    known: KnownOption = None,
    host: Annotated[str, Option(help="Any but loopback needs a secret in WIDTUNE_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535)] = 8000,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="A name that clients reach this server by.")
    ] = None,
    max_megabytes: Annotated[float, Option(min=0, help="The largest upload.")] = 50,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Answer over HTTP, following the production alias."""
    from widtune import serving

    ready = announce(as_json, "POST images to /identify, /verify or /embed at")
    serving.serve(
        model=model,
        known=known,
        host=host,
        port=port,
        allow_hosts=allow_host or (),
        megabytes=max_megabytes,
        on_ready=ready,
        workspace=workspace,
    )


COMMANDS = (identify, verify, retrieve, cluster, explain, embed, serve)
