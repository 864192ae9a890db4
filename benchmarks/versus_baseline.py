"""widtune beside RootSIFT + VLAD, on the same files in the same run."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
from measuring import Rows, arabic_rows, read_manifest, widtune, write_manifest

EVERY = 5


class Baseline:
    def __init__(self, train: Rows) -> None:
        import baseline
        import cv2

        cv2.setNumThreads(1)  # A page a core is faster than OpenCV's own threads.
        self.method, self.writers = baseline, np.array([row["writer"] for row in train])
        start = time.perf_counter()
        with ThreadPoolExecutor(os.cpu_count()) as cores:
            pages = list(cores.map(baseline.root_sift, [Path(row["image"]) for row in train]))
        self.centres = baseline.fit_codebook(pages)
        self.gallery = np.stack([baseline.vlad(page, self.centres) for page in pages])
        self.fit_seconds = time.perf_counter() - start

    def score(self, queries: Rows) -> tuple[int, int, float]:
        """The errors by nearest neighbour and by a ridge gallery, and the CPU seconds from file to answer."""
        from threadpoolctl import threadpool_limits

        def describe(row: dict[str, str]) -> np.ndarray:
            return self.method.vlad(self.method.root_sift(Path(row["image"])), self.centres)

        start, truth = time.process_time(), [row["writer"] for row in queries]
        with threadpool_limits(1), ThreadPoolExecutor(os.cpu_count()) as cores:
            vectors = np.stack(list(cores.map(describe, queries)))
            nearest = self.writers[(vectors @ self.gallery.T).argmax(axis=1)]
        seconds = (time.process_time() - start) / len(queries)
        ridge = self.writers[self.method.ridge_scores(self.gallery, vectors).argmax(axis=1)]
        return int((nearest != truth).sum()), int((ridge != truth).sum()), seconds


@cache
def _iam_baseline(data: Path) -> Baseline:
    return Baseline(read_manifest(data / "iam287" / "pages.csv", "train"))


def speed(data: Path, folder: Path) -> None:
    """From the training scans to a model in production, and then the CPU time of a page in a batch."""
    from widtune import api

    manifest, workspace = data / "iam287" / "pages.csv", folder / f"first-{time.time_ns()}"
    seconds = widtune(workspace, "enroll", manifest, "--model", "first", "--from", "base").seconds
    # The baseline's time grows with its pages, so it is timed on some of them.
    train = read_manifest(manifest, "train")
    method = Baseline(some := train[::EVERY])
    theirs = method.fit_seconds * len(train) / len(some)
    print(f"To production: {seconds:.1f} s; baseline {theirs:.0f} s; ratio {theirs / seconds:.1f}")

    queries = read_manifest(manifest, "test")[::EVERY]
    images, baseline_cpu = [row["image"] for row in queries], method.score(queries)[2]
    api.identify(images[0], workspace=workspace)
    start = time.process_time()
    api.identify(images, workspace=workspace, progress=False)
    cpu = (time.process_time() - start) / len(images)
    print(f"CPU a page: {cpu:.3f} s; baseline {baseline_cpu:.3f} s; ratio {baseline_cpu / cpu:.1f}")


def photographs(data: Path, folder: Path) -> None:
    """The CPU time of an archive's photograph, with no layout."""
    from widtune import api

    known, queries = (read_manifest(data / "open" / "wills.csv", split)[:12] for split in ("train", "test"))
    baseline_cpu, workspace = Baseline(known[:2]).score(queries)[2], folder / f"photographs-{time.time_ns()}"
    api.enroll(
        write_manifest(folder / "wills.csv", known),
        model="wills",
        start_from="base",
        zones=["none"],
        workspace=workspace,
    )
    api.identify(known[0]["image"], workspace=workspace)
    start = time.process_time()
    api.identify([row["image"] for row in queries], zones=["none"], workspace=workspace, progress=False)
    cpu = (time.process_time() - start) / len(queries)
    print(f"CPU a photograph: {cpu:.3f} s; baseline {baseline_cpu:.3f} s; ratio {baseline_cpu / cpu:.1f}")


def accuracy(data: Path, _: Path) -> None:
    """The baseline's own errors."""
    rows = arabic_rows(data)
    for name in ("pages", "short"):
        print(name, _iam_baseline(data).score(read_manifest(data / "iam287" / f"{name}.csv", "test"))[:2])
    print("arabic", Baseline(rows[::2]).score(rows[1::2])[:2])
