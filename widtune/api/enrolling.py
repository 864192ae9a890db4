"""Changing who is in a model's gallery. Each change is a new version, and no training."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from widtune.api.identifying import images_in
from widtune.api.session import Session, opened
from widtune.config import suggestion
from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.layouts import Sample as File
from widtune.data_prep.layouts import list_samples
from widtune.data_prep.names import case_warnings, label
from widtune.evaluation.corpus import Sample, read_labelled
from widtune.recognition.enrolment import describe_all
from widtune.recognition.gallery import Entry
from widtune.recognition.identifier import Identifier
from widtune.recognition.storage import OWN_CODE, save_identifier
from widtune.recognition.threads import in_threads
from widtune.tracking.logged_model import fetch, register_derived
from widtune.tracking.registry import SUCCEEDS, Version
from widtune.tracking.workspace import PathLike


def enroll(
    source: PathLike, *, writer: str | None = None, model: str | None = None, workspace: PathLike | None = None
) -> dict[str, Any]:
    """Add a folder of writers or a manifest. With `writer`, `source` is an image or a folder in that one hand."""
    if writer is not None and not label(writer):
        raise WidtuneError("The writer's id cannot be blank.")
    if writer is None and Path(source).is_file() and Path(source).suffix.lower() not in (".csv", ".tsv", ".txt"):
        raise WidtuneError(f"Whose writing is {source}? Add --writer.")
    files = [File(path, label(writer)) for path in images_in(source)] if writer else list_samples(Path(source))
    labelled = [file for file in files if file.writer and file.split != "test"]
    if not labelled:
        raise WidtuneError(
            f"{source} has no labelled image outside a test split. For a folder in one hand, add --writer."
        )
    read = list(in_threads(read_labelled, labelled))
    report: dict[str, Any] = {
        "unlabelled": sum(not file.writer for file in files),
        "test_pages": sum(bool(file.writer) for file in files) - len(labelled),
    }

    with opened(workspace) as session, session.enrolled.adding() as keep:

        def add(identifier: Identifier) -> Identifier | None:
            describer, gallery = identifier.parts()
            fresh, clashes = _new_pages(identifier, [sample for samples, _ in read for sample in samples])
            report.update(
                pages=len(fresh),
                enrolled=sorted({sample.entry.writer for sample in fresh}),
                new_writers=sorted({sample.entry.writer for sample in fresh} - set(gallery.writers)),
                skipped=[problem for _, problems in read for problem in problems] + clashes,
                warnings=case_warnings([*gallery.writers, *(sample.entry.writer for sample in fresh)]),
            )
            if not fresh:
                return None
            # A retrained net must describe these pages anew, so the workspace keeps them.
            keep({sample.entry.digest: sample.stored[0] for sample in fresh})
            added = describe_all(
                describer, identifier.preparation, ((sample.entry, sample.images()) for sample in fresh)
            )
            return identifier.with_gallery(gallery + added)

        result = change(session, model, "enroll", add)
        for name in set(report["enrolled"]) & set(session.registry.forgotten(result["model"])):
            session.registry.set_forgotten(result["model"], name, False)
        return result | report


def forget(writer: str, *, model: str | None = None, workspace: PathLike | None = None) -> dict[str, Any]:
    """Remove a writer's descriptors and enrolled pages, and keep them out of rollbacks and retraining."""
    with opened(workspace) as session:
        name = session.registry.resolve(model).name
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
            f"Older versions ({', '.join(map(str, older))}) keep whatever descriptors they had. "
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
    return replace(identifier, card=card).with_gallery(kept)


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
    identifier = edited or session.load(parent)
    return {
        "model": name,
        "version": version.number,
        "parent": parent.number,
        "production": from_production,
        "writers": len(identifier.writers),
        "caveat": identifier.caveat(),
    }


def derive(
    session: Session, parent: Version, identifier: Identifier, action: str, *, succeeds: bool = False
) -> Version:
    """`succeeds` tells other machines that it is about to take its parent's place in production."""
    with session.workspace.scratch() as scratch:
        save_identifier(identifier, Path(scratch))
        if identifier.config.own_module:
            shutil.copytree(fetch(session.registry, parent) / OWN_CODE, Path(scratch, OWN_CODE))
        tags = {
            "origin": action,
            "writers": str(len(identifier.writers)),
            SUCCEEDS: str(parent) if succeeds else "none",
        }
        return register_derived(session.registry, parent, Path(scratch), tags)


def _new_pages(identifier: Identifier, samples: list[Sample]) -> tuple[list[Sample], list[dict[str, str]]]:
    """Those that the gallery does not hold yet, and the ones that it holds under another writer."""
    gallery = identifier.parts()[1]
    padded = {writer.lstrip("0"): writer for writer in gallery.writers if writer.startswith("0") and writer.isdecimal()}
    owners = {entry.sheet: entry.writer for entry in gallery.entries if entry.role != "probe"}
    fresh, clashes = [], []
    for sample in samples:
        entry = sample.entry
        if entry.writer not in gallery.columns and entry.writer in padded:
            raise WidtuneError(
                f"Writer {entry.writer!r} is new, and {padded[entry.writer]!r} is known. A spreadsheet may have "
                "dropped the zeros: format that column as text. If they are two people, give the new one another id."
            )
        if entry.sheet not in owners:
            owners[entry.sheet] = entry.writer
            fresh.append(sample)
        elif owners[entry.sheet] != entry.writer:
            clashes.append(
                {"file": entry.source, "cause": f"the same image is already known as writer {owners[entry.sheet]}'s"}
            )
    return fresh, clashes
