"""Registered models: their versions, the `production` alias and its history, and who has been forgotten."""

import getpass
import hashlib
import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from mlflow.entities.model_registry import ModelVersion, RegisteredModel
from mlflow.exceptions import MlflowException

from widtune.config import suggestion
from widtune.data_prep.errors import WidtuneError
from widtune.reports.text import as_markdown, with_interval
from widtune.tracking.tracker import Tracker, missing

PRODUCTION = "production"
SUCCEEDS = "succeeds"


@dataclass(frozen=True)
class Version:
    name: str
    number: int
    run_id: str
    source: str
    tags: Mapping[str, str]

    def __str__(self) -> str:
        return f"{self.name}/{self.number}"

    @classmethod
    def of(cls, version: ModelVersion) -> Version:
        return cls(version.name, int(version.version), str(version.run_id), str(version.source), version.tags)


def score_tags(test: Mapping[str, Any]) -> dict[str, str]:
    """A version's test score, as tags that read well in the UI."""
    if test["top1"] is None:
        return {}
    figures = {
        "top1": test["top1"],
        "low": test["interval"][0],
        "high": test["interval"][1],
        "queries": test["queries"],
    }
    return {f"test_{name}": f"{value:g}" for name, value in figures.items()}


def score_of(tags: Mapping[str, str]) -> dict[str, Any] | None:
    """The reverse of `score_tags`. The first release wrote one tag of JSON."""
    if "test_top1" not in tags:
        return json.loads(tags.get("test", "null"))
    interval = [float(tags["test_low"]), float(tags["test_high"])]
    return {"top1": float(tags["test_top1"]), "interval": interval, "queries": int(tags["test_queries"])}


def description(tags: Mapping[str, str]) -> str:
    """Of a version, from its tags."""
    parent = f" from {tags['parent']}" if "parent" in tags else ""
    score = f" Test top-1 when trained: {with_interval(test)}." if (test := score_of(tags)) else ""
    data = tags.get("data", "") + " (synthetic)" * (tags.get("synthetic") == "true")
    return as_markdown(f"Made by {tags['origin']}{parent}, and knows {tags['writers']} writers. Data: {data}.{score}")


