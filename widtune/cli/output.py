"""The options that commands share, and how results are printed."""

import json
import shlex
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from widtune.reports.text import with_interval

WorkspaceOption = Annotated[
    Path | None,
    typer.Option(
        "--workspace", help="Where state is kept. Default: WIDTUNE_HOME, else your data folder.", show_default=False
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
ModelOption = Annotated[
    str | None,
    typer.Option(
        "--model", metavar="MODEL", help="NAME, NAME/3, NAME@alias, base or a file. Default: the one production model."
    ),
]
ModelArgument = Annotated[str, typer.Argument(metavar="MODEL", help="NAME, NAME/3, NAME@alias, base or a file.")]

ZonesOption = Annotated[
    list[str] | None,
    typer.Option(
        "--zones",
        metavar="TYPES",
        help="Of an ALTO or PAGE layout, as in MainZone,MarginTextZone; or all, none, whole. Default: main text.",
    ),
]

STANDARD = Path("-")
SYNTHETIC = "Synthetic handwriting: this says nothing about accuracy on real hands."


def listed(values: Sequence[str] | None) -> list[str]:
    """An option that may be repeated, or given with commas."""
    return [part.strip() for value in values or () for part in value.split(",") if part.strip()]


def show(result: Any, as_json: bool, describe: Callable[[Any], None], *outputs: Path | None) -> None:
    """Nothing is added to standard output where one of the command's `outputs` has gone there."""
    if STANDARD in outputs:
        return
    if as_json:
        print(json.dumps(result, indent=2))
        return
    describe(result)
    if any(item.get("synthetic") for item in (result if isinstance(result, list) else [result])):
        print(SYNTHETIC)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Cells are plain text, whatever they hold, and are never cut short."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(name, overflow="fold") for name in columns), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text("-" if cell is None else printable(str(cell))) for cell in row))
    Console(width=None if sys.stdout.isatty() else 400).print(table)


def printable(text: str) -> str:
    """File names and writer ids come from outside, and must not steer the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def print_accuracy(result: dict[str, Any]) -> None:
    test = result["test"]
    print(f"Test top-1:      {with_interval(test)}")
    for name, label in (("other_sheet", "other sheet"), ("same_sheet", "same sheet")):
        if test.get(name, {}).get("queries") and test["same_sheet"]["queries"]:
            print(f"  {label + ':':15}{with_interval(test[name])}")
    if result.get("test_net_alone"):
        print(f"  net alone:     {with_interval(result['test_net_alone'])}")


def print_next(workspace: Path | None, *commands: Sequence[Any]) -> None:
    print("\nNext:")
    for command in commands:
        print(
            "  " + shlex.join(["widtune", *map(str, command), *(["--workspace", str(workspace)] if workspace else [])])
        )


def fail_on(problems: Sequence[tuple[Any, str]]) -> None:
    """Name each file that was skipped, and exit with 1 if there were any."""
    for file, cause in problems:
        print(printable(f"{file}: {cause}"), file=sys.stderr)
    if problems:
        print(f"{len(problems)} skipped.", file=sys.stderr)
        raise typer.Exit(1)


def announce(as_json: bool, what: str) -> Callable[[str], None]:
    return lambda url: print(json.dumps({"url": url}) if as_json else f"{what} {url}", flush=True)
