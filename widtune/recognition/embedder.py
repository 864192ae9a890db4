"""A page to its embedding: a list of blocks, each an encoding of one branch's local features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from widtune.config import Block, Config
from widtune.recognition.encoding import Codebook, Metric, unit
from widtune.recognition.features import FeatureReader, Features
from widtune.recognition.nets import Nets
from widtune.recognition.pages import Page
from widtune.recognition.threads import in_threads


@dataclass(frozen=True)
class Embedding:
    vector: np.ndarray
    """Of unit length. The product of two is the similarity of two hands."""
    ink: float
    size: float
    consistency: float
    """The similarity of the page's two halves. A stamp, a form or a script that the model does not know raises it,
    and raises the similarity of any two such pages with it."""


@dataclass(frozen=True)
class Pooling:
    """Local features to one vector: by VLAD, or as the net's aggregator pooled a tuple in training."""

    codebook: Codebook | None
    top_share: float = 1.0
    """With no codebook: the share of each channel's values, the largest first, that is averaged."""

    def __call__(self, features: Features, parts: Sequence[np.ndarray | slice]) -> np.ndarray:
        """The vector of all the features, and then those of the parts that they are divided into."""
        if self.codebook:
            points, shares = self.codebook.assign(features.values)
            sums = np.stack([self.codebook.sums(points[part], shares[part]) for part in parts or [slice(None)]])
            return self.codebook.vectors(np.concatenate([sums.sum(axis=0, keepdims=True), sums[: len(parts)]]))
        return unit(np.stack([self._top_mean(features.values[part]) for part in (slice(None), *parts)]))

    def _top_mean(self, values: np.ndarray) -> np.ndarray:
        count = max(1, round(self.top_share * len(values)))
        largest = np.partition(values, -count, axis=0)[-count:] if count < len(values) else values
        return largest.sum(axis=0) / count


@dataclass(frozen=True)
class Encoder:
    block: Block
    pooling: Pooling
    metric: Metric

    def arrays(self, prefix: str) -> dict[str, np.ndarray]:
        codebook = vars(self.pooling.codebook) if self.pooling.codebook else {}
        return {
            f"{prefix}top_share": np.array(self.pooling.top_share),
            **{f"{prefix}codebook.{name}": array for name, array in codebook.items()},
            **{
                f"{prefix}metric.{name}": array.astype(np.float16) if array.ndim == 2 else array
                for name, array in vars(self.metric).items()
            },
        }

    @classmethod
    def from_arrays(cls, block: Block, arrays: Mapping[str, np.ndarray], prefix: str) -> Self:
        def part(name: str) -> dict[str, np.ndarray]:
            start = f"{prefix}{name}."
            return {key.removeprefix(start): arrays[key].astype(np.float32) for key in arrays if key.startswith(start)}

        codebook = Codebook(**part("codebook")) if block.encoding == "vlad" else None
        return cls(block, Pooling(codebook, float(arrays[f"{prefix}top_share"])), Metric(**part("metric")))


class Embedder:
    """It is given its nets, and knows nothing of who is enrolled."""

    def __init__(self, encoders: Sequence[Encoder], nets: Nets, config: Config) -> None:
        self.encoders, self.blocks = encoders, [encoder.block for encoder in encoders]
        self.read = FeatureReader(self.blocks, nets, config)

    @property
    def columns(self) -> list[slice]:
        """Where each block lies in an embedding."""
        ends = np.cumsum([0, *(len(encoder.metric.mean) for encoder in self.encoders)]).tolist()
        return [slice(start, stop) for start, stop in pairwise(ends)]

    @property
    def length(self) -> int:
        return self.columns[-1].stop

    def __call__(self, page: Page, features: Sequence[Features] = ()) -> Embedding:
        """`features` are the page's, if they have been read already."""
        vectors = []
        for encoder, found in zip(self.encoders, features or self.read(page), strict=True):
            middle = len(found.values) // 2  # Features come column by column.
            vectors.append(encoder.metric(encoder.pooling(found, [slice(middle), slice(middle, None)])))
        whole, left, right = join(self.blocks, vectors)
        return Embedding(whole, page.ink, page.size, float(left @ right))

    def vectors(self, pages: Sequence[Page]) -> np.ndarray:
        return join(self.blocks, self.block_vectors(pages))

    def block_vectors(self, pages: Sequence[Page]) -> list[np.ndarray]:
        """Each block's vectors of many pages. `join` makes embeddings of them."""

        def pooled(page: Page) -> list[np.ndarray]:
            return [encoder.pooling(found, ()) for encoder, found in zip(self.encoders, self.read(page), strict=True)]

        by_page = list(in_threads(pooled, pages))
        return [
            encoder.metric(
                np.array([rows[number] for rows in by_page], np.float32).reshape(-1, len(encoder.metric.mean))
            )
            for number, encoder in enumerate(self.encoders)
        ]


def join(blocks: Sequence[Block], vectors: Sequence[np.ndarray]) -> np.ndarray:
    """The product of two joined vectors is the weighted mean of their blocks' cosines."""
    total = sum(block.weight for block in blocks)
    weighted = [(block.weight / total) ** 0.5 * part for block, part in zip(blocks, vectors, strict=True)]
    return np.concatenate(weighted, axis=-1, dtype=np.float32)
