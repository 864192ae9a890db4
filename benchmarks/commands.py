"""How long each command takes, and how time and memory grow with the data."""

import json
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from measuring import read_manifest, settings, timed, widtune
from PIL import Image


def commands(data: Path, folder: Path) -> None:
    manifest, workspace, model = data / "iam287" / "pages.csv", folder / f"commands-{time.time_ns()}", "iam"
    widtune(workspace, "enroll", manifest, "--model", model, "--from", "base")
    file = widtune(workspace, "export", model, "--out", folder / "iam.widtune").result["path"]
    print(f"--help: {min(timed(sys.executable, '-m', 'widtune', '--help').seconds for _ in range(3)):.2f} s")
    few, many, photos = folder / "few", folder / "many", _photos(data, folder / "photos")
    for writer in sorted((data / "csafe").iterdir())[:3]:
        shutil.copytree(writer, few / writer.name, dirs_exist_ok=True)
    for row in read_manifest(manifest, "train")[:100]:
        (many / row["writer"]).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(row["image"], many / row["writer"] / "page.png")
    pages = [Path(row["image"]) for row in read_manifest(manifest, "test")[:2]]
    for name, arguments, keywords in (("runs", [], {}), ("models", [], {}), ("identify", pages[:1], {"model": model})):
        _time(workspace, name, arguments, keywords)
    for size, (first, second), among in (("small", pages, few), ("large", photos[:2], many)):
        print(size)
        for name, arguments, keywords in (
            ("identify", [first], {}),
            ("identify", [first], {"known": among}),
            ("verify", [first, second], {}),
            ("verify", [first], {"known": among}),
            ("retrieve", [first], {"among": among}),
            ("cluster", [among], {}),
            ("explain", [first], {"out": folder / "report.html"}),
            ("embed", [first], {"out": folder / "embeddings.npz"}),
        ):
            _time(workspace, name, arguments, {**keywords, "model": file})
        _server(file, workspace, first, second)

    # These change the model, so each runs once, and the writer who is added is forgotten again.
    for arguments in (
        ["enroll", min(few.rglob("*.png")), "--writer", "new", "--model", model],
        ["rollback", model],
        ["promote", model],
        ["forget", "new", "--model", model],
    ):
        print(f"{arguments[0]}: {widtune(workspace, *arguments).seconds:.1f} s", flush=True)

    run = widtune(workspace, "identify", *photos, "--model", model, memory=True)
    print(f"identify, 8 photos of 12 megapixels: {run.seconds:.0f} s, {run.gigabytes:.1f} GB")


def _photos(data: Path, folder: Path) -> list[Path]:
    folder.mkdir(exist_ok=True)
    shade = np.linspace(0.95, 0.6, 3000)[:, None] * (1, 0.96, 0.85)
    for number, scan in enumerate(sorted((data / "csafe").rglob("*.png"))[:8]):
        grey = np.asarray(Image.open(scan).convert("L").resize((3000, 4000)))
        Image.fromarray((grey[..., None] * shade).astype(np.uint8)).save(folder / f"{number}.jpg", quality=90)
    return sorted(folder.iterdir())


def _time(workspace: Path, name: str, arguments: list[Path], keywords: dict[str, object]) -> None:
    from widtune import api

    options = [part for option, value in keywords.items() for part in (f"--{option}", value)]
    line = min(widtune(workspace, name, *arguments, *options).seconds for _ in range(2))
    for _ in range(2):
        start = time.perf_counter()
        getattr(api, name)(*arguments, **keywords, workspace=workspace)
    call, given = time.perf_counter() - start, " ".join(Path(option).name for option in options)
    print(f"{name} {given}: {line:.2f} s as a command, {call:.2f} s as a second Python call", flush=True)


def _server(file: str, workspace: Path, *images: Path) -> None:
    import httpx
    import psutil

    first, second = (image.read_bytes() for image in images)
    command = [
        sys.executable,
        "-m",
        "widtune",
        "serve",
        "--model",
        file,
        "--port",
        "0",
        "--json",
        "--workspace",
        workspace,
    ]
    with psutil.Popen(command, stdout=subprocess.PIPE) as server, httpx.Client(timeout=60) as client:
        try:
            url = json.loads(server.stdout.readline())["url"]
            for path, body in (
                ("identify", {"content": first}),
                ("embed", {"content": first}),
                ("verify", {"files": {"first": first, "second": second}}),
            ):
                seconds = min(
                    client.post(f"{url}/{path}", **body).raise_for_status().elapsed.total_seconds() for _ in range(10)
                )
                print(f"POST /{path}: {seconds:.2f} s; the server then holds {server.memory_info().rss / 1e6:.0f} MB")
        finally:
            server.terminate()


def large_gallery(data: Path, folder: Path) -> None:
    """One real writer among generated ones, whose embeddings are random. It shows costs, and no accuracy."""
    from dataclasses import replace

    from widtune import api
    from widtune.api.session import opened
    from widtune.recognition.gallery import Entry, Gallery
    from widtune.recognition.storage import export_identifier

    rows, rng = read_manifest(data / "iam287" / "pages.csv", "train"), np.random.default_rng(0)
    with opened(folder / "large") as session:
        base = session.model("base", needs_writers=False).identifier
    for count in (1000, 100_000):
        entries = [Entry(f"w{n}", f"{n:032}", f"{n:032}", f"{n}.png", "enrolled") for n in range(count)]
        codes = rng.integers(-40, 41, (count, base.parts()[0].length), np.int8)
        quality = np.float32([200, 20, 0.6, 0.1]) * rng.uniform(0.6, 1.6, (count, 4)).astype(np.float32)
        normal = np.where(np.arange(4) == 1, np.float32(20), quality)
        export_identifier(
            replace(base, gallery=Gallery(entries, codes, quality, (codes, normal))), file := folder / "large.widtune"
        )
        workspace, images = folder / f"large-{time.time_ns()}", [row["image"] for row in rows[2:42]]
        api.enroll(rows[0]["image"], writer="first", model="large", start_from=file, workspace=workspace)
        one, many = (widtune(workspace, "identify", *some, memory=True) for some in (images[:1], images))
        enrolment = widtune(workspace, "enroll", rows[1]["image"], "--writer", "second")
        print(
            f"{count} writers: a first page {one.seconds:.1f} s; each further stranger's "
            f"{(many.seconds - one.seconds) / (len(images) - 1):.2f} s; {many.gigabytes:.2f} GB; "
            f"enrolling a page {enrolment.seconds:.1f} s, for a file of {file.stat().st_size / 1e6:.0f} MB",
            flush=True,
        )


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
            "search": run("search", "general", "--data", name, "--trials", 1, *settings(refit="codebook")),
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
