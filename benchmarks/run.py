"""Every benchmark, or the ones named: python benchmarks/run.py DATA [PART]...

docs/benchmarks.md says what DATA holds, and what each part measures. Run them on a quiet machine.
"""

import argparse
import tempfile
from pathlib import Path

import commands
import galleries
import papers
import production
import searching
import throughput
import versus_baseline

PARTS = {
    "speed": versus_baseline.speed,
    "sizes": galleries.sizes,
    "sources": galleries.sources,
    "rescaled": galleries.rescaled,
    "large": commands.large_gallery,
    "accuracy": versus_baseline.accuracy,
    "arabic": versus_baseline.arabic,
    "production": production.open_set,
    "few": production.few_writers,
    "papers": papers.reduced,
    "throughput": throughput.training,
    "nguyen": throughput.nguyen,
    "pruning": searching.pruning,
    "nodes": searching.nodes,
    "overhead": searching.overhead,
    "commands": commands.commands,
    "scale": commands.scale,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    parser.add_argument("--keep", type=Path, help="a folder for the workspaces, so that a later run can reuse them")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no part is named {unknown.pop()}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.keep or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        for part in arguments.parts or PARTS:
            print(f"\n== {part}", flush=True)
            PARTS[part](arguments.data.resolve(), folder)
