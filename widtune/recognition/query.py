"""One scan as a model asks about it: a glance at it, all of it as it was scanned, and if need be at a normal size.

A scan may have another resolution than the gallery's, or lie askew, and no tag can be trusted to say.
"""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from widtune.data_prep.cleanup import skew_angle
from widtune.data_prep.lines import Box
from widtune.recognition.gallery import Quality
from widtune.recognition.pages import Page, Preparation, Scan

SIZES = 1.32 ** np.arange(-2, 3)
"""That a second look can be taken at, against the model's own. Only a migrated gallery needs any but that one."""
NORMAL = 2
MOST_INK, SLOPE_INK = 600, 40
"""Only so much of a page is read again, which bounds the cost. Less than the second shows no slope."""
GLANCE_INK, GLANCE_SHARE = 64, 1 / 8
"""About a line, or on a long page about a word of each. It settles most pages by known writers."""
LEAST_SKEW = 2.0
"""In degrees. Handwriting slopes as much by itself."""


class Look(NamedTuple):
    vector: np.ndarray
    quality: Quality


def stacked(looks: Sequence[Look]) -> tuple[np.ndarray, np.ndarray]:
    return np.array([look.vector for look in looks]), np.array([look.quality for look in looks])


def nearest_steps(sizes: np.ndarray, letter: float) -> np.ndarray:
    """For writing of these sizes, the place in `SIZES` of the nearest."""
    return np.abs(np.log(np.maximum(sizes, 1e-3)[..., None] / letter / SIZES)).argmin(axis=-1)


class Query:
    """One grey page, or a writer's separate characters. Nothing is embedded before it is needed, or twice."""

    def __init__(
        self,
        images: Sequence[np.ndarray],
        preparation: Preparation,
        look: Callable[[Page], Look],
    ) -> None:
        self._images, self._preparation, self._look = images, preparation, look
        self._scan = None if preparation.cell else preparation.clean(images[0])
        self.page = preparation.scale(self._scan) if self._scan else preparation.apply(images)
        self.blank = not (self._scan.size if self._scan else self.page.ink)
        self._resized: dict[int, Look] = {}

    @property
    def grey(self) -> np.ndarray:
        return self._images[0]

    @property
    def scanned_size(self) -> float:
        """Of the writing, in the file's own pixels."""
        return self._scan.size / self._scan.enlarged if self._scan else self.page.size

    def for_scale(self, preparation: Preparation) -> Query:
        """The same query of the same model, for a collection at another resolution. It keeps no scan of its own."""
        if preparation == self._preparation:
            return self
        other = copy(self)
        scan = self._scan if preparation.enlarge == self._preparation.enlarge else None
        other.page = preparation.scale(scan or preparation.clean(self.grey))
        for look in ("first", "glance", "glanced"):
            vars(other).pop(look, None)
        return other

    @cached_property
    def first(self) -> Look:
        return self._look(self.page)

    @cached_property
    def glance(self) -> Look | None:
        return self._look(self.glanced) if self.glanced else None

    def remember(self, page: Page, look: Look) -> None:
        """A look at `page` or `glanced` that was taken elsewhere."""
        vars(self)["first" if page is self.page else "glance"] = look

    def in_image(self, box: Box) -> Box:
        """A box of `page`, as one of the image that was given."""
        assert self._scan
        scan, zooms = self._scan, np.divide(self._scan.pixels.shape, self.page.pixels.shape)
        ends = (np.reshape(box, (2, 2)).T * zooms + scan.corner).T / scan.enlarged
        top, bottom, left, right = ends.round().astype(int).ravel().tolist()
        return top, bottom, left, right

    @cached_property
    def glanced(self) -> Page | None:
        """The middle of every line of a long page, so that a second hand on it has its share."""
        share = max(GLANCE_INK / max(1.0, self.page.ink), GLANCE_SHARE)
        if share > 0.6 or self.page.characters:
            return None
        ink = np.cumsum(self.page.mask[::4].sum(axis=0))
        left, right = np.searchsorted(ink, ink[-1] * (1 + np.array([-share, share])) / 2)
        return replace(self.page, pixels=self.page.pixels[:, left : right + 1])

    @property
    def normalised(self) -> Look | None:
        """The same at any resolution, and so without what the size of a hand tells."""
        return self.resized(NORMAL) if self._preparation.follow_size else None

    def resized(self, place: int) -> Look:
        if place not in self._resized:
            self._resized[place] = self._look(self.at_size(place))
        return self._resized[place]

    def at_size(self, place: int) -> Page:
        """Levelled, at one of the `SIZES`."""
        scan, letter = self._sharp, self._preparation.letter
        page = self._preparation.resize(scan, letter * SIZES[place] / (scan.size or letter)).top(MOST_INK)
        angle = skew_angle(page.mask) if page.ink > SLOPE_INK else 0.0
        return page.turned(-angle) if abs(angle) >= LEAST_SKEW else page

    @cached_property
    def _sharp(self) -> Scan:
        assert self._scan
        return self._preparation.sharpened(self.grey, self._scan)
