"""Commands that ask a model: identify, verify, retrieve, explain, embed and serve."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from widtune import api
from widtune.cli.output import JsonOption, ModelOption, WorkspaceOption, announce, fail_on, print_table, show
from widtune.reports.text import percent

KnownOption = Annotated[
    Path | None,
    Option(metavar="SOURCE", help="The known writers: a folder with one subfolder each, or a manifest. No training."),
]
ImageArgument = Annotated[Path, Argument(metavar="IMAGE")]


def _place(row: Mapping[str, Any]) -> str:
    return row["image"] + (f", page {row['page']}" if row.get("page", 1) > 1 else "")


def _fail_on_errors(rows: Sequence[Mapping[str, Any]]) -> None:
    fail_on([(_place(row), row["error"]) for row in rows if "error" in row])


def identify(
    images: Annotated[list[Path], Argument(metavar="IMAGE|FOLDER...")],
    model: ModelOption = None,
    known: KnownOption = None,
    top: Annotated[int, Option(min=1, help="How many candidates to give.")] = 5,
    stranger_rate: Annotated[
        float | None, Option(help="The accepted share of strangers who get a name. 1 always names one. Default: 0.05.")
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="RESULTS.csv", help="Write the answers here as they come. Run it again to continue."),
    ] = None,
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
                        _place(answer),
                        answer["writer"] or f"none: {answer['reason']}",
                        ", ".join(
                            f"{candidate['writer']} {percent(candidate['probability'])}"
                            for candidate in answer["candidates"]
                        ),
                    )
                    for answer in judged
                ),
            )

    answers = api.identify(
        images, model=model, known=known, top=top, stranger_rate=stranger_rate, out=out, workspace=workspace
    )
    show(answers, as_json, describe)
    _fail_on_errors(answers)


def verify(
    first: ImageArgument,
    second: ImageArgument,
    model: ModelOption = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Weigh whether one person wrote two samples."""
    show(api.verify(first, second, model=model, workspace=workspace), as_json, lambda result: print(result["sentence"]))


def retrieve(
    image: ImageArgument,
    among: Annotated[Path, Option(metavar="FOLDER", help="The pages to rank. They need no labels.")],
    top: Annotated[int, Option(min=1, help="How many pages to list.")] = 20,
    model: ModelOption = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Rank a folder's pages by similarity of hand."""

    def describe(rows: list[dict[str, Any]]) -> None:
        print_table(
            ("Similarity", "Image"), ((f"{row['likeness']:.3f}", _place(row)) for row in rows if "error" not in row)
        )

    rows = api.retrieve(image, among, top=top, model=model, workspace=workspace)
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
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write an HTML report of what an answer rests on."""
    result = api.explain(image, page=page, out=out, model=model, known=known, workspace=workspace)
    show(result, as_json, lambda result: print(f"Wrote {result['report']}"))
    _fail_on_errors(result["skipped"])


def embed(
    images: Annotated[list[Path], Argument(metavar="IMAGE|FOLDER...")],
    out: Annotated[Path, Option(metavar="FILE.npz", help="Gets the arrays embeddings, images and pages.")],
    model: ModelOption = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a vector for each page, whose products are similarities of hand."""
    result = api.embed(images, out=out, model=model, workspace=workspace)
    show(result, as_json, lambda result: print(f"Wrote {result['pages']} embeddings to {result['path']}"))
    _fail_on_errors(result["skipped"])


def serve(
    model: ModelOption = None,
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

    ready = announce(as_json, "POST images to /identify at")
    serving.serve(
        model=model,
        host=host,
        port=port,
        allow_hosts=allow_host or (),
        megabytes=max_megabytes,
        on_ready=ready,
        workspace=workspace,
    )


COMMANDS = (identify, verify, retrieve, explain, embed, serve)