class Registry:
    def __init__(self, tracker: Tracker) -> None:
        self.tracker, self.client = tracker, tracker.client

    def models(self) -> list[RegisteredModel]:
        return list(self.client.search_registered_models("tags.widtune = 'true'", max_results=1000))

    def find(self, name: str) -> RegisteredModel | None:
        try:
            return self.client.get_registered_model(name)
        except MlflowException as error:
            if missing(error):
                return None
            raise

    def model(self, name: str) -> RegisteredModel:
        if found := self.find(name):
            return found
        names = [model.name for model in self.models()]
        hint = suggestion(name, names) if names else "Make one with `widtune enroll --from base` or `widtune search`."
        raise WidtuneError(f"There is no model {name!r}{' that this user may see' * self.tracker.remote}. {hint}")

    def versions(self, name: str) -> list[Version]:
        """The oldest first."""
        found = self.client.search_model_versions(f"name = '{self.model(name).name}'")
        return sorted(map(Version.of, found), key=lambda version: version.number)

    def production(self, name: str) -> Version | None:
        number = self.model(name).aliases.get(PRODUCTION)
        return None if number is None else self._version(name, int(number))

    def in_production(self) -> list[str]:
        return [model.name for model in self.models() if PRODUCTION in model.aliases]

    def resolve(self, reference: str | None, *, newest: bool = False) -> Version:
        """`name/3`, `name@alias`, or `name`: its production version, or with `newest` its latest."""
        if reference is None:
            return self.resolve(self._only_production())
        parts = re.fullmatch(r"([^/@]+)(?:/(\d+)|@(\S+))?", reference)
        if not parts:
            raise WidtuneError(f"A model is NAME, NAME/VERSION or NAME@ALIAS; got {reference!r}.")
        name, number, alias = parts.groups()
        if number:
            return self._version(self.model(name).name, int(number))
        if newest and not alias and (versions := self.versions(name)):
            return versions[-1]
        if (number := self.model(name).aliases.get(alias or PRODUCTION)) is None:
            raise WidtuneError(
                f"{name} has no {alias or PRODUCTION} version. Run `widtune promote {name}`, or name one as {name}/1."
            )
        return self._version(name, int(number))

    def create(self, name: str, source: str, run_id: str, tags: Mapping[str, str]) -> Version:
        """A new version from this run, or the one that an interrupted attempt has already made from it."""
        if not self.find(name):
            with suppress(MlflowException):  # Another process may have been first.
                self.client.create_registered_model(
                    name, {"widtune": "true"}, "Names the writer of a page of handwriting."
                )
            if not self.find(name):
                raise WidtuneError(f"The model {name!r} is another user's, or cannot be made. Choose another name.")
        made = next((version for version in self.versions(name) if version.run_id == run_id), None)
        return made or Version.of(
            self.client.create_model_version(name, source, run_id, dict(tags), description=description(tags))
        )

    def move_production(self, version: Version, action: str, why: str) -> None:
        previous = self.production(version.name)
        event = {
            "action": action,
            "version": version.number,
            "previous": previous.number if previous else None,
            "who": getpass.getuser(),
            "when": datetime.now(UTC).isoformat(timespec="seconds"),
            "why": why[:500],
        }
        self.client.set_registered_model_alias(version.name, PRODUCTION, str(version.number))
        self.client.set_registered_model_tag(version.name, f"history.{time.time_ns()}", json.dumps(event))

    def successor(self, parent: Version, after: int, before: int) -> Version:
        """The first version between these numbers that is to succeed `parent`, or else production as it is.

        MLflow has no lock, but it gives out each number once: of two that succeed one parent, the lower is first.
        """
        rivals = (version for version in self.versions(parent.name) if after < version.number < before)
        return next((one for one in rivals if one.tags.get(SUCCEEDS) == str(parent)), None) or self.resolve(parent.name)

    def history(self, name: str) -> list[dict[str, Any]]:
        tags = self.model(name).tags
        return [json.loads(tags[key]) for key in sorted(tags) if key.startswith("history.")]

    def before_production(self, name: str) -> Version:
        """What a rollback returns to. Moves of the alias that were made by hand count as promotions."""
        current = self.resolve(name).number
        stack: list[int] = []
        for event in [*self.history(name), {"action": "end", "previous": current}]:
            if event["previous"] is not None and stack[-1:] != [event["previous"]]:
                stack.append(event["previous"])
            if event["action"] != "end":
                # Forgetting is not to be undone, so it takes its parent's place.
                del stack[len(stack) - {"rollback": 2, "forget": 1}.get(event["action"], 0) :]
                stack.append(event["version"])
        if len(stack) < 2:
            raise WidtuneError(
                f"No earlier production version of {name} is on record. Use `widtune promote {name}/VERSION`."
            )
        return self._version(name, stack[-2])

    def forgotten(self, name: str) -> list[str]:
        tags = model.tags if (model := self.find(name)) else {}
        return sorted(writer for key, writer in tags.items() if key.startswith("forgotten."))

    def set_forgotten(self, name: str, writer: str, forgotten: bool) -> None:
        key = f"forgotten.{hashlib.sha256(writer.encode()).hexdigest()[:16]}"
        if forgotten:
            self.client.set_registered_model_tag(name, key, writer)
        elif key in self.model(name).tags:
            self.client.delete_registered_model_tag(name, key)

    def _version(self, name: str, number: int) -> Version:
        try:
            return Version.of(self.client.get_model_version(name, str(number)))
        except MlflowException as error:
            if not missing(error):
                raise
            numbers = ", ".join(str(version.number) for version in self.versions(name))
            raise WidtuneError(f"{name} has no version {number}. It has: {numbers}.") from error

    def _only_production(self) -> str:
        names = self.in_production()
        if not names:
            raise WidtuneError(
                "No model is in production. Add --known, or make one with "
                "`widtune enroll SOURCE --model NAME --from base`, "
                "or `widtune search` and `widtune promote`."
            )
        if len(names) > 1:
            raise WidtuneError(f"Several models are in production: {', '.join(names)}. Choose one with --model.")
        return names[0]
