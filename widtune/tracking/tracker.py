"""The connection to MLflow: the workspace's own database, or the server that MLflow's variables name."""

import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from http import HTTPStatus
from pathlib import Path
from urllib.parse import quote, urlsplit

from mlflow import MlflowClient
from mlflow.entities import Experiment, Run
from mlflow.exceptions import MlflowException

from widtune.data_prep.errors import WidtuneError
from widtune.tracking.workspace import Workspace

SILENCE_SECONDS = 900
"""A search on another machine that has given no sign of life for so long is dead."""

ABSOLUTE_PATHS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "storage_location"),
    ("model_versions", "source"),
)


def missing(error: MlflowException) -> bool:
    """A server with logins does not tell a user who is no admin whether a thing is absent or only not theirs."""
    return error.error_code == "RESOURCE_DOES_NOT_EXIST" or _status(error) == HTTPStatus.FORBIDDEN


def _status(error: Exception) -> int | None:
    return error.get_http_status_code() if isinstance(error, MlflowException) else None


class Tracker:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._local_uri = _sqlite_uri(workspace.database)
        self.uri = os.environ.get("MLFLOW_TRACKING_URI") or self._local_uri
        self.remote = self.uri != self._local_uri
        self.place = f"{socket.gethostname()}:{workspace.root}"
        with self.reaching():
            if not self.remote:
                self._open_database()
                self._upgrade_database()
            self.client = MlflowClient(self.uri, os.environ.get("MLFLOW_REGISTRY_URI") or self.uri)

    @property
    def address(self) -> str:
        """The URI without any password in it."""
        parts = urlsplit(self.uri)
        return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl() if parts.netloc else self.uri

    @contextmanager
    def reaching(self) -> Iterator[None]:
        try:
            yield
        except (MlflowException, sqlite3.Error) as error:
            message = " ".join(str(error).replace(self.uri, self.address).split())
            if _status(error) == HTTPStatus.UNAUTHORIZED:
                message = "it refused the login. Set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD"
            elif _status(error) == HTTPStatus.FORBIDDEN:
                message = "this user has no permission for that. Ask the server's admin"
            elif "Max retries exceeded" in message:
                message = "it does not answer"
            raise WidtuneError(f"MLflow at {self.address}: {message[:300]}.") from error

    @cached_property
    def experiment(self) -> str:
        if chosen := os.environ.get("MLFLOW_EXPERIMENT_ID"):
            return chosen
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or "widtune"
        if not (found := self._find_experiment(name)):
            location = None if self.remote else self.workspace.artifacts.as_uri()
            with suppress(MlflowException):  # Another process may have been first.
                self.client.create_experiment(name, location, {"mlflow.experimentKind": "custom_model_development"})
            found = self._find_experiment(name)
        if found is None or found.lifecycle_stage != "active":
            raise WidtuneError(
                f"The MLflow experiment {name!r} is deleted, is another user's or cannot be made. "
                "Set MLFLOW_EXPERIMENT_NAME."
            )
        return found.experiment_id

    def _find_experiment(self, name: str) -> Experiment | None:
        try:
            return self.client.get_experiment_by_name(name)
        except MlflowException as error:
            if missing(error):
                return None
            raise

    def find_runs(self, where: str, most: int = 50_000) -> list[Run]:
        """The newest first."""
        return list(self.client.search_runs([self.experiment], where, max_results=most))

    def close_dead_runs(self) -> None:
        """Mark as killed what a dead process left running."""
        running = self.find_runs("attributes.status = 'RUNNING' and tags.`widtune.search` != ''")
        for search in {run.data.tags["widtune.search"] for run in running}:
            runs = [run for run in running if run.data.tags["widtune.search"] == search]
            if not self._is_alive(search, runs):
                for run in runs:
                    self.client.set_tag(run.info.run_id, "outcome", "killed")
                    self.client.set_terminated(run.info.run_id, "KILLED")

    def _is_alive(self, search: str, runs: list[Run]) -> bool:
        tags = next((run.data.tags for run in runs if "widtune.place" in run.data.tags), None)
        if tags is None:
            return False
        if self.remote and tags["widtune.place"] != self.place:
            return time.time() - float(tags["widtune.heartbeat"]) < SILENCE_SECONDS
        return self.workspace.is_locked(f"search-{tags['widtune.model']}")

    def _open_database(self) -> None:
        """Create it whole or not at all, and point it at this folder's files if it was moved or copied.

        MLflow stores absolute paths, and has no call that changes them: hence the SQL.
        """
        database, here = self.workspace.database, self.workspace.artifacts.as_uri()
        with self.workspace.lock("database"):
            if not database.exists():
                for stale in self.workspace.root.glob("new-*.db*"):
                    stale.unlink()
                fresh = database.with_name(f"new-{time.time_ns()}.db")
                _create_database(_sqlite_uri(fresh), here)
                fresh.rename(database)
            with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
                (default,) = connection.execute(
                    "SELECT artifact_location FROM experiments WHERE experiment_id = 0"
                ).fetchone()
                before = default.removesuffix("/0")
                for table, column in ABSOLUTE_PATHS if before != here else ():
                    connection.execute(
                        f"UPDATE {table} SET {column} = ?1 || substr({column}, length(?2) + 1) "
                        f"WHERE substr({column}, 1, length(?2)) = ?2",
                        (here, before),
                    )

    def _upgrade_database(self) -> None:
        """A newer MLflow refuses an older database until it is migrated. The old one is kept beside it."""
        with self.workspace.lock("database"):
            try:
                MlflowClient(self.uri, self.uri)
            except MlflowException as error:
                if "out-of-date database schema" not in str(error):
                    raise
                database = self.workspace.database
                upgraded = shutil.copyfile(database, database.with_name("new-upgraded.db"))
                command = [sys.executable, "-m", "mlflow", "db", "upgrade", _sqlite_uri(upgraded)]
                if subprocess.run(command, capture_output=True, check=False).returncode:
                    raise WidtuneError(f"{database} cannot be migrated. Was it made by a newer MLflow?") from error
                shutil.copyfile(database, database.with_name(f"mlflow-before-{time.strftime('%Y%m%d-%H%M%S')}.db"))
                # In place, since MLflow already has the file open.
                with closing(sqlite3.connect(upgraded)) as source, closing(sqlite3.connect(database)) as target:
                    source.backup(target)
                upgraded.unlink()


def _sqlite_uri(path: Path) -> str:
    return f"sqlite:///{quote(path.as_posix())}"


def _create_database(uri: str, artifacts: str) -> None:
    """The client would put the default experiment's files under the current folder, and keep the file open."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    SqlAlchemyStore(uri, artifacts).engine.dispose()
