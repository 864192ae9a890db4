"""A model's nets as plain functions: ONNX graphs in use, and Keras inside a trial."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal

import numpy as np

from widtune.config import Block
from widtune.environment import configure

type Forward = Callable[[np.ndarray], list[np.ndarray]]
"""A batch of uint8 images, to float32 outputs. Safe to call from threads."""
type Role = Literal["net", "base", "gradients", "classifier"]
type Nets = Mapping[Role, Forward]

LARGE = 400_000
"""After an input of more values, the memory that it took is given back. A server would hold it for good."""


def roles_of(blocks: Sequence[Block]) -> list[Role]:
    """The nets that a model with these blocks needs. One with none is a classifier."""
    return list(dict.fromkeys(block.branch for block in blocks)) or ["classifier"]


class OnnxNet:
    def __init__(self, graph: bytes) -> None:
        configure()  # ONNX Runtime would report its use to its makers.
        import onnxruntime

        options = onnxruntime.SessionOptions()
        # Pages are shared out over the cores, which scales better than sharing out one page's work.
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        options.enable_mem_pattern = False  # No two pages have one shape.
        self.graph, self._shrinking = graph, onnxruntime.RunOptions()
        self._shrinking.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._input = self._session.get_inputs()[0].name

    def __call__(self, batch: np.ndarray) -> list[np.ndarray]:
        return self._session.run(None, {self._input: batch}, self._shrinking if batch.size > LARGE else None)
