"""Changing who is in a model's gallery. Each change is a new version, and no training."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from widtune.api.known import KnownPages
from widtune.api.session import Model, Session, opened
from widtune.config import suggestion
from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.names import label
from widtune.recognition.gallery import Entry
from widtune.recognition.identifier import Identifier
from widtune.recognition.storage import copy_keras_files, save_identifier
from widtune.tracking.logged_model import register_change
from widtune.tracking.registry import SUCCEEDS, Version
from widtune.tracking.workspace import PathLike, check_model_name


def enroll(
    source: PathLike,
    *,
    writer: str | None = None,
    model: str | None = None,
    start_from: PathLike | None = None,
    zones: Sequence[str] = (),
    workspace: PathLike | None = None,
) -> dict[str, Any]:
    """Add a folder of writers or a manifest. With `writer`, `source` is an image or a folder in that one hand.

    With `start_from`, `model` is a new one, which starts as that one is and goes into production.
    """
    if writer is not None and not label(writer):
        raise WidtuneError("The writer's id cannot be blank.")
    if writer is None and Path(source).is_file() and Path(source).suffix.lower() not in (".csv", ".tsv", ".txt"):
        raise WidtuneError(f"Whose writing is {source}? Add --writer.")
    if start_from and not model:
        raise WidtuneError("--from starts a new model. Name it with --model.")
    with opened(workspace) as session:
        name = _new_name(session, model) if start_from and model else _registered(session, model)
        report: dict[str, Any] = {}
        with session.enrolled.adding() as keep:

            def add(identifier: Identifier) -> Identifier | None:
                pages = KnownPages.read(source, identifier.reading(zones), writer, alone=not identifier.writers)
                addition = pages.added_to(replace(pages.model, finder=identifier.finder))
                writers = {sample.entry.writer for sample in addition.fresh}
                report.update(
                    unlabelled=pages.unlabelled,
                    test_pages=pages.test_pages,
                    pages=len(addition.fresh),
                    enrolled=sorted(writers),
                    new_writers=sorted(writers - set(identifier.writers)),
                    skipped=addition.skipped,
                    warnings=addition.warnings,
                )
                # A retrained net must embed these pages anew, so the workspace keeps them.
                keep({sample.entry.digest: sample.stored[0] for sample in addition.fresh})
                return addition.identifier if addition.fresh else None

            if start_from:
                result = _start(session, name, session.model(start_from, needs_writers=False), add)
            else:
                result = change(session, model, "enroll", add)
        for returning in set(report["enrolled"]) & set(session.registry.forgotten(name)):
            session.registry.set_forgotten(name, returning, False)
        return result | report


def _registered(session: Session, reference: str | None) -> str:
    if session.file_of(reference):
        raise WidtuneError(
            f"{reference} cannot be changed. Make a model of it: "
            f"`widtune enroll SOURCE --model NAME --from {reference}`."
        )
    return session.registry.resolve(reference).name


def _new_name(session: Session, name: str) -> str:
    if session.registry.find(check_model_name(name)) and session.registry.versions(name):
        raise WidtuneError(f"There is already a model {name}. Leave --from out to add to it, or choose another name.")
    return name


def _start(
    session: Session, name: str, start: Model, edit: Callable[[Identifier], Identifier | None]
) -> dict[str, Any]:
    start.identifier.parts()
    with session.workspace.lock(f"model-{name}"):
        _new_name(session, name)
        identifier = edit(start.identifier) or start.identifier
        tags = {"net": start.fingerprint, "synthetic": json.dumps(identifier.card.synthetic), "data": start.name}
        tags = {**(start.version.tags if start.version else tags), "parent": str(start), SUCCEEDS: "none"}
        version = _register(session, name, identifier, start.place, tags | {"origin": "enroll"})
        for writer in session.registry.forgotten(start.name) if start.version else ():
            session.registry.set_forgotten(name, writer, True)
        session.registry.move_production(version, "enroll", f"enroll from {start}")
    return _summary(version, None, True, identifier)


def forget(writer: str, *, model: str | None = None, workspace: PathLike | None = None) -> dict[str, Any]:
    """Remove a writer's embeddings and enrolled pages, and keep them out of rollbacks and retraining."""
    with opened(workspace) as session:
        name = _registered(session, model)
        held: list[Entry] = []
        if writer not in session.load(session.registry.resolve(model)).writers:
            writer = label(writer)

        def remove(identifier: Identifier) -> Identifier:
            entries = identifier.parts()[1].entries
            if writer not in identifier.writers:
                raise WidtuneError(f"{name} has no writer {writer!r}. {suggestion(writer, identifier.writers)[:200]}")
            held[:] = [entry for entry in entries if entry.writer == writer]
            return without_writers(identifier, {writer})

        result = change(session, model, "forget", remove)
        session.registry.set_forgotten(name, writer, True)
        shared = session.enrolled.release({entry.digest for entry in held})
        older = [version.number for version in session.registry.versions(name) if version.number < result["version"]]
        remains = [
            f"Older versions ({', '.join(map(str, older))}) keep whatever embeddings they had. "
            "To be rid of those, delete the versions, their runs and their files in MLflow."
        ]
        if shared:
            remains.append(f"{len(shared)} of their enrolled pages stay in the workspace, as another model uses them.")
        if any(entry.role == "trained" for entry in held):
            remains.append(
                f"The net's weights and codebooks were fitted on this writer's pages. "
                f"`widtune search SPACE --from {name}` trains without them."
            )
        if any(entry.role != "enrolled" for entry in held):
            remains.append(
                "The prepared data set still holds their pages, and a search's report of errors may show them."
            )
        return result | {"forgotten": writer, "remains": remains}


