"""What a search costs beyond its training, and what pruning and a second node save."""

import os
import secrets
import tempfile
from pathlib import Path

from measuring import read_manifest, settings, widtune, write_manifest


def pruning(data: Path, folder: Path) -> None:
    """Sixteen trials on 24 writers of iam287, against the same configs run whole in fresh workers."""
    rows = read_manifest(data / "iam287" / "dev.csv")
    writers = sorted({row["writer"] for row in rows if row["split"] == "test"})[:24]
    manifest = write_manifest(folder / "small.csv", (row for row in rows if row["writer"] in writers))
    workspace = folder / "pruning"
    widtune(workspace, "prepare", manifest)
    search = ["search", "general", "--data", "small", "--trials", 16, "--restart", *settings(megapixels=100)]
    pruned = widtune(workspace, *search)
    cells = [row["settings"] for row in sorted(widtune(workspace, "runs").result, key=lambda row: row["trial"])]
    whole = widtune(workspace, *search, *settings(cells=cells, early_stopping=False, reuse_workers=False))
    for name, run in (("Pruned", pruned), ("Whole", whole)):
        scores = {split: run.result[split] for split in ("validation", "test")}
        print(
            f"{name}: {run.seconds:.0f} s; "
            + ", ".join(f"{split} {of['top1']:.1%} of {of['queries']}" for split, of in scores.items())
        )
    print(f"Ratio {whole.seconds / pruned.seconds:.2f}")


def nodes(_: Path, folder: Path) -> None:
    """Four whole trials on one loopback node of one CPU, and on two."""
    from widtune.search.cluster import import_ray

    import_ray(one_machine=True)
    from ray.cluster_utils import Cluster

    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex())
    node = {"num_cpus": 1, "object_store_memory": 2**27}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        os.environ["RAY_TMPDIR"] = scratch
        cluster = Cluster(initialize_head=True, head_node_args={**node, "include_dashboard": False})
        search = [
            "search",
            "demo",
            "--address",
            cluster.address,
            "--restart",
            *settings(early_stopping=False, megapixels=40),
        ]
        try:
            one = widtune(folder / "nodes", *search).result["seconds"]
            cluster.add_node(**node)
            two = widtune(folder / "nodes", *search).result["seconds"]
        finally:
            cluster.shutdown()
            del os.environ["RAY_TMPDIR"]
    print(f"One node {one:.0f} s, two {two:.0f} s; ratio {one / two:.2f}")


def overhead(_: Path, folder: Path) -> None:
    """Two hundred trials of one step each, so that nearly all that the driver does is bookkeeping."""
    from widtune.data_prep.synthetic import write_collection

    scans = write_collection(folder / "few", writers=4, pages=3, lines=2)
    tiny = settings(
        decision="mean", query_patches=1, megapixels=0.001, batch_size=4, learning_rate={"low": 1e-4, "high": 1e-2}
    )
    run = widtune(folder / "overhead", "search", "general", "--data", scans, "--trials", 200, "--restart", *tiny)
    print(f"{run.result['trials']} trials in {run.seconds:.0f} s. The driver's CPU: {run.own_cpu / 200:.2f} s a trial")
