"""JEITA-HP as Nguyen et al. lay it out: `images/<writer>_<character>.png`, with splits in `configs/`."""

import re
from pathlib import Path

from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.records import Split
from widtune.data_prep.samples import Layout, Sample, mostly

_NAME = re.compile(r"(\d+)_(\d+)")
_PREFIXES: dict[str, Split] = {"train": "train", "valid": "validation", "test": "test"}


def _matches(source: Path, files: list[Path]) -> bool:
    return mostly(files, lambda file: file.parent == source / "images" and _NAME.fullmatch(file.stem))


def _samples(source: Path, files: list[Path]) -> list[Sample]:
    names = {file: name for file in files if (name := _NAME.fullmatch(file.stem))}
    keys = {file: (int(name[1]), int(name[2])) for file, name in names.items()}
    # The authors ship lists for several experiments: take the one that names most of the images here.
    experiments = [_read_lists(path) for path in sorted(source.glob("configs/train-files_*.txt"))]
    splits = max(experiments, key=lambda listed: len(listed.keys() & keys.values()), default={})
    return [
        Sample(file, names[file][1], splits.get(key), character=str(key[1]))
        for file, key in keys.items()
        if key in splits or not splits
    ]


def _read_lists(training: Path) -> dict[tuple[int, int], Split]:
    splits: dict[tuple[int, int], Split] = {}
    for prefix, split in _PREFIXES.items():
        path = training.with_name(prefix + training.name.removeprefix("train"))
        try:
            rows = [[int(word) for word in line.split()] for line in path.read_bytes().splitlines()]
        except (OSError, ValueError) as error:
            raise WidtuneError(f"{path} must exist and hold lines of '<writer> <character> ...'.") from error
        splits.update({(row[0], character): split for row in rows for character in row[1:]})
    return splits


LAYOUT = Layout("jeita", _matches, _samples, published=True)
