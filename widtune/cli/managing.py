"""Commands on registered models: models, evaluate, compare, promote, rollback, enroll, forget and export."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from widtune import api
from widtune.cli.output import (
    JsonOption,
    ModelArgument,
    ModelOption,
    WorkspaceOption,
    ZonesOption,
    fail_on,
    listed,
    print_accuracy,
    print_table,
    show,
)
from widtune.reports.text import percent, with_interval

DataOption = Annotated[
    str | None, Option("--data", metavar="SOURCE|NAME", help="Default: the test split of the model's own data.")
]
WhyOption = Annotated[str, Option("--why", help="A reason, kept in the registry.", show_default=False)]


def models(workspace: WorkspaceOption = None, as_json: JsonOption = False) -> None:
    """List versions, scores and aliases."""

    def describe(rows: list[dict[str, Any]]) -> None:
        if not rows:
            print("No models yet. Try: widtune search demo")
            return
        print_table(
            ("Model", "Aliases", "Made by", "Data", "Writers", "Test top-1 when trained"),
            (
                (
                    f"{row['model']}/{row['version']}",
                    ", ".join(row["aliases"]),
                    f"{row['origin']} from {row['parent']}" if row["parent"] else row["origin"],
                    f"{row['data']} (synthetic)" if row["synthetic"] else row["data"],
                    row["writers"],
                    with_interval(row["test"]),
                )
                for row in rows
            ),
        )

    show(api.models(workspace=workspace), as_json, describe)


def evaluate(
    model: ModelArgument, data: DataOption = None, workspace: WorkspaceOption = None, as_json: JsonOption = False
) -> None:
    """Measure a model on labelled pages."""

    def describe(result: dict[str, Any]) -> None:
        print("/".join(map(str, filter(None, (result["model"], result["version"])))), "on", result["data"])
        print_accuracy(result)
        if figures := result["open_set"]:
            print(f"Named rightly:   {with_interval(figures['named_rightly'], 'rate')}")
            print(f"  other sheet:   {with_interval(figures['named_rightly_other_sheet'], 'rate')}")
            print(f"Named wrongly:   {with_interval(figures['named_wrongly'], 'rate')}")
            print(
                f"Strangers named: {with_interval(figures['strangers_named'], 'rate')}"
                + ", simulated" * figures["strangers_simulated"]
            )
        if "retrieval" in result:
            print(f"Retrieval mAP:   {with_interval(result['retrieval'], 'map')}")
        if pairs := result.get("verification"):
            cost = f", Cllr {pairs['cllr']:.3f}"
            counts = (
                f"{pairs['same_pairs']} same and {pairs['different_pairs']} different pairs, writers {pairs['writers']}"
            )
            print(f"Verification:    equal error rate {pairs['equal_error_rate']:.2%}{cost} ({counts})")
        if result["left_out"]:
            print(f"{result['left_out']} pages were left out: the gallery has no other page of their writer.")
        if result["trained_on"]:
            print(f"The net was trained on {result['trained_on']} of these pages, so the figures flatter it.")

    result = api.evaluate(model, data=data, workspace=workspace)
    show(result, as_json, describe)
    fail_on([(skipped["file"], skipped["cause"]) for skipped in result["skipped"]])


def compare(
    first: ModelArgument,
    second: ModelArgument,
    data: DataOption = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure two models on the same queries."""

    def describe(result: dict[str, Any]) -> None:
        sides = (result["first"], result["second"])
        rows = (
            (side["model"], with_interval(side), f"{side['cpu_seconds_a_query']:.3f} s", f"{side['megabytes']} MB")
            for side in sides
        )
        print_table(("Model", "Top-1", "CPU a query", "Size"), rows)
        low, high = (f"{100 * end:+.1f}" for end in result["interval"])
        print(
            f"\nSecond less first: {100 * result['difference']:+.1f} points (95% interval {low} to {high}), "
            f"p = {result['p_value']:.2g}, paired by writer."
        )
        if result["differing"]:
            print_table(
                ("\nQuery", "\nWriter", *(f"\n{side['model']}" for side in sides)),
                (row.values() for row in result["differing"]),
            )

    show(api.compare(first, second, data=data, workspace=workspace), as_json, describe)


