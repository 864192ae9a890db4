"""Variables that must be set before Ray, MLflow, ONNX Runtime or TensorFlow is imported.

By default the first three contact outside hosts. Handwriting is personal data, so widtune's processes talk
only to the servers that the user names.
"""

import os
from importlib.util import find_spec

from widtune.data_prep.errors import WidtuneError

PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "off",
    # Otherwise, under `uv run`, Ray uploads the current directory to the cluster.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}

DEFAULTS = {
    # A fraction of a GPU is only bookkeeping to Ray. Without these, the first trial takes all its memory.
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # MLflow's own retries would stall a command for minutes on a server that is down.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
}


def configure() -> None:
    os.environ.update(PRIVATE)
    for name, value in DEFAULTS.items():
        os.environ.setdefault(name, value)


def is_light() -> bool:
    """Whether this is widtune-runtime, which applies models and nothing more."""
    return find_spec("ray") is None


def require_full(task: str) -> None:
    if is_light():
        raise WidtuneError(
            f"{task} needs the whole of widtune, and this is widtune-runtime. In a new environment, run "
            "`pip install .` in a clone. Here, models are base or a file from `widtune export`."
        )
