"""A folder with one subfolder a writer. Files outside those subfolders are unlabelled."""

from pathlib import Path

from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.names import label
from widtune.data_prep.samples import Layout, Sample


def list_folders(source: Path, files: list[Path]) -> list[Sample]:
    samples = []
    for file in files:
        folders = file.relative_to(source).parts[:-1]
        samples.append(Sample(file, label(folders[0]) or None if folders else None))
    if {"train", "test"} <= {sample.writer.lower() for sample in samples if sample.writer}:
        raise WidtuneError(
            f"{source} has folders named train and test, where one folder a writer was expected. "
            "Give a CSV manifest with the columns image, writer and split."
        )
    return samples


LAYOUT = Layout("folders", lambda source, files: True, list_folders)
