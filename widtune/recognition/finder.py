"""Where the handwriting is on a page, and which way up. It knows nothing of writers."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from widtune.data_prep.cleanup import CHARACTER_SIDE, skew_angle
from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.grids import pool
from widtune.data_prep.lines import ink_box
from widtune.data_prep.painting import painted
from widtune.data_prep.pictures import Picture, filled
from widtune.data_prep.zones import NONE, chosen_polygons, layout_of, zones_of
from widtune.recognition.nets import OnnxNet

NO_HANDWRITING = "no handwriting was found on the page: it is blank, or has only print and other marks"
NET_AREA = 16_000
"""A page is reduced by the fourth root of its pixels over these. Larger scans have larger writing, and also more."""
IN_ZONE = 5.0
"""The log odds that a user's layout adds inside its zones. Outside them, nothing is kept."""
SURE, LEAST_CELLS = 3.0, 12
"""A page has handwriting if so many cells have these log odds."""
TURN_EVIDENCE = 30.0
"""A page is turned on this much evidence. Most are upright, and a few words say little."""
LEAST_TILT, MOST_TILT, TILT_CELLS = 4.0, 20, 400
"""In degrees: less is the hand's own slope. It is measured on no fewer cells."""


@dataclass(frozen=True)
class Sighting:
    """What the net makes of a page."""

    logits: np.ndarray
    """That each cell holds handwriting."""
    turns: np.ndarray
    """For each block of 4 by 4 cells, the logits of its quarter turns anticlockwise."""
    cell: int
    """In pixels."""


@dataclass(frozen=True)
class TextFinder:
    net: OnnxNet
    zones: tuple[str, ...] = ()
    """The types of a layout's zones that are read. By default, the main text."""

    def __call__(self, picture: Picture) -> Picture:
        """The handwriting alone, cropped and upright. Its own pixels are not changed unless it was tilted."""
        if max(picture.grey.shape) <= CHARACTER_SIDE:
            return picture
        seen = self.sight(picture)
        logits, cell = seen.logits + self._prior(picture, seen), seen.cell
        if np.count_nonzero(logits > SURE) < LEAST_CELLS:
            raise WidtuneError(NO_HANDWRITING)
        keep = logits > 0
        top, bottom, left, right = ink_box(keep, 4)
        found = picture.cropped(top * cell, bottom * cell, left * cell, right * cell)
        found = found.moved(painted(found.grey, keep[top:bottom, left:right], cell), np.eye(2, 3).tolist())
        turns = quarter_turns(seen.turns, keep)
        blocks = np.rot90(pool(keep, 2, np.logical_or), -turns)
        tilt = skew_angle(blocks, MOST_TILT) if np.count_nonzero(blocks) >= TILT_CELLS else 0
        angle = 90 * turns + (tilt if abs(tilt) >= LEAST_TILT else 0)
        return found.turned(-angle) if angle else found

    def sight(self, picture: Picture) -> Sighting:
        factor = max(1, round((picture.grey.size / NET_AREA) ** 0.25))
        small = np.asarray((picture.colour or Image.fromarray(picture.grey)).reduce(factor).convert("YCbCr"))
        rows, columns = (-(-side // 2) for side in small.shape[:2])
        padded = np.pad(small, [(0, -side % 32) for side in small.shape[:2]] + [(0, 0)], "edge")
        logits, turns = self.net(padded[None])
        return Sighting(logits[0, :rows, :columns, 0], turns[0, : -(-rows // 4), : -(-columns // 4)], 2 * factor)

    def _prior(self, picture: Picture, seen: Sighting) -> np.ndarray | float:
        if picture.path is None or self.zones == (NONE,) or (layout := layout_of(picture.path)) is None:
            return 0.0
        polygons = chosen_polygons(zones_of(layout, picture.number, picture.file_size), self.zones)
        size = (seen.logits.shape[1], len(seen.logits))
        return np.where(filled(list(map(picture.from_file, polygons)), size, 1 / seen.cell), IN_ZONE, -np.inf)


def quarter_turns(logits: np.ndarray, keep: np.ndarray) -> int:
    """By how many the writing is turned anticlockwise. Neighbouring blocks say much the same, hence the root."""
    votes = logits[pool(keep, 4, np.logical_or)]
    evidence = (votes - votes[:, :1]).sum(axis=0) / np.sqrt(len(votes))
    return int(evidence.argmax()) if evidence.max() > TURN_EVIDENCE else 0
