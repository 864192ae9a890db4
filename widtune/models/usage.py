"""How much of its GPU this process uses, by NVIDIA's own gauges, whatever the Keras backend."""

import os
import time
from collections.abc import Iterable
from statistics import fmean

HEADROOM = 1.5
"""Scoring whole pages takes more memory than a training step."""


def gpu_share(steps: Iterable[object]) -> float:
    """The share of the GPU that taking these steps keeps busy, or of its memory that they need, whichever is more."""
    import pynvml

    pynvml.nvmlInit()
    name = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]
    device = pynvml.nvmlDeviceGetHandleByIndex(int(name)) if name.isdigit() else pynvml.nvmlDeviceGetHandleByUUID(name)
    busy, read = [], 0.0
    for _ in steps:
        if time.monotonic() > read + 0.1:
            busy.append(pynvml.nvmlDeviceGetUtilizationRates(device).gpu / 100)
            read = time.monotonic()
    memory = pynvml.nvmlDeviceGetMemoryInfo(device)
    # The gauge looks back over up to a second, in which the first steps were still being compiled.
    return min(1.0, max(fmean(busy[len(busy) // 2 :]), HEADROOM * memory.used / memory.total))
