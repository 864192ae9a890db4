"""widtune beside RootSIFT + VLAD, on the same files in the same run."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from statistics import fmean

import numpy as np
from measuring import Rows, arabic_rows, read_manifest, trained, widtune, write_manifest

SEEDS = range(int(os.environ.get("SEEDS", "3")))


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
    method = _iam_baseline(data)
    print(
        f"To production: {seconds:.1f} s; baseline {method.fit_seconds:.0f} s; ratio {method.fit_seconds / seconds:.1f}"
    )

    queries = read_manifest(manifest, "test")[::3]
    images, baseline_cpu = [row["image"] for row in queries], method.score(queries)[2]
    api.identify(images[0], workspace=workspace)
    start = time.process_time()
    api.identify(images, workspace=workspace, progress=False)
    cpu = (time.process_time() - start) / len(images)
    print(f"CPU a page: {cpu:.3f} s; baseline {baseline_cpu:.3f} s; ratio {baseline_cpu / cpu:.1f}")


def _scores(workspace: Path, name: str, queries: list[Path]) -> list[dict]:
    """The identification figures of `evaluate`, without the time that its pairs take."""
    from widtune.api.evaluating import labelled_pages
    from widtune.api.session import opened
    from widtune.evaluation.protocols import ask, closed_set, net_alone

    with opened(workspace) as session:
        model = session.load(session.registry.resolve(name))
        outcomes = [
            ask(model, labelled_pages(session, model, source).queries, as_strangers=False) for source in queries
        ]
    return [{"test": closed_set(asked), "test_net_alone": net_alone(model, asked)} for asked in outcomes]


def _report(name: str, results: list[dict], baseline: tuple[int, int, float]) -> None:
    count = results[0]["test"]["queries"]
    errors = [round(count * (1 - result["test"]["top1"])) for result in results]
    print(f"{name}, {count} queries: errors {errors}, top-1 {1 - fmean(errors) / count:.1%}", end="")
    print(f", net alone {fmean(result['test_net_alone']['top1'] for result in results):.1%}")
    print(f"  intervals {[[round(100 * end, 1) for end in result['test']['interval']] for result in results]}")
    for part in ("other_sheet", "same_sheet"):
        if queries := results[0]["test"][part]["queries"]:
            print(f"  {part}, {queries} queries: {fmean(result['test'][part]['top1'] for result in results):.1%}")
    print(f"  baseline: {baseline[0]} errors ({1 - baseline[0] / count:.1%}), {baseline[1]} with ridge", end="")
    print(f"; ours are {fmean(errors) / baseline[0]:.2f} of the first", flush=True)


def accuracy(data: Path, folder: Path) -> None:
    """The winning config, trained once a seed on iam287's training pages."""
    pages, short = data / "iam287" / "pages.csv", data / "iam287" / "short.csv"
    models = [trained(folder / "iam287", f"seed{seed}", pages, seed) for seed in SEEDS]
    results = [_scores(folder / "iam287", model, [pages, short]) for model in models]
    for place, manifest in enumerate((pages, short)):
        baseline = _iam_baseline(data).score(read_manifest(manifest, "test"))
        _report(manifest.stem, [result[place] for result in results], baseline)


def arabic(data: Path, folder: Path) -> None:
    rows = arabic_rows(data)
    manifest = write_manifest(folder / "arabic.csv", rows)
    models = [trained(folder / "arabic", f"seed{seed}", manifest, seed) for seed in SEEDS]
    results = [_scores(folder / "arabic", model, [manifest])[0] for model in models]
    _report("Arabic", results, Baseline(rows[::2]).score(rows[1::2]))
