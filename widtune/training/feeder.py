"""Cutting batches ahead of the trainer: in one thread for a CPU, and in a process a core for a GPU."""

import math
import multiprocessing
import os
import threading
from collections import deque
from collections.abc import Generator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any, Protocol

import numpy as np

type Batch = tuple[np.ndarray, Any]
"""Pictures in uint8, and their labels."""


class Sampler(Protocol):
    batch_shape: tuple[int, ...]

    def batch(self, step: int) -> Batch: ...


_given: dict[str, Any] = {}
"""In a feeding process: its sampler, and the slots that it fills."""


class Feeder:
    """Processes write their patches to shared memory. Through a pipe, they would wait on the trainer's own thread."""

    def __init__(self, sampler: Sampler, processes: int) -> None:
        self._shape = (max(1, 2 * processes), *sampler.batch_shape)
        self._sampler, self._processes, self._executor = sampler, processes, self._started(sampler, processes)

    def _started(self, sampler: Sampler, processes: int) -> Executor:
        if not processes:
            return ThreadPoolExecutor(1)
        context = multiprocessing.get_context("spawn")  # A fork would copy the GPU's handles.
        self._memory = context.RawArray("B", math.prod(self._shape))
        return ProcessPoolExecutor(processes, context, _begin, (sampler, self._memory, self._shape))

    def batches(self, steps: range) -> Generator[Batch]:
        waiting: deque[Future[Any]] = deque(map(self._order, steps[: self._shape[0]]))
        try:
            for step in steps:
                batch = waiting.popleft().result()
                if self._processes:
                    slots = np.frombuffer(self._memory, np.uint8).reshape(self._shape)
                    batch = slots[step % len(slots)].copy(), batch
                if (coming := step + self._shape[0]) in steps:
                    waiting.append(self._order(coming))
                yield batch
        finally:
            for future in waiting:  # They would overwrite the slots of the next steps that are asked for.
                future.exception()

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)

    def _order(self, step: int) -> Future[Any]:
        return self._executor.submit(_fill if self._processes else self._sampler.batch, step)


def _begin(sampler: Sampler, memory: Any, shape: tuple[int, ...]) -> None:
    def end_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(0)

    _given.update(sampler=sampler, slots=np.frombuffer(memory, np.uint8).reshape(shape))
    threading.Thread(target=end_with_parent, daemon=True).start()


def _fill(step: int) -> np.ndarray:
    slots = _given["slots"]
    slots[step % len(slots)], labels = _given["sampler"].batch(step)
    return labels
