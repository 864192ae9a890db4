"""The known writers, each the mean of their pages' descriptors. Nothing here is trained."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from widtune.recognition.encoding import unit
from widtune.recognition.pages import Page


@dataclass(frozen=True)
class Entry:
    """A piece of writing with a known writer."""

    writer: str
    digest: str
    """Of the prepared page that it is, or is cut from."""
    sheet: str
    """The digest of the whole scan."""
    source: str
    role: Literal["trained", "held out", "enrolled", "probe"]
    """A probe only calibrates. The others make up the gallery; the model was fitted on the `trained`."""
    same_sheet: bool = False
    """Held out, but from the sheet of a training page."""
    ink: float = 0.0
    size: float = 0.0

    def measured(self, page: Page) -> Entry:
        return replace(self, ink=page.ink, size=page.size)


@dataclass(frozen=True)
class Gallery:
    entries: Sequence[Entry]
    descriptors: np.ndarray
    """One for each entry, as float16."""

    @classmethod
    def of(cls, entries: Sequence[Entry], descriptors: np.ndarray) -> Gallery:
        return cls(list(entries), descriptors.astype(np.float16))

    @cached_property
    def members(self) -> dict[str, list[int]]:
        rows = defaultdict(list)
        for row, entry in enumerate(self.entries):
            if entry.role != "probe":
                rows[entry.writer].append(row)
        return dict(sorted(rows.items()))

    @cached_property
    def writers(self) -> list[str]:
        return list(self.members)

    @cached_property
    def columns(self) -> dict[str, int]:
        return {writer: column for column, writer in enumerate(self.writers)}

    @cached_property
    def templates(self) -> np.ndarray:
        return np.stack([self.template(rows) for rows in self.members.values()])

    def template(self, rows: Sequence[int]) -> np.ndarray:
        weights = np.array([self.entries[row].ink + 1e-3 for row in rows], np.float32)
        return unit(weights @ self.descriptors[list(rows)].astype(np.float32))

    def size_of(self, writer: str) -> float:
        """The writer's usual writing size, at working scale."""
        entries = [self.entries[row] for row in self.members[writer]]
        return float(np.average([entry.size for entry in entries], weights=[entry.ink + 1e-3 for entry in entries]))

    def scores(self, descriptors: np.ndarray) -> np.ndarray:
        """The likeness of each descriptor to each writer, from -1 to 1."""
        return descriptors.astype(np.float32, copy=False) @ self.templates.T

    def scores_without(self, descriptor: np.ndarray, hidden: Callable[[Entry], bool]) -> np.ndarray:
        """As if the hidden entries were not there. A writer who is left with none scores -1."""
        scores = self.scores(descriptor)
        for writer in {entry.writer for entry in self.entries if entry.role != "probe" and hidden(entry)}:
            rows = [row for row in self.members[writer] if not hidden(self.entries[row])]
            scores[self.columns[writer]] = descriptor @ self.template(rows) if rows else -1
        return scores

    def __add__(self, other: Gallery) -> Gallery:
        return Gallery([*self.entries, *other.entries], np.concatenate([self.descriptors, other.descriptors]))

    def only(self, keep: Callable[[Entry], bool]) -> Gallery:
        rows = [row for row, entry in enumerate(self.entries) if keep(entry)]
        return Gallery([self.entries[row] for row in rows], self.descriptors[rows])
