"""A CSV file with the columns image and writer, and optionally split, document, page, region and character."""

import csv
import io
from pathlib import Path

from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.images import SUFFIXES
from widtune.data_prep.names import label, spelled_on_disk
from widtune.data_prep.records import SPLITS
from widtune.data_prep.samples import Layout, Sample
from widtune.data_prep.zones import parse_polygon

_COLUMNS = ("image", "writer", "split", "document", "page", "region", "character", "other_page")


def _matches(source: Path, files: list[Path]) -> bool:
    if source.is_file():
        return source.suffix.lower() not in SUFFIXES | {".gnt"}
    # A folder of writers may hold a CSV of results, which must not be taken for its labels.
    subfolders = {file.relative_to(source).parts[0] for file in files if file.parent != source}
    return (source / "manifest.csv").is_file() or (len(subfolders) < 2 and any(source.glob("*.csv")))


def _samples(source: Path, files: list[Path]) -> list[Sample]:
    path, samples = source if source.is_file() else _manifest_in(source), []
    for line, row in read_table(path):
        try:
            samples.append(_sample(path.parent, row))
        except WidtuneError as error:
            raise WidtuneError(f"{path}, line {line}: {error}.") from error
    return samples


def read_table(path: Path) -> list[tuple[int, dict[str, str]]]:
    """Each row's line, and its cells by their columns' names in lower case."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise WidtuneError(f"{path} is not text in the UTF-8 encoding. Save the manifest as 'CSV UTF-8'.") from error
    except OSError as error:
        raise WidtuneError(f"{path} cannot be read: {error.strerror}.") from error
    delimiter = max(",;\t", key=text.lstrip().partition("\n")[0].count)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        rows = [(reader.line_num, cells) for row in reader if any(cells := [cell_text(cell) for cell in row])]
    except csv.Error as error:
        raise WidtuneError(f"{path}, line {reader.line_num}: not valid CSV: {error}.") from error
    header = [name.lower() for name in rows[0][1]] if rows else []
    if not {"image", "writer"} <= set(header):
        raise WidtuneError(
            f"{path}: the first row must be a header with the columns image and writer; "
            f"got {delimiter.join(header)[:80]!r}. Remove any title above the header."
        )
    if repeated := [name for name in _COLUMNS if header.count(name) > 1]:
        raise WidtuneError(f"{path}: the header has the column {repeated[0]} twice.")
    if line := next((line for line, cells in rows if any(cells[len(header) :])), None):
        raise WidtuneError(
            f"{path}, line {line}: more cells than the header has. Quote any cell that holds {delimiter!r}."
        )
    return [(line, dict.fromkeys(header, "") | dict(zip(header, cells, strict=False))) for line, cells in rows[1:]]


def _manifest_in(folder: Path) -> Path:
    found = sorted(folder.glob("manifest.csv")) or sorted(folder.glob("*.csv"))
    if len(found) != 1:
        raise WidtuneError(f"{folder} holds {len(found)} CSV files. Give the path of the manifest itself.")
    return found[0]


def cell_text(cell: str) -> str:
    """A cell without the apostrophe that keeps a spreadsheet from taking it for a formula."""
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and cell.lstrip("'").startswith(tuple("=+-@")) else cell


def _sample(folder: Path, row: dict[str, str]) -> Sample:
    labels = {name: label(row.get(name, "")) for name in _COLUMNS}
    if not labels["image"]:
        raise WidtuneError("the image cell is empty")
    split = next((name for name in SPLITS if name == labels["split"].lower()), None)
    if labels["split"] and split is None:
        raise WidtuneError(f"split must be {', '.join(SPLITS)} or blank; got {labels['split']!r}")
    page = labels["page"].removesuffix(".0")
    if page and not (page.isdecimal() and int(page) > 0):
        raise WidtuneError(f"page must be a whole number from 1, or blank; got {labels['page']!r}")
    try:
        if labels["region"]:
            parse_polygon(labels["region"])
    except ValueError as error:
        raise WidtuneError(
            f"region must be corners as x y x y ..., two of a box or all of a polygon; got {labels['region'][:80]!r}"
        ) from error
    return Sample(
        spelled_on_disk(folder / row["image"].replace("\\", "/")),
        labels["writer"] or None,
        split,
        document=labels["document"] or None,
        page=int(page) if page else None,
        region=labels["region"] or None,
        character=labels["character"] or None,
        same_sheet=labels["other_page"].lower() in ("0", "false", "no"),
    )


LAYOUT = Layout("manifest", _matches, _samples)
