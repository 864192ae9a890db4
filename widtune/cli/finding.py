"""Commands that find a model: prepare, search, runs and ui."""

import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from widtune import api
from widtune.cli.output import (
    JsonOption,
    WorkspaceOption,
    ZonesOption,
    announce,
    listed,
    print_accuracy,
    print_next,
    print_table,
    printable,
    show,
)
from widtune.environment import require_full
from widtune.reports.text import duration, percent, settings_line, with_interval


def prepare(
    source: Annotated[
        Path, Argument(help="A known data set's folder, a folder with one subfolder a writer, or a CSV manifest.")
    ],
    name: Annotated[str | None, Option(help="Default: the data set's, folder's or manifest's name.")] = None,
    layout: Annotated[
        str | None, Option(help="iam, firemaker, icdar17, cvl, jeita, casia, folders or manifest. Default: detected.")
    ] = None,
    crop_forms: Annotated[
        bool, Option(help="Cut IAM forms to their handwriting. Without that, the name box gives the writer away.")
    ] = True,
    find: Annotated[bool, Option(help="Keep only the handwriting of each page, upright.")] = True,
    zones: ZonesOption = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Turn scans into a data set of TFRecords."""

    def describe(result: dict[str, Any]) -> None:
        state = "up to date" if result["unchanged"] else "prepared"
        pages = ", ".join(f"{count} {split}" for split, count in result["pages"].items())
        print(f"{result['name']} is {state}: {result['writers']} writers; pages: {pages}.")
        print(f"Look at {result['contact_sheet']}")
        own = result["name"] in ("iam", "firemaker", "icdar17")
        print_next(
            workspace,
            ["search", f"{result['name']}_patches"] if own else ["search", "general", "--data", result["name"]],
        )

    show(
        api.prepare(
            source, name=name, layout=layout, crop_forms=crop_forms, find=find, zones=listed(zones), workspace=workspace
        ),
        as_json,
        describe,
    )


def search(
    space: Annotated[str, Argument(help="demo, general, iam_patches, another shipped space, or a YAML file.")],
    data: Annotated[
        list[str] | None, Option(metavar="SOURCE|NAME", help="In place of the space's data. Repeat it to join sets.")
    ] = None,
    name: Annotated[str | None, Option(metavar="MODEL", help="The name to register the winner under.")] = None,
    trials: Annotated[int | None, Option(min=1, help="How many configs to try.")] = None,
    minutes: Annotated[
        float | None, Option(help="Stop training after this long, and finish the best model so far.")
    ] = None,
    seed: Annotated[int, Option(min=0)] = 0,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Fix a setting, or search a [list] of values.")
    ] = None,
    start_from: Annotated[
        str | None,
        Option("--from", metavar="MODEL", help="Start from its config, with its enrolled and forgotten writers."),
    ] = None,
    address: Annotated[str | None, Option(help="Join the Ray cluster at HOST:PORT, or auto.")] = None,
    storage: Annotated[
        str | None, Option(metavar="URI", help="A shared folder or s3://BUCKET/PREFIX, for data and checkpoints.")
    ] = None,
    cpus: Annotated[float | None, Option(help="CPUs a trial. Default: worked out from the machines.")] = None,
    gpus: Annotated[
        float | None, Option(help="GPUs a trial, or a fraction of one. Default: what a trial is measured to need.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with the unfinished search.")] = False,
    restart: Annotated[bool, Option("--restart", help="Discard the unfinished search.")] = False,
    share_handwriting: Annotated[
        bool, Option("--share-handwriting", help="Let a remote MLflow server have pictures of the errors.")
    ] = False,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train and compare models, and register the best."""
    if malformed := next((setting for setting in settings or [] if "=" not in setting), None):
        raise BadParameter(f"it takes KEY=VALUE; got {malformed!r}.", param_hint="--set")
    require_full("search")
    from widtune.search.space import parse_yaml

    def describe(result: dict[str, Any]) -> None:
        if "table" in result:
            _print_grid(result["table"])
            print_next(workspace, ["ui"])
            return
        model, validation = result["model"], result["validation"]
        print(
            f"Registered {model}/{result['version']}, "
            f"the best of {result['trials']} trials in {duration(result['seconds'])}."
        )
        if (base := result["base"]) and base["won"]:
            print("No trial beat base beyond noise, so this is base with your collection enrolled.")
        else:
            print(f"Best config:     {settings_line(result['searched']) or 'as given'}")
        sheet = (
            ""
            if not validation["same_sheet"]["queries"]
            else ", partly same-sheet"
            if validation["other_sheet"]["queries"]
            else ", same-sheet"
        )
        print(f"Validation:      {with_interval(validation)}{sheet}")
        untrained = result["validation_untrained_top1"]
        print(
            f"  net alone:     {percent(validation['net_top1'])}"
            + f"; untrained {percent(untrained)}" * (untrained is not None)
        )
        print(f"  base:          {with_interval(base)}")
        print_accuracy(result)
        _print_effects(result)
        if result["caveat"]:
            print(result["caveat"])
        print_next(
            workspace, ["promote", model], ["identify", result.get("samples", "IMAGE"), "--model", model], ["ui"]
        )

    result = api.search(
        space,
        data=data or (),
        name=name,
        trials=trials,
        minutes=minutes,
        seed=seed,
        settings={
            key.strip(): parse_yaml(value) for key, _, value in (setting.partition("=") for setting in settings or [])
        },
        start_from=start_from,
        address=address,
        storage=storage,
        cpus=cpus,
        gpus=gpus,
        resume=resume,
        restart=restart,
        share_handwriting=share_handwriting,
        workspace=workspace,
    )
    show(result, as_json, describe)


def _print_effects(search: dict[str, Any]) -> None:
    if search["effects"]:
        if search.get("base_top1") is not None:
            print(f"\nOn the same queries, base scores {percent(search['base_top1'])}.")
        print(f"\nWhat mattered to {search['model']}'s validation top-1, {search['effects_measured']}:")
    for effect in search["effects"].values():
        print(f"  {printable(effect['sentence'])}")


def _print_grid(table: list[dict[str, Any]]) -> None:
    print_table(
        ("Settings", "Test top-1", "Deviation", "Top-10", "Published top-1", "Notes"),
        (
            (
                settings_line(row["settings"]),
                with_interval(row),
                *(percent(row.get(name)) for name in ("deviation", "top10", "published_top1")),
                row["note"] or "",
            )
            for row in table
        ),
    )


def runs(
    model: Annotated[str | None, Argument(help="Default: every model.")] = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the trials of the latest search, the best first."""

    def describe(rows: list[dict[str, Any]]) -> None:
        if not rows:
            print("No searches yet. Try: widtune search demo")
            return
        print_table(
            ("Model", "Trial", "Outcome", "Validation top-1", "Net alone", "CPU a page", "Time", "Settings"),
            (
                (
                    row["model"],
                    row["trial"] if row["trial"] >= 0 else "base",
                    "winner" if row["winner"] else row["outcome"],
                    row["reason"]
                    or (
                        f"{percent(row['top1'])} ({' to '.join(map(percent, row['interval']))}, n={row['queries']})"
                        if row["queries"]
                        else None
                    ),
                    percent(row["net_top1"]),
                    row["cpu_a_page"] and f"{1000 * row['cpu_a_page']:.0f} ms",
                    duration(row["seconds"] or 0),
                    settings_line(row["settings"]),
                )
                for row in rows
            ),
        )
        for row in rows:
            _print_effects(row)

    show(api.runs(model, workspace=workspace), as_json, describe)


def ui(
    port: Annotated[int, Option(min=1, max=65535)] = 5000,
    browser: Annotated[bool, Option(help="Open the page in a browser.")] = True,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Open the MLflow UI on the runs."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print('To keep the columns of scores after a reload, press "Override saved view" once.', file=sys.stderr)
    with suppress(KeyboardInterrupt):
        api.ui(port=port, browser=browser, on_ready=announce(as_json, "MLflow is at"), workspace=workspace)


COMMANDS = (prepare, search, runs, ui)
