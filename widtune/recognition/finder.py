"""Where the handwriting is on a page, and which way up. It knows nothing of writers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy
from PIL import Image

from widtune.data_prep.cleanup import CHARACTER_SIDE, skew_angle
from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.grids import pool, spread
from widtune.data_prep.lines import ink_box
from widtune.data_prep.painting import handwriting_alone
from widtune.data_prep.pictures import Picture, filled
from widtune.data_prep.zones import NONE, chosen_polygons, layout_of, zones_of
from widtune.recognition.nets import OnnxNet

WHOLE = "whole"
"""In place of zones: all the ink, as it lies."""
NO_HANDWRITING = (
    f"no handwriting was found on the page: it is blank, or has only other marks (--zones {WHOLE} reads any)"
)
NET_AREA = 16_000
"""A page is reduced by the fourth root of its pixels over these. Larger scans have larger writing, and also more."""
USUAL_ODDS, MOST_GAIN = 0.7, 50.0
"""Of a mark being handwriting, as the net takes them; and how far a page may raise them."""
DOUBT = 0.85
DOUBTFUL, STROKE_CELLS = -2.0, 3
"""A cell with these log odds is kept if it goes on from a kept stroke, for up to so many."""
LESS_SURE, WORD_CELLS = 2.5, 15
"""With no layout, a stretch of so many cells is dropped if its log odds are that far below the page's."""
IN_ZONE = 5.0
"""The log odds that a user's layout adds inside its zones. Outside them, nothing is kept."""
SURE = 1.5
"""In log odds."""
FAINT, PLAIN = 0.25, 0.5
"""The contrast of marks that may be showing through from the back, and that which such marks are raised to."""
MIRRORED = 0.2
"""Faint writing that has so much higher log odds in a mirror is on the other side of the sheet."""
LEAST_CELLS, LEAST_SURE = 12, 0.05
"""A page has handwriting if so many cells, and such a share of those that would be kept, are sure."""
TURN_MARGIN, TURN_EVIDENCE = 1.0, 15.0
"""A page is turned on this much evidence, counting only log odds beyond the margin. An unknown script gives less."""
LEAST_TILT, MOST_TILT, TILT_CELLS = 4.0, 20, 400
"""In degrees: less is the hand's own slope. It is measured on no fewer cells."""


@dataclass(frozen=True)
class Sighting:
    """What the net makes of a page."""

    logits: np.ndarray
    """That each cell holds handwriting."""
    turns: np.ndarray
    """For each block of 4 by 4 cells, the logits of its quarter turns anticlockwise."""
    contrast: np.ndarray
    """Of each cell with the paper beside it, from 0 to 1."""
    cell: int
    """In pixels."""

    @cached_property
    def marks(self) -> np.ndarray:
        return self.contrast > FAINT / 2.5

    @property
    def doubt(self) -> float:
        """Of the marks that may be handwriting, the share that are not surely so."""
        logits = self.logits[self.marks]
        return 1 - (np.count_nonzero(logits > 2 * SURE) + 1) / (np.count_nonzero(logits > -1) + 1)

    def kept(self, prior: np.ndarray | float) -> np.ndarray | None:
        """The cells of handwriting, if the page surely has any."""
        logits = self.for_this_page() + prior
        plain = (self.contrast > FAINT) | (self.marks & (prior > 0))
        sure = np.count_nonzero((self.logits + prior > SURE) & plain)
        if sure < max(LEAST_CELLS, LEAST_SURE * np.count_nonzero(logits[self.marks] > 0)):
            return None
        keep = scipy.ndimage.binary_dilation(logits > 0, np.ones((3, 3)), STROKE_CELLS, logits > DOUBTFUL)
        return keep if np.ndim(prior) else keep & ~self._less_sure(keep & plain)

    def _less_sure(self, strokes: np.ndarray) -> np.ndarray:
        sums, counts = scipy.ndimage.uniform_filter([self.logits * strokes, strokes], WORD_CELLS, axes=(1, 2))
        usual = np.median(sums[strokes] / counts[strokes])
        return sums + 1e-4 < (usual - LESS_SURE) * counts

    def for_this_page(self) -> np.ndarray:
        """The logits, with the share of handwriting among this page's marks as their prior, and not that of training.

        So a doubtful stroke is kept on a page that holds nothing else. Estimated as by Saerens et al. (2002).
        """
        odds, gain = np.exp(self.logits[self.marks].clip(-20, 20)), 1.0
        for _ in range(8):
            share = (np.sum(1 - 1 / (1 + gain * odds)) + 1) / (len(odds) + 2)
            gain = np.clip(share / (1 - share) / USUAL_ODDS, 1, MOST_GAIN)
        return self.logits + np.log(gain) * self.marks


