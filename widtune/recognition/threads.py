"""Work on many pages at once. ONNX Runtime, Pillow and NumPy release the interpreter's lock."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from joblib import cpu_count
from threadpoolctl import threadpool_limits

MOST_THREADS = 8
"""Each holds a page, so this bounds the memory."""


def cores() -> int:
    """Ray tells a trial its share of them in this variable."""
    return int(os.environ.get("OMP_NUM_THREADS", cpu_count()))


def in_threads[Item, Result](work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Results in order. Only a few items are taken ahead of the consumer."""
    if cores() <= 1:
        yield from map(work, items)
        return
    threads = min(cores() + 1, MOST_THREADS)  # One is usually waiting for the lock.
    waiting: deque[Future[Result]] = deque()
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as executor:
        for item in items:
            waiting.append(executor.submit(work, item))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
