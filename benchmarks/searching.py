"""What the default search finds, what it costs beyond its training, and what a second node saves."""

import json
import os
import secrets
import tempfile
import time
from pathlib import Path
from statistics import median

from measuring import arabic_rows, grey_of, read_manifest, settings, widtune, write_manifest

BAD_CONFIG = {"refit": "net", "aggregator": "max", "tuple_size": 8, "patch_size": 32, "base_weight": 0}


def _errors(workspace: Path, model: str, manifest: Path) -> str:
    """Through the path of `identify`, without the time that the pairs of `evaluate` take."""
    from widtune.api.evaluating import labelled_pages
    from widtune.api.session import opened
    from widtune.evaluation.protocols import ask

    with opened(workspace) as session:
        identifier = session.model(model).identifier
        outcomes = ask(identifier, labelled_pages(session, identifier, manifest).queries, as_strangers=False)
    named = [outcome.rank == 1 for outcome in outcomes if outcome.named]
    wrong = sum(outcome.rank != 1 for outcome in outcomes)
    return f"{wrong} errors in {len(outcomes)}; {sum(named)} named rightly, {len(named) - sum(named)} wrongly"


def _search(workspace: Path, source: Path, short: Path, space: Path | str = "general", seed: int = 0) -> None:
    name = widtune(workspace, "prepare", source).result["name"]
    run = widtune(workspace, "search", space, "--data", name, "--restart", "--seed", seed)
    result = run.result
    print(
        f"{result['trials']} trials in {run.seconds:.0f} s. Winner {result['searched']}. Validation "
        f"{result['validation']['top1']:.1%}, base {result['base']['top1']:.1%}; test {result['test']['top1']}.\n"
        f"  Short queries: {_errors(workspace, f'{result["model"]}/{result["version"]}', short)}",
        *(line for line in run.log.splitlines() if "Estimate" in line),
        *(effect["sentence"] for effect in result["effects"].values()),
        sep="\n  ",
        flush=True,
    )


def default(data: Path, folder: Path) -> None:
    """On iam287's training pages, with three seeds: as it is, with its first configs reversed, and after a bad one."""
    from widtune.search.space import find_space, load_space

    source = write_manifest(folder / "iam287.csv", read_manifest(data / "iam287" / "pages.csv", "train"))
    cells = load_space(find_space("general")).cells
    for seed, listed in enumerate((cells, cells[::-1], [BAD_CONFIG, *cells])):
        (space := folder / "listed.yaml").write_text(json.dumps({"extends": "general", "cells": listed}))
        _search(folder / "searches", source, data / "iam287" / "short.csv", space, seed)


def arabic(data: Path, folder: Path) -> None:
    """Against base, on short queries that are cut from each writer's second paragraph."""
    from PIL import Image

    from widtune.data_prep.cleanup import ink_mask, writing_size
    from widtune.evaluation.corpus import short_queries

    rows, strips = arabic_rows(data), []
    size = median(writing_size(ink_mask(grey_of(row))) for row in rows[::2])
    for row in rows[1::2]:
        for number, (strip,) in enumerate(short_queries([grey_of(row)], size, False, 3)):
            Image.fromarray(strip).save(file := folder / f"arabic-{row['writer']}-{number}.png")
            strips.append({**row, "image": str(file)})
    source, short = write_manifest(folder / "arabic.csv", rows[::2]), write_manifest(folder / "strips.csv", strips)
    widtune(workspace := folder / f"arabic-{time.time_ns()}", "enroll", source, "--model", "plain", "--from", "base")
    print(f"base: {_errors(workspace, 'plain', short)}", flush=True)
    _search(workspace, source, short)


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
        refit="net",
        decision="mean",
        query_patches=1,
        megapixels=0.001,
        batch_size=4,
        learning_rate={"low": 1e-4, "high": 1e-2},
    )
    run = widtune(folder / "overhead", "search", "general", "--data", scans, "--trials", 200, "--restart", *tiny)
    print(f"{run.result['trials']} trials in {run.seconds:.0f} s. The driver's CPU: {run.own_cpu / 200:.2f} s a trial")
