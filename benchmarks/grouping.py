"""`cluster`: its adjusted Rand index beside the baseline's, and its cost on many pages."""

import resource
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import scipy
from galleries import base, folder_rows
from joblib import cpu_count
from measuring import Rows, read_manifest, widtune
from sklearn.metrics import adjusted_rand_score

from widtune.data_prep.layouts import list_samples


def _boxes(data: Path) -> dict[str, Rows]:
    return {
        "iam": [{"image": str(form.path), "writer": form.writer} for form in list_samples(data / "iam")],
        "arabic": folder_rows(data / "arabic"),
        "medieval": folder_rows(data / "open" / "medieval"),
        "wills": read_manifest(data / "open" / "wills.csv"),
    }


def groups(data: Path, folder: Path) -> None:
    """With no layouts. A page that is in no group, or is refused, counts as a group of one."""
    for name, rows in _boxes(data).items():
        (box := folder / f"box-{name}").mkdir(exist_ok=True)
        files = [str(shutil.copy(row["image"], box / f"{n}{Path(row['image']).suffix}")) for n, row in enumerate(rows)]
        runs = [widtune(folder / "groups", "cluster", box, allowed=1) for _ in range(2)]
        found = {page["image"]: page.get("group") for page in runs[0].result}
        index = adjusted_rand_score([row["writer"] for row in rows], [str(found[file] or file) for file in files])
        print(
            f"{name}, {len(rows)} pages: {index:.3f}, in {runs[0].seconds:.0f} s; again in {runs[1].seconds:.1f} s",
            flush=True,
        )


def rival_groups(data: Path, _: Path) -> None:
    """Average linkage, at whichever threshold is best."""
    import baseline

    for name, rows in _boxes(data).items():
        with ThreadPoolExecutor(cpu_count()) as cores:
            pages = list(cores.map(baseline.root_sift, [Path(row["image"]) for row in rows]))
        centres, writers = baseline.fit_codebook(pages), [row["writer"] for row in rows]
        tree = scipy.cluster.hierarchy.linkage([baseline.vlad(page, centres) for page in pages], "average", "cosine")
        print(
            f"{name}: {max(adjusted_rand_score(writers, cut) for cut in scipy.cluster.hierarchy.cut_tree(tree).T):.3f}",
            flush=True,
        )


def many_pages(_: Path, __: Path) -> None:
    """20,000 made-up embeddings of 5,000 hands. It shows costs, and no accuracy. Run it by itself."""
    from widtune.recognition.clustering import groups_of
    from widtune.recognition.gallery import Entry, Gallery

    rng, length = np.random.default_rng(0), base().parts()[0].length
    codes = rng.integers(-40, 41, (5000, length), np.int8).repeat(4, axis=0) + rng.integers(
        -35, 36, (20_000, length), np.int8
    )
    quality = np.tile(np.float32([200, 20, 0.55, 0.1]), (len(codes), 1))
    gallery = Gallery([Entry("", "", "", "", "enrolled")] * len(codes), codes, quality, (codes.copy(), quality))
    start, count = time.perf_counter(), len(list(groups_of(gallery, base().calibrator)))
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{count} groups in {time.perf_counter() - start:.0f} s and {gigabytes:.2f} GB")
