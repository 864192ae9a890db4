"""The known writers, each the mean of their pages' embeddings. Nothing here is trained, and nothing decides."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np

from widtune.recognition.encoding import unit

CHUNK = 64
"""Rows that are turned into floats at a time, so that they stay in the processor's cache."""


class Quality(NamedTuple):
    """What is known of a sample beside its vector. As an array, these are the last axis."""

    ink: float = 0.0
    size: float = 0.0
    consistency: float = 0.0
    cohort: float = 0.0
    """How similar it is to the nearest of the calibrator's cohort."""


@dataclass(frozen=True, slots=True)
class Entry:
    """A piece of writing with a known writer."""

    writer: str
    digest: str
    """Of the prepared page that it is, or is cut from."""
    sheet: str
    """The digest of the whole scan."""
    source: str
    role: Literal["trained", "held out", "enrolled"]
    """The model was fitted on the `trained`."""
    same_sheet: bool = False
    """Held out, but from the sheet of a training page."""


ANYONE = Entry("", "", "", "", "enrolled")
"""For a page that is compared, and not enrolled."""


class Scores(NamedTuple):
    """Some queries against some writers: all that the calibrator is told of a gallery."""

    similarity: np.ndarray
    """Queries by writers, from -1 to 1."""
    quality: np.ndarray
    """Of each writer's pages together."""
    commonness: np.ndarray
    """Each writer's mean similarity to the other writers."""

    def shared(self) -> tuple[np.ndarray, np.ndarray]:
        """The similarity of each query, and of each writer, to the mean of the writers besides that one."""
        asked = (self.similarity.sum(axis=1, keepdims=True) - self.similarity) / self._length_of_others()
        return asked.clip(-0.99, 0.99), self.kinship()

    def kinship(self) -> np.ndarray:
        return (self.commonness * (len(self.commonness) - 1) / self._length_of_others()).clip(-0.99, 0.99)

    def _length_of_others(self) -> np.ndarray:
        others = len(self.commonness) - 1
        return np.sqrt(np.maximum(others * (1 + self.commonness.sum() - 2 * self.commonness), 1e-6))

    def centred(self) -> np.ndarray:
        """The similarities with that mean projected out. It holds what a script or an archive gives to all alike."""
        asked, known = self.shared()
        return without_shared(self.similarity, asked, known)


