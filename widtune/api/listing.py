"""Looking at what has been done. Nothing here loads Keras."""

import webbrowser
from collections.abc import Callable
from typing import Any

from widtune.api.session import opened
from widtune.data_prep.errors import WidtuneError
from widtune.tracking.registry import score_of
from widtune.tracking.runs import trial_runs
from widtune.tracking.ui import running_ui
from widtune.tracking.workspace import PathLike


def runs(model: str | None = None, *, workspace: PathLike | None = None) -> list[dict[str, Any]]:
    """The trials of a model's latest search, or of every model's, with the best first."""
    with opened(workspace) as session:
        rows = trial_runs(session.tracker, model)
        if model and not rows:
            raise WidtuneError(f"No search for {model!r} has any trials here. `widtune runs` lists those that do.")
        return rows


def models(*, workspace: PathLike | None = None) -> list[dict[str, Any]]:
    """Every version of every model, with its test score, its aliases, and each time it was put in production."""
    with opened(workspace) as session:
        registry = session.registry
        return [
            {
                "model": model.name,
                "version": version.number,
                "aliases": sorted(alias for alias, number in model.aliases.items() if int(number) == version.number),
                "origin": version.tags.get("origin"),
                "parent": version.tags.get("parent"),
                "data": version.tags.get("data"),
                "synthetic": version.tags.get("synthetic") == "true",
                "writers": int(version.tags.get("writers", 0)),
                "test": score_of(version.tags),
                "history": [event for event in history if event["version"] == version.number],
            }
            for model in registry.models()
            for history in [registry.history(model.name)]
            for version in registry.versions(model.name)
        ]


def ui(
    *,
    port: int = 5000,
    browser: bool = True,
    on_ready: Callable[[str], object] = print,
    workspace: PathLike | None = None,
) -> None:
    """Serve the MLflow UI on loopback until interrupted, or point to the team's server."""
    with opened(workspace) as session, running_ui(session.tracker, port) as (url, server):
        on_ready(url)
        if browser:
            webbrowser.open(url)
        if server:
            server.wait()
