"""Running widtune as its users do, with a clock and a memory gauge on it."""

import csv
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from widtune.data_prep.images import pictures

Rows = list[dict[str, str]]


@dataclass(frozen=True)
class Run:
    result: Any
    seconds: float
    gigabytes: float
    """The peak over all its processes together, with shared pages counted once."""
    own_cpu: float
    """The CPU seconds of the command's own process."""
    log: str


def timed(*command: object, memory: bool = False, allowed: int = 0) -> Run:
    """Gauging the `memory` slows a command of many processes. An exit code up to `allowed` is no failure."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        start, peak, cpu, look = time.perf_counter(), 0, 0.0, 0.0
        process = psutil.Popen(list(map(str, command)), stdout=output, stderr=errors)
        while process.poll() is None:
            if time.perf_counter() > look:
                with suppress(psutil.Error):
                    cpu = sum(process.cpu_times()[:2])
                    gauged = [process, *process.children(True)] if memory else []
                    peak = max(peak, sum(one.memory_full_info().pss for one in gauged))
                look = time.perf_counter() + 2
            with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                process.wait(0.02)
        seconds = time.perf_counter() - start
        output.seek(0), errors.seek(0)
        log = errors.read().decode()
        if not 0 <= process.returncode <= allowed:
            raise SystemExit(f"{command} failed: {log[-2000:]}")
        return Run(json.load(output) if "--json" in command else None, seconds, peak / 2**30, cpu, log)


def widtune(workspace: Path, *arguments: object, memory: bool = False, allowed: int = 0) -> Run:
    return timed(
        sys.executable, "-m", "widtune", *arguments, "--workspace", workspace, "--json", memory=memory, allowed=allowed
    )


def settings(**values: object) -> list[str]:
    return [part for name, value in values.items() for part in ("--set", f"{name}={json.dumps(value)}")]


def read_manifest(path: Path, split: str | None = None) -> Rows:
    with path.open(newline="") as file:
        rows = [{**row, "image": str(path.parent / row["image"])} for row in csv.DictReader(file)]
    return [row for row in rows if split in (None, row["split"])]


def write_manifest(path: Path, rows: Iterable[dict[str, str]]) -> Path:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, ["image", "writer", "split", "other_page"])
        writer.writeheader()
        writer.writerows(rows)
    return path


def grey_of(row: dict[str, str]) -> np.ndarray:
    return next(pictures(Path(row["image"]))).grey


def arabic_rows(data: Path) -> Rows:
    return [
        {"image": str(writer / image), "writer": writer.name, "split": split}
        for writer in sorted((data / "arabic").iterdir())
        for image, split in (("1.png", "train"), ("2.png", "test"))
    ]