def without_shared(similarity: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The partial correlation of two vectors, given the similarity of each to a third."""
    return (similarity - first * second) / np.sqrt((1 - first**2) * (1 - second**2))


@dataclass(frozen=True)
class Gallery:
    entries: Sequence[Entry]
    codes: np.ndarray
    """Each entry's vector as int8, up to a factor. That loses no accuracy."""
    quality: np.ndarray
    normalised: tuple[np.ndarray, np.ndarray] | None = None
    """The codes and quality again, with every page's writing brought to one size."""

    @classmethod
    def of(cls, entries: Sequence[Entry], vectors: np.ndarray, quality: Sequence[Quality] | np.ndarray) -> Self:
        codes = np.rint(vectors * (127 / (np.abs(vectors).max(axis=1, keepdims=True) + 1e-12))).astype(np.int8)
        return cls(list(entries), codes, np.array(quality, np.float32).reshape(-1, len(Quality._fields)))

    @classmethod
    def empty(cls, length: int) -> Self:
        return cls.of([], np.zeros((0, length)), [])

    @classmethod
    def joined(cls, parts: Sequence[Gallery]) -> Gallery:
        entries = [entry for part in parts for entry in part.entries]
        codes, quality = map(np.concatenate, zip(*((part.codes, part.quality) for part in parts), strict=True))
        views = [part.normalised for part in parts if part.normalised]
        if not views or sum(len(view[0]) for view in views) < len(entries):
            return cls(entries, codes, quality)
        return cls(
            entries, codes, quality, (np.concatenate([v[0] for v in views]), np.concatenate([v[1] for v in views]))
        )

    def __add__(self, other: Gallery) -> Gallery:
        return Gallery.joined([self, other])

    @property
    def views(self) -> list[Gallery]:
        return [self, self.second] if self.normalised else [self]

    def vectors(self) -> np.ndarray:
        return unit(self.codes.astype(np.float32))

    def only(self, keep: Callable[[Entry], bool]) -> Gallery:
        return self.take([row for row, entry in enumerate(self.entries) if keep(entry)])

    def take(self, rows: Sequence[int]) -> Gallery:
        rows, view = list(rows), self.normalised
        view = view and (view[0][rows], view[1][rows])
        return Gallery([self.entries[row] for row in rows], self.codes[rows], self.quality[rows], view)

    def with_normalised(self, other: Gallery) -> Gallery:
        return replace(self, normalised=(other.codes, other.quality))

    @cached_property
    def second(self) -> Gallery:
        """What a second look is compared with. A migrated model has its pages only at their own sizes."""
        return Gallery(self.entries, *self.normalised) if self.normalised else replace(self)

    @cached_property
    def members(self) -> dict[str, list[int]]:
        rows = defaultdict(list)
        for row, entry in enumerate(self.entries):
            rows[entry.writer].append(row)
        return dict(sorted(rows.items()))

    @cached_property
    def writers(self) -> list[str]:
        return list(self.members)

    @cached_property
    def columns(self) -> dict[str, int]:
        return {writer: column for column, writer in enumerate(self.writers)}

    def template(self, writer: str) -> np.ndarray:
        rows = self.members[writer]
        return unit(self._ink[rows] @ unit(self.codes[rows].astype(np.float32)))

    def similarity(self, vectors: np.ndarray) -> np.ndarray:
        """Of each vector to each writer."""
        order, starts, weights = self._layout
        by_entry = np.concatenate([chunk @ vectors.T for chunk in self._chunks()])
        return np.add.reduceat((by_entry * weights[:, None])[order], starts).T

    def scores(self, vectors: np.ndarray) -> Scores:
        return Scores(self.similarity(vectors), self.writer_quality, self._commonness)

    def without(self, vectors: np.ndarray, hidden: Collection[int]) -> tuple[np.ndarray, Scores]:
        """The columns of the writers who have an entry besides the `hidden` rows, and their scores without those."""
        if not hidden:
            return np.arange(len(self.writers)), self.scores(vectors)
        writers = sorted({self.entries[row].writer for row in hidden})
        rest = self.take([row for writer in writers for row in self.members[writer] if row not in hidden])
        total = self._total + sum(map(rest.template, rest.writers)) - sum(map(self.template, writers))
        asked, kept = np.vstack([vectors, total]), [self.columns[writer] for writer in rest.writers]
        similarity, quality = self.similarity(asked), self.writer_quality.copy()
        if kept:
            similarity[:, kept], quality[kept] = rest.similarity(asked), rest.writer_quality
        columns = np.setdiff1d(range(len(quality)), [self.columns[one] for one in writers if one not in rest.members])
        return columns, Scores(similarity[:-1, columns], quality[columns], _mean_of_others(similarity[-1, columns]))

    @cached_property
    def _total(self) -> np.ndarray:
        """Of all the templates."""
        return np.einsum("i,ij->j", self._layout[2], self.codes, dtype=np.float32)

    @cached_property
    def _commonness(self) -> np.ndarray:
        return _mean_of_others(self.similarity(self._total[None])[0])

    @cached_property
    def writer_quality(self) -> np.ndarray:
        """The ink of a writer's pages adds up. The other measures are averaged."""
        order, starts, _ = self._layout
        ink = np.add.reduceat(self._ink[order], starts)[:, None]
        return np.hstack([ink, np.add.reduceat((self.quality[:, 1:] * self._ink[:, None])[order], starts) / ink])

    @cached_property
    def _ink(self) -> np.ndarray:
        return self.quality[:, 0] + 1e-3

    @cached_property
    def _layout(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows by writer, where each writer's begin, and the weight of each row in its writer's template.

        Templates are never stored: for a large gallery they would take four times the memory of the codes.
        """
        lengths = np.concatenate([np.sqrt(np.einsum("ij,ij->i", chunk, chunk)) for chunk in self._chunks()])
        weights = 1 / (lengths + 1e-6)
        for rows in self.members.values():
            if len(rows) > 1:
                weights[rows] *= self._ink[rows]
                weights[rows] /= np.linalg.norm(weights[rows] @ self.codes[rows].astype(np.float32)) + 1e-12
        counts = [len(rows) for rows in self.members.values()]
        return np.array([row for rows in self.members.values() for row in rows]), np.cumsum([0, *counts[:-1]]), weights

    def _chunks(self) -> Iterator[np.ndarray]:
        return (self.codes[start : start + CHUNK].astype(np.float32) for start in range(0, len(self.codes), CHUNK))


def _mean_of_others(sums: np.ndarray) -> np.ndarray:
    """From the product of each template with the sum of all."""
    return (sums - 1) / max(1, len(sums) - 1) * (len(sums) > 1)
