"""Starting or joining Ray, sharing out its resources, and checking that every node can do the work."""

import logging
import math
import os
import shutil
import socket
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, contextmanager
from dataclasses import dataclass
from importlib import metadata
from typing import Any

from joblib import cpu_count

from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.quiet import quietly
from widtune.search.storage import Storage

TRIAL_BYTES = 2 * 2**30
"""About what a trial of the default net needs. No more run at once than there is memory for."""
CHECK_SECONDS = 60
NETWORKED = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"

QUIET = {
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    # Ctrl-C is ours: Tune would return as if every trial had finished.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",
    "TUNE_MAX_PENDING_TRIALS_PG": "64",
}


@dataclass(frozen=True)
class Resources:
    cpus: float
    gpus: float
    at_once: int


def import_ray(*, one_machine: bool) -> Any:
    """For one machine, every port is on loopback and no outside address is looked up."""
    for name, value in QUIET.items():
        os.environ.setdefault(name, value)
    if one_machine:
        os.environ[NETWORKED] = "0"
    import ray
    from ray._private import node, ray_constants

    # Ray reads that variable as it is imported, which may have been for an earlier search.
    ray_constants.ENABLE_RAY_CLUSTER = os.environ.get(NETWORKED) != "0"
    # No setting stops the dashboard's process from probing cloud metadata addresses, so it is never started.
    node.Node.start_api_server = lambda *_, **__: None  # type: ignore[method-assign]
    return ray


@contextmanager
def connected(address: str | None, debug: bool = False) -> Iterator[None]:
    """A cluster of our own, the one at `address`, or the one that the caller has already joined."""
    joined = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    with ExitStack() as stack:
        stack.callback(_restore_environment, dict(os.environ))
        ray = import_ray(one_machine=address is None and not joined)
        if not joined:
            options: dict[str, Any] = {
                "log_to_driver": debug,
                "logging_level": logging.INFO if debug else logging.CRITICAL,
            }
            # Ray's socket paths must be short, which rules out the workspace.
            scratch = tempfile.mkdtemp(prefix="wt", dir="/tmp" if os.name == "posix" else None)
            stack.callback(shutil.rmtree, scratch, ignore_errors=True)
            if address is None:
                options |= {"include_dashboard": False, "object_store_memory": 2**28, "_temp_dir": scratch}
                # Ray would count cores that this process may not use, as under Slurm or taskset.
                options["num_cpus"] = cpu_count()
            else:
                _check_address(address)
            stack.callback(ray.shutdown)
            try:
                # Workers import from the driver's current folder first, which may hold another widtune.
                with chdir(scratch), quietly():
                    ray.init(address or "local", **options)
            except Exception as error:
                raise WidtuneError(
                    f"Ray could not be {f'joined at {address}' if address else 'started'}: {error}"
                ) from error
        yield


def _restore_environment(before: dict[str, str]) -> None:
    for name in os.environ.keys() - before.keys():
        del os.environ[name]
    os.environ.update(before)