def _describe_move(result: dict[str, Any]) -> None:
    if comparison := result.get("comparison"):
        scores = f"{percent(comparison['second']['top1'])} against production's {percent(comparison['first']['top1'])}"
        print(f"It scores {scores} on {comparison['first']['queries']} held-out queries.")
    if result["carried_over"]:
        print(f"A new version was made with the {result['carried_over']} enrolled pages that only production had.")
    if result["left_out"]:
        print(f"A new version was made without the forgotten writers: {', '.join(result['left_out'])}.")
    was = "already " if result["previous"] == result["version"] else "now "
    print(f"{result['model']}/{result['version']} is {was}in production.")


def promote(
    model: Annotated[str, Argument(metavar="MODEL[/VERSION]", help="Default version: the newest.")],
    why: WhyOption = "",
    force: Annotated[
        bool, Option("--force", help="Even if it is worse than production, or lacks some of its writers.")
    ] = False,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check a version, and put it in production."""
    show(api.promote(model, why=why, force=force, workspace=workspace), as_json, _describe_move)


def rollback(
    model: Annotated[str, Argument(help="The model's name.")],
    why: WhyOption = "",
    restore_forgotten: Annotated[
        bool, Option("--restore-forgotten", help="Bring back the forgotten writers that the version holds.")
    ] = False,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Return production to the version before."""
    show(
        api.rollback(model, why=why, restore_forgotten=restore_forgotten, workspace=workspace), as_json, _describe_move
    )


def _describe_version(result: dict[str, Any]) -> None:
    print(
        f"{result['model']}/{result['version']} has {result['writers']} writers"
        + (", and is in production." if result["production"] else ".")
    )
    for note in filter(None, [result["caveat"], *result.get("remains", []), *result.get("warnings", [])]):
        print(note)


def enroll(
    source: Annotated[Path, Argument(help="A folder of writers or a manifest; with --writer, an image or a folder.")],
    writer: Annotated[str | None, Option(metavar="ID", help="Who wrote all of it.")] = None,
    model: ModelOption = None,
    start_from: Annotated[
        str | None, Option("--from", metavar="MODEL", help="Start a new model, named by --model, from base or another.")
    ] = None,
    zones: ZonesOption = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add writers or pages, with no training."""

    def describe(result: dict[str, Any]) -> None:
        print(
            f"Enrolled {result['pages']} new pages of {len(result['enrolled'])} writers, "
            f"{len(result['new_writers'])} of them new."
        )
        if result["unlabelled"] or result["test_pages"]:
            print(f"Left out: {result['unlabelled']} unlabelled, and {result['test_pages']} marked as test.")
        _describe_version(result)

    result = api.enroll(
        source, writer=writer, model=model, start_from=start_from, zones=listed(zones), workspace=workspace
    )
    show(result, as_json, describe)
    fail_on([(skipped["file"], skipped["cause"]) for skipped in result["skipped"]])


def forget(
    writer: Annotated[str, Argument(help="The writer's id.")],
    model: ModelOption = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Remove a writer from a model."""
    show(api.forget(writer, model=model, workspace=workspace), as_json, _describe_version)


def export(
    model: ModelArgument,
    out: Annotated[Path, Option(metavar="FILE", help="By custom, NAME.widtune.")],
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a model as one file, which --model takes on any machine."""
    result = api.export(model, out=out, workspace=workspace)
    show(
        result,
        as_json,
        lambda result: print(f"Wrote {result['model']} to {result['path']} ({result['megabytes']} MB)"),
        out,
    )


COMMANDS = (models, evaluate, compare, promote, rollback, enroll, forget, export)
