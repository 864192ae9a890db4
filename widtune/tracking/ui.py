"""The MLflow UI over the workspace."""

import json
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil
from mlflow.exceptions import MlflowException

from widtune.data_prep.errors import WidtuneError
from widtune.tracking.tracker import Tracker

HOST = "127.0.0.1"
"""MLflow's server has no login here, so it is never bound to anything else."""
START_SECONDS = 120
COLUMNS = {
    "metrics": ("rank", "top1", "net_top1", "cpu_a_page"),
    "params": ("refit", "refit_scale", "base_weight", "aggregator", "k", "patch_count", "patch_size", "tuple_size"),
}


@contextmanager
def running_ui(tracker: Tracker, port: int) -> Iterator[tuple[str, subprocess.Popen[bytes] | None]]:
    """The address of the runs table, and the server's process unless it is a team's."""
    page = f"/#/experiments/{tracker.experiment}/runs?workflowType=machine_learning{_view(tracker)}"
    if tracker.uri.startswith(("http://", "https://")):
        yield tracker.address.rstrip("/") + page, None
        return
    if _answers(port):
        raise WidtuneError(f"Port {port} is in use. Choose another with --port.")
    log = tracker.workspace.root / "ui.log"
    command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", str(port), "--workers", "1"]
    stores = ["--backend-store-uri", tracker.uri, "--default-artifact-root", tracker.workspace.artifacts.as_uri()]
    with log.open("wb") as output:
        server = subprocess.Popen(
            [*command, *stores, "--no-serve-artifacts"], stdout=output, stderr=output, cwd=tracker.workspace.root
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not _answers(port):
            if server.poll() is not None or time.monotonic() > deadline:
                raise WidtuneError(f"The MLflow server did not start. Its messages are in {log}.")
            time.sleep(0.2)
        yield f"http://{HOST}:{port}{page}", server
    finally:
        with suppress(psutil.NoSuchProcess):
            for child in psutil.Process(server.pid).children(recursive=True):
                child.terminate()
        server.terminate()
        server.wait()


def _view(tracker: Tracker) -> str:
    """MLflow's table starts with no scores in it. Save a view of the latest search that has them, the best first."""
    searches = tracker.find_runs("tags.`widtune.run` = 'search'", 1)
    view = {
        "selectedColumns": [f"{kind}.`{name}`" for kind, names in COLUMNS.items() for name in names],
        "searchFilter": f"tags.`widtune.search` = '{searches[0].data.tags['widtune.search']}'" if searches else "",
        "orderByKey": "metrics.`rank`",
        "orderByAsc": True,
    }
    try:
        tracker.client.set_experiment_tag(tracker.experiment, "mlflow.sharedViewState.widtune", json.dumps(view))
    except MlflowException:  # A team's member who may only read.
        return ""
    return "&viewStateShareKey=widtune"


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