def _check_address(address: str) -> None:
    """Ray itself would keep trying for minutes."""
    host, _, port = address.rpartition(":")
    if address == "auto":
        return
    if "://" in address or not port.isdigit():
        raise WidtuneError(f"--address must be auto or HOST:PORT of the head node; got {address!r}.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
    except OSError as error:
        raise WidtuneError(f"No Ray cluster answers at {address}: {error.strerror or error}.") from error


def working_nodes() -> list[dict[str, Any]]:
    import ray

    return [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]


def share_out(nodes: list[dict[str, float]], trials: int, cpus: float | None, gpus: float | None) -> Resources:
    """By default a trial has one GPU, if there are any. Cores go to more trials at once before more threads."""
    if gpus is None:
        gpus = 1.0 if any(node.get("GPU") for node in nodes) else 0.0
    if gpus < 0 or (gpus > 1 and gpus % 1) or (cpus is not None and cpus <= 0):
        raise WidtuneError(f"--gpus must be from 0 to 1 or whole, and --cpus above 0; got {gpus:g} and {cpus}.")
    able = [node for node in nodes if node.get("GPU", 0) >= gpus and node["CPU"] >= (cpus or 0)]
    if not able:
        most = {kind: max((node.get(kind, 0) for node in nodes), default=0) for kind in ("GPU", "CPU")}
        raise WidtuneError(
            f"A trial asks for {gpus:g} GPUs and {cpus or 1:g} CPUs, and no node has more than "
            f"{most['GPU']:g} GPUs and {most['CPU']:g} CPUs."
        )

    def slots(node: dict[str, float], cores: float) -> int:
        by_device = node["GPU"] / gpus if gpus else max(1, node.get("memory", 0) // TRIAL_BYTES)
        return int(min(node["CPU"] / cores, by_device) + 1e-9)

    if cpus is None:
        share = -(-trials // len(able))
        cpus = min(node["CPU"] // max(1, min(slots(node, 1), share)) for node in able)
    return Resources(cpus, gpus, max(1, min(trials, sum(slots(node, cpus) for node in able))))


def gpu_fraction(nodes: list[dict[str, float]], share: float) -> float:
    """For trials that each need this share of a GPU, and two cores: one to step, and one to cut batches."""
    cores = min(node["CPU"] / node["GPU"] for node in nodes if node.get("GPU"))
    # Ray counts in ten-thousandths, and rounding up would lose a place.
    return math.floor(1e4 / max(1, min(int(1 / max(share, 0.01)), int(cores // 2)))) / 1e4


def on_every_node(function: Callable[..., Any], *arguments: Any) -> Iterator[tuple[str, Any]]:
    """Each node's name, and what the function returned there."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    remote = ray.remote(num_cpus=0, max_retries=0)(function)
    calls = [
        (
            node["NodeManagerHostname"],
            remote.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)).remote(
                *arguments
            ),
        )
        for node in working_nodes()
    ]
    for name, call in calls:
        try:
            yield name, ray.get(call, timeout=CHECK_SECONDS)
        except ray.exceptions.RayError as error:
            raise WidtuneError(f"Node {name} cannot run a task: {last_line(error)}") from error


def check_nodes(storage: Storage, folder: str) -> None:
    """Every node must have this version of widtune, and read and write the storage."""
    token = uuid.uuid4().hex.encode()
    storage.write(f"{folder}/probe", token)

    # A closure travels whole, so it also runs where widtune is missing.
    def check(uri: str, version: str) -> str | None:
        try:
            from importlib import metadata

            from widtune.search.storage import Storage

            if (found := metadata.version("widtune")) != version:
                return f"it has widtune {found}, and the driver has {version}"
        except ImportError as error:
            return f"widtune is not installed there ({error})"
        try:
            if Storage(uri).read(f"{folder}/probe") != token:
                return f"it does not see the driver's files in {uri}. Give --storage a shared folder or an S3 bucket"
            Storage(uri).write(f"{folder}/probe", token)
        except OSError as error:
            return f"it cannot use the storage {uri}: {error}"
        return None

    for name, problem in on_every_node(check, storage.uri, metadata.version("widtune")):
        if problem:
            raise WidtuneError(f"Node {name} cannot run trials: {problem}.")


def gpu_problem(gpus: float) -> str | None:
    """Why a trial could not train on a GPU. Ray also counts those that Keras has no driver or libraries for."""
    import ray

    def problem() -> str | None:
        from widtune.models.devices import gpu_problem

        return gpu_problem()

    try:
        return ray.get(ray.remote(num_cpus=0, num_gpus=gpus, max_calls=1, max_retries=0)(problem).remote())
    except ray.exceptions.RayError as error:
        return f"trying it failed with {last_line(error)}"


def last_line(error: BaseException) -> str:
    """Ray's errors hold a whole traceback, with the cause at its end."""
    return str(error).strip().splitlines()[-1].strip()[:500]