@dataclass(frozen=True)
class TextFinder:
    net: OnnxNet
    zones: tuple[str, ...] = ()
    """The types of a layout's zones that are read. By default, the main text."""

    def __call__(self, picture: Picture) -> Picture:
        """The handwriting alone, cropped and upright. Its own pixels are not changed unless it was tilted."""
        if max(picture.grey.shape) <= CHARACTER_SIDE or self.zones == (WHOLE,):
            return picture
        seen = self.sight(picture)
        if (keep := seen.kept(self._prior(picture, seen))) is None:
            seen = self._darkened(picture, seen)
            keep = seen.kept(self._prior(picture, seen))
        if keep is None:
            raise WidtuneError(NO_HANDWRITING)
        cell = seen.cell
        top, bottom, left, right = ink_box(keep, 4)
        found = picture.cropped(top * cell, bottom * cell, left * cell, right * cell)
        found = found.moved(handwriting_alone(found.grey, keep[top:bottom, left:right], cell), np.eye(2, 3).tolist())
        turns = quarter_turns(seen.turns, keep)
        blocks = np.rot90(pool(keep, 2, np.logical_or), -turns)
        tilt = skew_angle(blocks, MOST_TILT) if np.count_nonzero(blocks) >= TILT_CELLS else 0
        angle = 90 * turns + (tilt if abs(tilt) >= LEAST_TILT else 0)
        return found.turned(-angle) if angle else found

    def sight(self, picture: Picture) -> Sighting:
        """Writing that is small for its page leaves the net in doubt, and is looked at again closer."""
        factor = max(1, round((picture.grey.size / NET_AREA) ** 0.25))
        seen = self._sight(picture, factor)
        if factor > 1 and seen.doubt > DOUBT:
            return min(seen, self._sight(picture, round(0.6 * factor)), key=lambda one: one.doubt)
        return seen

    def _darkened(self, picture: Picture, seen: Sighting) -> Sighting:
        """The page with its faint marks raised to plain contrast. Show-through stays as it was seen."""
        faint = seen.contrast[seen.marks & (seen.contrast <= FAINT)]
        if len(faint) < LEAST_CELLS:
            return seen
        paper, gain = np.median(picture.grey[::8, ::8]), PLAIN / np.quantile(faint, 0.9)
        grey = (paper + (np.arange(256) - paper) * gain).clip(0, 255).astype(np.uint8)[picture.grey]
        front = self.sight(Picture(1, grey))
        back = self._sight(Picture(1, grey[:, ::-1]), front.cell // 2)
        likeliest = [np.sort(one.logits[one.marks])[-len(faint) // 2 :].mean() for one in (front, back)]
        return seen if likeliest[1] > likeliest[0] + MIRRORED else front

    def _sight(self, picture: Picture, factor: int) -> Sighting:
        small = np.asarray((picture.colour or Image.fromarray(picture.grey)).reduce(factor).convert("YCbCr"))
        paper = spread(spread(pool(small[..., 0], 2, np.maximum), np.maximum), np.maximum)
        contrast = 1 - pool(small[..., 0], 2, np.minimum) / np.maximum(paper, 1, dtype=np.float32)
        padded = np.pad(small, [(0, -side % 32) for side in small.shape[:2]] + [(0, 0)], "edge")
        (logits, turns), (rows, columns) = self.net(padded[None]), contrast.shape
        return Sighting(
            logits[0, :rows, :columns, 0], turns[0, : -(-rows // 4), : -(-columns // 4)], contrast, 2 * factor
        )

    def _prior(self, picture: Picture, seen: Sighting) -> np.ndarray | float:
        if picture.path is None or self.zones == (NONE,) or (layout := layout_of(picture.path)) is None:
            return 0.0
        polygons = chosen_polygons(zones_of(layout, picture.number, picture.file_size), self.zones)
        size = (seen.logits.shape[1], len(seen.logits))
        return np.where(filled(list(map(picture.from_file, polygons)), size, 1 / seen.cell), IN_ZONE, -np.inf)


def quarter_turns(logits: np.ndarray, keep: np.ndarray) -> int:
    """By how many the writing is turned anticlockwise. Neighbouring blocks say much the same, hence the root."""
    votes = logits[pool(keep, 4, np.logical_or)]
    evidence = (votes - votes[:, :1] - TURN_MARGIN).sum(axis=0) / np.sqrt(len(votes))
    return int(evidence.argmax()) if evidence.max() > TURN_EVIDENCE else 0
