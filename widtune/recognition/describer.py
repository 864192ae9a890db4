"""What stands for a page: a list of blocks, each an encoding of one branch's local features."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from widtune.config import Block
from widtune.models import Network
from widtune.recognition.encoding import Codebook, Metric, unit
from widtune.recognition.features import FeatureReader, Features
from widtune.recognition.pages import Page
from widtune.recognition.threads import in_threads


@dataclass(frozen=True)
class Encoder:
    block: Block
    codebook: Codebook | None
    """None in a pooled block."""
    metric: Metric

    def arrays(self, prefix: str) -> dict[str, np.ndarray]:
        codebook = vars(self.codebook) if self.codebook else {}
        return {f"{prefix}codebook.{name}": array for name, array in codebook.items()} | {
            f"{prefix}metric.{name}": array.astype(np.float16) if array.ndim == 2 else array
            for name, array in vars(self.metric).items()
        }

    @classmethod
    def from_arrays(cls, block: Block, arrays: dict[str, np.ndarray], prefix: str) -> Encoder:
        def part(name: str) -> dict[str, np.ndarray]:
            start = f"{prefix}{name}."
            return {
                key.removeprefix(start): array.astype(np.float32)
                for key, array in arrays.items()
                if key.startswith(start)
            }

        return cls(block, Codebook(**part("codebook")) if block.encoding == "vlad" else None, Metric(**part("metric")))


class Describer:
    """Turns pages into descriptors: unit vectors whose product is the likeness of two hands."""

    def __init__(
        self, encoders: Sequence[Encoder], network: Network | None, reader: FeatureReader | None = None
    ) -> None:
        self.encoders, self.network = encoders, network
        self.read = reader or FeatureReader([encoder.block for encoder in encoders], network)

    @property
    def columns(self) -> list[slice]:
        """Where each block lies in a descriptor."""
        ends = np.cumsum([0, *(len(encoder.metric.mean) for encoder in self.encoders)]).tolist()
        return [slice(start, stop) for start, stop in pairwise(ends)]

    @property
    def length(self) -> int:
        return self.columns[-1].stop

    def describe(self, page: Page) -> np.ndarray:
        vectors = [encoder.metric(pooled) for encoder, pooled in zip(self.encoders, self._pooled(page), strict=True)]
        return join([encoder.block for encoder in self.encoders], vectors)

    def describe_many(self, pages: Sequence[Page]) -> np.ndarray:
        return join([encoder.block for encoder in self.encoders], self.block_vectors(pages))

    def block_vectors(self, pages: Sequence[Page]) -> list[np.ndarray]:
        """Each block's vectors of many pages. `join` makes descriptors of them."""
        by_page = list(in_threads(self._pooled, pages))
        return [
            encoder.metric(
                np.array([rows[number] for rows in by_page], np.float32).reshape(-1, len(encoder.metric.mean))
            )
            for number, encoder in enumerate(self.encoders)
        ]

    def _pooled(self, page: Page) -> list[np.ndarray]:
        return [
            pool(found, encoder.codebook, self.network, [slice(None)])[0]
            for encoder, found in zip(self.encoders, self.read(page), strict=True)
        ]


def join(blocks: Sequence[Block], vectors: Sequence[np.ndarray]) -> np.ndarray:
    """The product of two joined descriptors is the weighted mean of their blocks' cosines."""
    total = sum(block.weight for block in blocks)
    weighted = [(block.weight / total) ** 0.5 * part for block, part in zip(blocks, vectors, strict=True)]
    return np.concatenate(weighted, axis=-1, dtype=np.float32)


def pool(
    features: Features, codebook: Codebook | None, network: Network | None, groups: Sequence[np.ndarray | slice]
) -> np.ndarray:
    if codebook:
        points, shares = codebook.assign(features.values)
        return np.stack([codebook.pool(points[group], shares[group]) for group in groups])
    if network is None:
        return unit(np.stack([features.values[group].mean(axis=0) for group in groups]))
    return unit(np.stack([network.pool(features.values[group]) for group in groups]))
