"""The commands and programs in the README and docs/, in the order that a reader meets them, at a tiny size.

They include every shipped space.
"""

import re
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import typer
from PIL import Image
from support import ROOT
from typer.testing import CliRunner

from widtune import api
from widtune.api import searching
from widtune.api.session import Session
from widtune.cli import app
from widtune.config import Config
from widtune.data_prep.synthetic import render_page, write_collection, write_iam_forms
from widtune.search.space import Space, find_space, load_space, parse_yaml, shipped_spaces

OWN_SCANS = [
    "README.md",
    "your-own-scans",
    "search-spaces",
    "mlflow-and-promotion",
    "using-a-model",
    "python-api",
    "clusters",
]
PUBLIC_SETS = ["public-data-sets", "papers"]
ELSEWHERE = re.compile(r"widtune (ui|serve|search demo)|--address")
"""Other tests run these, as processes. Here they are only parsed."""


def text_of(page):
    return (ROOT / (page if page.endswith(".md") else f"docs/{page}.md")).read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", text_of(page), re.DOTALL)


def commands(page):
    lines = (
        line.removeprefix("uv run ") for block in blocks(page, "sh") for line in block.replace("\\\n", "").splitlines()
    )
    return [shlex.join(shlex.split(line, comments=True)) for line in lines if line.startswith("widtune ")]


@pytest.fixture
def reader(tmp_path, monkeypatch, without_ray):
    """Runs a page's commands in a folder of its own, with every search cut down to a few steps."""
    monkeypatch.chdir(tmp_path)
    search, done = searching.search, set()

    def small(space, **options):
        plan = load_space(find_space(space))
        tiny = {"batch_size": 4, "trials": 1, "descriptor": [{}]}
        if plan.grid:
            tiny = {
                "cells": plan.cells[-1:],
                "batch_size": 2,
                "accumulate": 1,
                "epochs": 1,
                "reshuffles": 1,
                "repeats": 2,
                "weights": None,
                "scale": 0.1,
            }
            tiny |= {name: dimension.values[-1] for name, dimension in plan.search.items()}
            tiny |= {
                "patch_size": 16,
                "patch_count": 2,
                "seeds": plan.seeds[:1],
                "sweep": plan.sweep and {"query_patches": [1, 2]},
            }
        options |= {"trials": None, "minutes": None if plan.grid else 0.001, "progress": False}
        result = search(space, **options | {"settings": {**(options.get("settings") or {}), **tiny}})
        assert all(row["top1"] is not None for row in result.get("table", []))
        return result

    monkeypatch.setattr(searching, "search", small)

    def follow(page):
        for line in commands(page):
            arguments = shlex.split(line)[1:]
            if ELSEWHERE.search(line):
                typer.main.get_command(app).commands[arguments[0]].make_context(arguments[0], arguments[1:])
            elif line not in done:
                result = CliRunner().invoke(app, arguments)
                assert result.exit_code == 0, (line, result.exception, result.output)
                done.update([line] if arguments[0] == "search" else [])
        for program in blocks(page, "python"):
            with monkeypatch.context() as patch:
                if "mlflow" in program:
                    patch.setenv("MLFLOW_TRACKING_URI", Session(None).tracker.uri)
                    patch.setattr("sys.path", sys.path[:])
                exec(program, {})

    return follow


def test_the_pages_on_ones_own_scans(reader, page):
    write_collection(Path("letters"), writers=5, pages=3, lines=3)
    write_collection(Path("suspects"), writers=3, pages=1)
    page(1, name="page.png"), page(40, name="other.png"), page(2, name="unsorted/a.png")
    shutil.copytree(ROOT / "examples", "examples")
    for name in OWN_SCANS:
        reader(name)
    assert {row["model"] for row in api.models()} == {"box", "letters", "wider", "own_extractor", "mine"}
    assert Path("report.html").exists()
    shutil.rmtree("examples")
    assert api.identify("page.png", model="own_extractor/1")[0]["candidates"]


def test_the_pages_on_public_sets_and_the_papers(reader):
    write_iam_forms(Path("PATH_TO_IAM"), writers=3, forms=2)
    for writer in range(3):
        for number in range(1, 6):
            save(
                render_page(writer, number, lines=2, width=500),
                f"PATH_TO_ICDAR17/{writer + 1}-IMG_MAX_{writer}{number}.png",
            )
            character = render_page(writer, number, lines=1, width=300)[20:84, 40:104]
            save(character, f"PATH_TO_JEITA/images/{writer}_{number:04}.png")
        for number, folder in ((1, "p1-copy-normal"), (4, "p4-self-natural")):
            sheet = np.pad(
                render_page(writer, number + 10, lines=3, width=600), ((800, 2400), (200, 1680)), constant_values=255
            )
            save(sheet, f"PATH_TO_FIREMAKER/300dpi/{folder}/{writer + 100}0{number}.tif")
    for name in PUBLIC_SETS:
        reader(name)
    assert {row["model"] for row in api.runs()} == set(shipped_spaces()) - {"demo", "general", "base_recipe"}
    assert {row["model"] for row in api.models()} == {"iam_patches", "firemaker_patches", "icdar17_patches"}
    assert len(list(Session(None).workspace.artifacts.rglob("table.json"))) == 8


def save(pixels, name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(name)


def test_every_setting_is_documented_and_the_examples_are_valid():
    text = text_of("search-spaces")
    assert [name for name in (*Config.model_fields, *Space.model_fields) if f"| `{name}` |" not in text] == []
    example, descriptor = (Space.parse(parse_yaml(block)) for block in blocks("search-spaces", "yaml"))
    assert example.trials == 12
    assert descriptor.config({}).blocks == Config(weights=None).blocks
    covered = {*OWN_SCANS, *PUBLIC_SETS}
    assert [
        path.stem for path in (ROOT / "docs").glob("*.md") if path.stem not in covered and commands(path.stem)
    ] == []