def without_writers(identifier: Identifier, writers: set[str]) -> Identifier:
    gallery = identifier.parts()[1]
    kept = gallery.only(lambda entry: entry.writer not in writers)
    if not kept.writers:
        raise WidtuneError("That would leave the model with no writer. Delete the model in MLflow instead.")
    theirs = {entry.digest for entry in gallery.entries if entry.writer in writers}
    card = replace(identifier.card, digests=[digest for digest in identifier.card.digests if digest not in theirs])
    # The cohort holds an embedding of each trained writer too.
    trained = {entry.writer for entry in gallery.entries if entry.role == "trained"} & writers
    cohort = identifier.cohort and identifier.cohort.only(lambda entry: entry.writer not in trained)
    return replace(identifier, card=card, gallery=kept, cohort=cohort)


def change(
    session: Session, reference: str | None, action: str, edit: Callable[[Identifier], Identifier | None]
) -> dict[str, Any]:
    """Register the edited model, and move `production` to it if it started from there."""
    registry = session.registry
    name = registry.resolve(reference).name
    with session.workspace.lock(f"model-{name}"):
        parent = registry.resolve(reference or name)
        from_production = parent == registry.production(name)
        while True:
            known = registry.versions(name)[-1].number
            edited = edit(session.load(parent))
            version = derive(session, parent, edited, action, succeeds=from_production) if edited else parent
            # The lock covers this machine. If another has changed production meanwhile, start again from there.
            if not from_production or (current := registry.successor(parent, known, version.number)) == parent:
                break
            parent = current
        if edited and from_production:
            registry.move_production(version, action, f"{action} from version {parent.number}")
    return _summary(version, parent.number, from_production, edited or session.load(parent))


def derive(
    session: Session, parent: Version, identifier: Identifier, action: str, *, succeeds: bool = False
) -> Version:
    """`succeeds` tells other machines that it is about to take its parent's place in production."""
    tags = {"origin": action, "parent": str(parent), SUCCEEDS: str(parent) if succeeds else "none"}
    return _register(session, parent.name, identifier, session.folder(parent), {**parent.tags, **tags})


def _register(session: Session, name: str, identifier: Identifier, origin: Path, tags: dict[str, str]) -> Version:
    def write(folder: Path) -> None:
        save_identifier(identifier, folder)
        copy_keras_files(origin, folder)

    return register_change(session.registry, name, write, tags | {"writers": str(len(identifier.writers))})


def _summary(version: Version, parent: int | None, production: bool, identifier: Identifier) -> dict[str, Any]:
    return {
        "model": version.name,
        "version": version.number,
        "parent": parent,
        "production": production,
        "writers": len(identifier.writers),
        "caveat": identifier.caveat(),
    }
