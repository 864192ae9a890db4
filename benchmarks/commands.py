"""How long each command takes, and how time and memory grow with the data."""

import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from measuring import WINNER, read_manifest, settings, timed, trained, widtune
from PIL import Image


def commands(data: Path, folder: Path) -> None:
    from widtune import api

    manifest, workspace = data / "iam287" / "pages.csv", folder / "iam287"
    model = trained(workspace, "seed0", manifest)
    first, second = (row["image"] for row in read_manifest(manifest, "test")[:2])
    for name, command in (("import keras", ["-c", "import keras"]), ("--help", ["-m", "widtune", "--help"])):
        print(f"{name}: {min(timed(sys.executable, *command).seconds for _ in range(3)):.2f} s")
    chosen, among, report = {"model": model}, data / "csafe", folder / "report.html"
    for name, arguments, keywords in (
        ("runs", [], {}),
        ("models", [], {}),
        ("identify", [first], chosen),
        ("verify", [first, second], chosen),
        ("retrieve", [first], {"among": among, **chosen}),
        ("explain", [first], {"out": report, **chosen}),
    ):
        options = [part for option, value in keywords.items() for part in (f"--{option}", value)]
        line = min(widtune(workspace, name, *arguments, *options).seconds for _ in range(3))
        for _ in range(2):
            start = time.perf_counter()
            getattr(api, name)(*arguments, **keywords, workspace=workspace)
        print(
            f"{name}: {line:.2f} s as a command, {time.perf_counter() - start:.2f} s as a second Python call",
            flush=True,
        )

    # These change the model, so each runs once, and the writer who is added is forgotten again.
    stranger = sorted(among.rglob("*.png"))[0]
    for arguments in (
        ["promote", model],
        ["enroll", stranger, "--writer", "new", "--model", "seed0"],
        ["rollback", "seed0"],
        ["promote", "seed0"],
        ["forget", "new", "--model", "seed0"],
        ["evaluate", model],
    ):
        print(f"{arguments[0]}: {widtune(workspace, *arguments).seconds:.1f} s", flush=True)

    (photos := folder / "photos").mkdir(exist_ok=True)
    shade = np.linspace(0.95, 0.6, 3000)[:, None] * (1, 0.96, 0.85)
    for number, scan in enumerate(sorted((data / "csafe").rglob("*.png"))[:24]):
        grey = np.asarray(Image.open(scan).convert("L").resize((3000, 4000)))
        Image.fromarray((grey[..., None] * shade).astype(np.uint8)).save(photos / f"{number}.jpg", quality=90)
    run = widtune(workspace, "identify", photos, "--model", model, memory=True)
    print(f"identify, 24 photos of 12 megapixels: {run.seconds:.0f} s, {run.gigabytes:.1f} GB")


def scale(_: Path, folder: Path) -> None:
    """Generated writers, with a training and a test page each of about as much writing as iam287's."""
    from concurrent.futures import ProcessPoolExecutor

    from measuring import write_manifest

    (folder / "generated").mkdir(exist_ok=True)
    rows = [
        {"image": str(folder / "generated" / f"{writer}-{page}.png"), "writer": str(writer), "split": split}
        for writer in range(2870)
        for page, split in enumerate(("train", "test"))
    ]
    with ProcessPoolExecutor() as cores:
        list(cores.map(_generate, [Path(row["image"]) for row in rows], chunksize=50))
    for writers in (287, 2870):
        run, name = partial(widtune, folder / f"scale-{time.time_ns()}", memory=True), f"writers{writers}"
        runs = {
            "prepare": run("prepare", write_manifest(folder / f"{name}.csv", rows[: 2 * writers])),
            "search": run("search", "general", "--data", name, "--trials", 1, *settings(**WINNER, megapixels=0)),
            "identify": run("identify", *(row["image"] for row in rows[1 : 2 * writers : 2]), "--model", f"{name}/1"),
        }
        print(
            f"{writers} writers: "
            + "; ".join(f"{task} {one.seconds:.0f} s, {one.gigabytes:.1f} GB" for task, one in runs.items()),
            flush=True,
        )


def _generate(path: Path) -> None:
    from widtune.data_prep.synthetic import render_page

    if not path.exists():
        page = render_page(*map(int, path.stem.split("-")), lines=7, width=1200)
        Image.fromarray(page > 128).save(path)
