"""The papers' own nets on real handwriting, with the recipes of `reduced/`."""

from pathlib import Path
from zipfile import ZipFile

from measuring import widtune

from widtune.reports.text import settings_line, with_interval


def reduced(data: Path, folder: Path) -> None:
    workspace = folder / "papers"
    with ZipFile(data / "chinese_mnist.zip") as archive:
        archive.extractall(folder / "chinese_mnist")
    widtune(workspace, "prepare", folder / "chinese_mnist" / "manifest.csv", "--name", "chinese_mnist")
    widtune(workspace, "prepare", data / "iam")
    for name in ("table1", "figure7", "tuples", "patches"):
        space = Path(__file__).with_name("reduced") / f"{name}.yaml"
        print(name)
        for row in widtune(workspace, "search", space, "--restart").result["table"]:
            print(f"  {settings_line(row['settings'])}: {with_interval(row)}", flush=True)
