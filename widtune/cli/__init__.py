"""The command line: thin commands over `widtune.api`."""

import atexit
import gc
import io
import sys

import typer

from widtune.cli import finding, managing, using
from widtune.data_prep.errors import WidtuneError

app = typer.Typer(
    help="Tell who wrote a piece of handwriting. To see it work, run: widtune search demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (*finding.COMMANDS, *managing.COMMANDS, *using.COMMANDS):
    app.command()(command)


def main() -> None:
    # Importing Keras and MLflow makes a million objects that live to the end. Collecting among them, on the way
    # and again at exit, would take a third of a short command's time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = [argument for argument in sys.argv[1:] if argument != "--debug"]
    # Every command takes --workspace, and it may also stand before the command's name.
    if arguments and arguments[0].partition("=")[0] == "--workspace":
        length = 1 if "=" in arguments[0] else 2
        arguments = [*arguments[length:], *arguments[:length]]
    try:
        app(arguments, prog_name="widtune")
    except (WidtuneError, OSError) as error:
        if "--debug" in sys.argv:
            raise
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
