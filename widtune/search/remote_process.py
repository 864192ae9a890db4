"""Work of the driver's that needs Keras. It runs in a process of its own, so that the driver never loads Keras."""

from collections.abc import Callable
from typing import Any

import ray

from widtune.data_prep.errors import WidtuneError
from widtune.search.worker import explain_crash

RESTARTS = 3


class _Actor:
    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(*arguments)


class RemoteProcess:
    """The process starts, and takes its resources, with its first work."""

    def __init__(self, cpus: float, gpus: float) -> None:
        self._remote: Any = ray.remote(num_cpus=cpus, num_gpus=gpus, max_restarts=RESTARTS, max_task_retries=RESTARTS)
        self._process: Any = None

    @property
    def started(self) -> bool:
        return self._process is not None

    def begin(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Without waiting. Work is done in the order that it was given."""
        if not self.started:
            self._process = self._remote(_Actor).remote()
        return self._process.run.remote(function, *arguments)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return ray.get(self.begin(function, *arguments))
        except ray.exceptions.RayError as error:
            raise WidtuneError(explain_crash(error)) from error

    def close(self) -> None:
        if self.started:
            ray.kill(self._process)
