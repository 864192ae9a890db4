"""Every benchmark, or the ones named: python benchmarks/run.py DATA [PART]...

docs/benchmarks.md says what DATA holds, and what each part measures. Run them on a quiet machine.
"""

import argparse
import tempfile
from pathlib import Path

import commands
import galleries
import grouping
import messy
import papers
import searching
import throughput
import versus_baseline

PARTS = {
    "speed": versus_baseline.speed,
    "sizes": galleries.sizes,
    "sources": galleries.sources,
    "sittings": galleries.sittings,
    "wills": messy.wills,
    "medieval": messy.medieval,
    "turned": messy.turned,
    "hands": messy.two_hands,
    "photographs": versus_baseline.photographs,
    "groups": grouping.groups,
    "rival_groups": grouping.rival_groups,
    "many": grouping.many_pages,
    "search": searching.default,
    "search_arabic": searching.arabic,
    "large": commands.large_gallery,
    "baseline": versus_baseline.accuracy,
    "papers": papers.reduced,
    "throughput": throughput.training,
    "nguyen": throughput.nguyen,
    "feeding": throughput.feeding,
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
