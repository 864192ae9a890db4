"""Importing TensorFlow, or Keras over it, without the lines that it prints before it reads its own log level."""

import importlib
import os
import sys
import tempfile
from typing import Any


def import_quietly(name: str) -> Any:
    """What native code writes to standard error meanwhile is shown only if the import fails."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    if name in sys.modules:
        return importlib.import_module(name)
    saved = os.dup(2)
    with tempfile.TemporaryFile() as held:
        os.dup2(held.fileno(), 2)
        try:
            return importlib.import_module(name)
        except Exception:
            held.seek(0)
            os.write(saved, held.read())
            raise
        finally:
            os.dup2(saved, 2)
            os.close(saved)
