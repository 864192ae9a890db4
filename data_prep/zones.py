"""The layout that a user already has: an ALTO or PAGE file beside an image says where its writing is."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.pictures import Polygon

MAIN = frozenset({"mainzone", "main", "maintext", "body", "paragraph", "text", "textregion", ""})
"""What SegmOnto, eScriptorium, Transkribus and OCR-D call the main text. A zone with no type counts as that."""
ALL, NONE = "all", "none"
SHAPE_TOLERANCE = 0.02
"""Of the ratio of width to height, between an image and the layout of another size of it."""


@dataclass(frozen=True)
class Zone:
    kind: str
    polygons: list[Polygon]
    """Of its lines, or its own outline where it has none."""

    def is_of(self, kinds: Collection[str]) -> bool:
        """With or without its subtype. The `kinds` are in lower case."""
        return any(name in kinds for name in (ALL, self.kind.lower(), re.split("[:#]", self.kind.lower())[0]))


def files_beside(image: Path) -> list[Path]:
    """The XML files of its name: beside it, or in an `alto` or `page` folder beside it or beside its folder."""
    folders = [place / name for place in (image.parent, image.absolute().parent.parent) for name in ("alto", "page")]
    return [file for folder in (image.parent, *folders) if (file := folder / f"{image.stem}.xml").is_file()]


def layout_of(image: Path) -> Element | None:
    """XML of any other kind is passed over."""
    for file in files_beside(image):
        try:
            root = ElementTree.parse(file).getroot()
        except DefusedXmlException as error:
            raise WidtuneError(f"its layout {file.name} declares entities, which are never resolved") from error
        except (ParseError, OSError, LookupError, ValueError) as error:
            raise WidtuneError(f"its layout {file.name} is not valid XML: {error}") from error
        if root.tag.rpartition("}")[2] in ("alto", "PcGts"):
            return root
    return None


def zones_of(layout: Element, number: int, size: tuple[int, int]) -> list[Zone]:
    """Of one page, counted from 1, in the pixels of an image of this width and height."""
    pages = layout.findall(".//{*}Page")
    if number > len(pages):
        raise WidtuneError(f"its layout has {len(pages)} pages, and this is page {number}")
    page, alto = pages[number - 1], layout.tag.endswith("alto")
    try:
        given = [page.get(name) for name in (("WIDTH", "HEIGHT") if alto else ("imageWidth", "imageHeight"))]
        sides = np.array(given if all(given) else size, float)
        zones = list(_alto_zones(layout, page) if alto else _page_zones(page))
    except (KeyError, ValueError) as error:
        raise WidtuneError(f"its layout has missing or bad coordinates ({error})") from error
    if not (sides > 0).all() or not abs(size[0] * sides[1] / (size[1] * sides[0]) - 1) <= SHAPE_TOLERANCE:
        raise WidtuneError(
            f"its layout is for a page of {sides[0]:g}×{sides[1]:g}, and the image is {size[0]}×{size[1]}"
        )
    return [Zone(zone.kind, [polygon * (size / sides) for polygon in zone.polygons]) for zone in zones]


def chosen_polygons(zones: list[Zone], kinds: Collection[str] = ()) -> list[Polygon]:
    """Of the zones of these types, whatever their case and subtype. By default, of the main text."""
    wanted = {kind.lower() for kind in kinds} or MAIN
    chosen = [zone for zone in zones if zone.is_of(wanted)]
    if not chosen:
        present = ", ".join(sorted({zone.kind or "untyped" for zone in zones})) or "none"
        raise WidtuneError(
            f"its layout has no zone of {', '.join(kinds) or 'main text'}; it has {present}. Choose with --zones, "
            f"or give --zones {NONE} to ignore layouts"
        )
    return [polygon for zone in chosen for polygon in zone.polygons]


def parse_polygon(text: str) -> Polygon:
    """Pairs of x and y. Two pairs are opposite corners of a box."""
    points = np.array(text.replace(",", " ").split(), float).reshape(-1, 2)
    if len(points) < 2 or not np.isfinite(points).all():
        raise ValueError(f"{text[:40]!r} is no polygon")
    return points if len(points) > 2 else np.stack([points[[0, 1, 1, 0], 0], points[[0, 0, 1, 1], 1]], axis=1)


def _alto_zones(layout: Element, page: Element) -> Iterator[Zone]:
    def outline(part: Element) -> Polygon:
        if (shape := part.find("{*}Shape/{*}Polygon")) is not None:
            return parse_polygon(shape.attrib["POINTS"])
        left, top, width, height = (float(part.attrib[name]) for name in ("HPOS", "VPOS", "WIDTH", "HEIGHT"))
        return parse_polygon(f"{left} {top} {left + width} {top + height}")

    def placed(part: Element) -> bool:
        return "HPOS" in part.attrib or part.find("{*}Shape/{*}Polygon") is not None

    labels = {tag.get("ID"): tag.get("LABEL", "") for tag in layout.iterfind("{*}Tags/*")}
    for block in page.iterfind(".//{*}TextBlock"):
        kind = next((labels[tag] for tag in block.get("TAGREFS", "").split() if tag in labels), "")
        if parts := list(filter(placed, block.findall("{*}TextLine"))) or list(filter(placed, [block])):
            yield Zone(kind, list(map(outline, parts)))


def _page_zones(page: Element) -> Iterator[Zone]:
    for region in page.iterfind(".//{*}TextRegion"):
        custom = re.search(r"structure\s*\{[^}]*type:\s*([^;}]+)", region.get("custom", ""))
        outlines = region.findall("{*}TextLine/{*}Coords") or region.findall("{*}Coords")
        polygons = [parse_polygon(outline.attrib["points"]) for outline in outlines]
        yield Zone(custom[1].strip() if custom else region.get("type", ""), polygons)
