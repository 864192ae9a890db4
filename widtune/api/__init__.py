"""What users call. Each function is a command of the same name, and returns what its `--json` prints.

They are imported on first use, so that `runs` loads no Keras and `--help` loads nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from widtune.data_prep.errors import WidtuneError
from widtune.environment import configure, require_full

if TYPE_CHECKING:
    from widtune.api.data import prepare
    from widtune.api.enrolling import enroll, forget
    from widtune.api.evaluating import compare, evaluate
    from widtune.api.evidence import explain, retrieve, verify
    from widtune.api.exporting import embed, export
    from widtune.api.grouping import cluster
    from widtune.api.identifying import identify
    from widtune.api.listing import models, runs, ui
    from widtune.api.promotion import promote, rollback
    from widtune.api.searching import search

__all__ = [
    "WidtuneError",
    "cluster",
    "compare",
    "embed",
    "enroll",
    "evaluate",
    "explain",
    "export",
    "forget",
    "identify",
    "models",
    "prepare",
    "promote",
    "retrieve",
    "rollback",
    "runs",
    "search",
    "ui",
    "verify",
]

_MODULES = {
    "data": ("prepare",),
    "enrolling": ("enroll", "forget"),
    "evaluating": ("compare", "evaluate"),
    "evidence": ("explain", "retrieve", "verify"),
    "exporting": ("embed", "export"),
    "grouping": ("cluster",),
    "identifying": ("identify",),
    "listing": ("models", "runs", "ui"),
    "promotion": ("promote", "rollback"),
    "searching": ("search",),
}
_LIGHT = ("evidence", "exporting", "grouping", "identifying")

configure()


def __getattr__(name: str) -> Any:
    for module, functions in _MODULES.items():
        if name in functions:
            if module not in _LIGHT:
                require_full(name)
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
