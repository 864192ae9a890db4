"""Retrieval and verification: each query against every other query and reference."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from widtune.evaluation.corpus import Sample, evenly
from widtune.evaluation.metrics import cllr, equal_error_rate, mean_average_precision
from widtune.evaluation.protocols import Outcome
from widtune.recognition.enrolment import describe_all
from widtune.recognition.gallery import Gallery
from widtune.recognition.identifier import Identifier
from widtune.recognition.verification import compare_pairs

MOST_PAIRED = 3000
"""Of the queries, and of the references."""


def pairwise_figures(
    identifier: Identifier, outcomes: Sequence[Outcome], queries: Sequence[Sample], others: Sequence[Sample]
) -> dict[str, Any]:
    """`outcomes` are those of the `queries`. Where it can be, verification is among writers unseen in training."""
    gallery = identifier.parts()[1]
    asked = [outcomes[place] for place in evenly(len(outcomes), MOST_PAIRED)]
    references = [others[place] for place in evenly(len(others), MOST_PAIRED)]
    samples, count = {sample.entry.digest: sample for sample in (*queries, *references)}, len(asked)
    pages = Gallery.of([outcome.entry for outcome in asked], np.array([outcome.descriptor for outcome in asked]))
    pages += _described(identifier, references)

    writers, digests = np.array([(entry.writer, entry.digest) for entry in pages.entries]).T
    descriptors, usable = pages.descriptors.astype(np.float32), digests[:count, None] != digests
    retrieval = mean_average_precision(descriptors[:count] @ descriptors.T, writers, usable)

    unseen = ~np.isin(writers, [entry.writer for entry in gallery.entries if entry.role == "trained"])
    once, same = np.triu(usable, 1), writers[:count, None] == writers
    choices = {"unseen in training": once & np.outer(unseen[:count], unseen), "seen in training": once}
    kind = next((kind for kind, pairs in choices.items() if len(np.unique(same[pairs])) == 2), None)
    if kind is None:
        return {"retrieval": retrieval, "verification": None}
    first, second = np.nonzero(choices[kind])
    compared = compare_pairs(identifier, pages, lambda place: samples[digests[place]].images(), (first, second))
    calibration, genuine = identifier.calibration, same[first, second]
    evidence = calibration.log_ratio(*compared, bounded=False) if calibration else compared[0]
    ratios = calibration.log_ratio(*compared) if calibration else None
    return {
        "retrieval": retrieval,
        "verification": {
            "equal_error_rate": equal_error_rate(evidence[genuine], evidence[~genuine]),
            "cllr": None if ratios is None else cllr(ratios[genuine], ratios[~genuine]),
            "same_pairs": int(genuine.sum()),
            "different_pairs": int((~genuine).sum()),
            "writers": kind,
        },
    }


def _described(identifier: Identifier, samples: Sequence[Sample]) -> Gallery:
    """Pages that the gallery already holds are not read again."""
    describer, gallery = identifier.parts()
    held = {gallery.entries[row].digest: row for rows in gallery.members.values() for row in rows}
    entries = [sample.entry for sample in samples if sample.entry.digest in held]
    rows = [held[entry.digest] for entry in entries]
    measured = [
        replace(entry, ink=gallery.entries[row].ink, size=gallery.entries[row].size)
        for entry, row in zip(entries, rows, strict=True)
    ]
    new = ((sample.entry, sample.images()) for sample in samples if sample.entry.digest not in held)
    return Gallery(measured, gallery.descriptors[rows]) + describe_all(describer, identifier.preparation, new)
