"""A page as it was read, or a part of one that still knows its place in the file."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

import numpy as np
from PIL import Image, ImageDraw

from widtune.data_prep.errors import WidtuneError

SEVERAL_HANDS = "the page has more than one hand, and only the main one was read"

type Polygon = np.ndarray
"""A row (x, y) for each corner."""


@dataclass(frozen=True)
class Picture:
    number: int
    """Of the page in its file, from 1."""
    grey: np.ndarray
    colour: Image.Image | None = None
    path: Path | None = None
    """Of the file, beside which its layout may lie."""
    file_size: tuple[int, int] = (0, 0)
    """The width and height of the page in its file, once its EXIF rotation is applied."""
    to_file: np.ndarray = field(default_factory=lambda: np.eye(3))
    """From (x, y, 1) here to the same there."""
    hands: int = 1
    """That were found on the page. This picture shows the main one."""

    def in_file(self, points: Polygon) -> Polygon:
        return points @ self.to_file[:2, :2].T + self.to_file[:2, 2]

    def from_file(self, points: Polygon) -> Polygon:
        return (points - self.to_file[:2, 2]) @ np.linalg.inv(self.to_file[:2, :2]).T

    def moved(self, grey: np.ndarray, to_here: Sequence[Sequence[float]]) -> Picture:
        """Another picture of the page, with the two rows of the affine map from its points to this one's."""
        return replace(self, grey=grey, colour=None, to_file=self.to_file @ np.vstack([to_here, (0, 0, 1)]))

    def cropped(self, top: int, bottom: int, left: int, right: int) -> Picture:
        part = self.moved(self.grey[top:bottom, left:right], ((1, 0, left), (0, 1, top)))
        box = (left, top, left + part.grey.shape[1], top + len(part.grey))
        return replace(part, colour=self.colour and self.colour.crop(box))

    def within(self, region: Polygon) -> Picture:
        """A region that a user gave, in the file's pixels. It takes the place of any layout."""
        corners = self.from_file(region)
        (left, top), (right, bottom) = (
            end.round().astype(int).clip(0).tolist() for end in (corners.min(0), corners.max(0))
        )
        part = self.cropped(top, bottom, left, right)
        inside = filled([corners - (left, top)], (part.grey.shape[1], len(part.grey))) if part.grey.size else part.grey
        if not inside.any():
            raise WidtuneError(f"its region lies outside the image, which is {self.file_size[0]}×{self.file_size[1]}")
        if not inside.all():
            part = replace(part, grey=np.where(inside, part.grey, np.uint8(np.median(part.grey[inside]))), colour=None)
        return replace(part, path=None)

    def turned(self, degrees: float) -> Picture:
        """Anticlockwise. Quarter turns lose nothing."""
        image, paper = Image.fromarray(self.grey), int(np.median(self.grey[::8, ::8]))
        grey = np.asarray(image.rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor=paper))
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        back = np.array([[cos, -sin], [sin, cos]])
        return self.moved(grey, np.c_[back, (np.array(image.size) - back @ grey.shape[::-1]) / 2].tolist())


class Finder(Protocol):
    """Gives a page with nothing on it but its main hand, upright."""

    @property
    def name(self) -> str:
        """Changes whenever the same page could be found differently."""

    def __call__(self, picture: Picture) -> Picture: ...


def filled(polygons: Sequence[Polygon], size: tuple[int, int], zoom: float = 1) -> np.ndarray:
    image = Image.new("1", size)
    for polygon in polygons:
        ImageDraw.Draw(image).polygon((polygon * zoom).ravel().tolist(), fill=1)
    return np.asarray(image)
