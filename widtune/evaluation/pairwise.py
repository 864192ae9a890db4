"""Retrieval and verification: each query against other queries and references."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from widtune.data_prep.grids import evenly
from widtune.data_prep.splits import group
from widtune.evaluation.corpus import Sample
from widtune.evaluation.metrics import cllr, equal_error_rate, mean_average_precision
from widtune.evaluation.protocols import Outcome
from widtune.recognition.identifier import Identifier
from widtune.recognition.query import Query
from widtune.recognition.threads import in_threads
from widtune.recognition.verification import Specimen, log_ratio

MOST_RANKED = 3000
"""Of the queries, and of the references, for retrieval."""
MOST_VERIFIED = 300
"""Pages. Each is read twice."""
MOST_PAIRS = 4000
"""Of one writer, and as many of two."""


def pairwise_figures(
    identifier: Identifier, outcomes: Sequence[Outcome], queries: Sequence[Sample], others: Sequence[Sample]
) -> dict[str, Any]:
    """`outcomes` are those of the `queries`."""
    asked = {outcome.entry.digest for outcome in outcomes}
    samples = [sample for sample in queries if sample.entry.digest in asked] + list(others)
    return {
        "retrieval": _retrieval(identifier, outcomes, others),
        "verification": _verification(identifier, list({one.entry.digest: one for one in samples}.values()), asked),
    }


def _retrieval(identifier: Identifier, outcomes: Sequence[Outcome], others: Sequence[Sample]) -> dict[str, Any]:
    """Pages that the gallery already holds are not read again."""
    gallery = identifier.parts()[1]
    asked = [outcomes[place] for place in evenly(len(outcomes), MOST_RANKED)]
    references = [others[place] for place in evenly(len(others), MOST_RANKED)]
    rows = {entry.digest: row for row, entry in enumerate(gallery.entries)}
    held = gallery.take([rows[one.entry.digest] for one in references if one.entry.digest in rows])
    new = [one for one in references if one.entry.digest not in rows]
    read = in_threads(lambda one: Query(one.images(), identifier.preparation, identifier.look).first.vector, new)
    vectors = np.array([outcome.look.vector for outcome in asked if outcome.look])
    entries = [*(outcome.entry for outcome in asked), *held.entries, *(one.entry for one in new)]
    writers, digests = np.array([(entry.writer, entry.digest) for entry in entries]).T
    similarity = vectors @ np.vstack([vectors, held.vectors(), *read]).T
    return mean_average_precision(similarity, writers, digests[: len(asked), None] != digests)


def _verification(identifier: Identifier, samples: Sequence[Sample], asked: set[str]) -> dict[str, Any] | None:
    """On pairs with a query in them. Where it can be, among writers who were unseen in training."""
    assert identifier.calibrator
    trained = {entry.writer for entry in identifier.parts()[1].entries if entry.role == "trained"}
    unseen, rng = [sample for sample in samples if sample.entry.writer not in trained], np.random.default_rng(0)
    for kind, pool in (("unseen in training", unseen), ("seen in training", samples)):
        writers = list(group(pool, lambda sample: sample.entry.writer).values())
        chosen = [sample for place in rng.permutation(len(writers)) for sample in writers[place][-8:]][:MOST_VERIFIED]
        pairs: dict[bool, list[tuple[int, int]]] = {True: [], False: []}
        for (first, one), (second, other) in combinations(enumerate(sample.entry for sample in chosen), 2):
            if one.digest in asked or other.digest in asked:
                pairs[one.writer == other.writer].append((first, second))
        if all(pairs.values()):
            specimens = list(in_threads(lambda sample: Specimen(identifier, identifier.query(sample.images())), chosen))
            genuine, impostor = (
                np.array([log_ratio(specimens[i], specimens[j]) for i, j in rng.permutation(some)[:MOST_PAIRS]])
                for some in pairs.values()
            )
            most = identifier.calibrator.most_odds
            return {
                "equal_error_rate": equal_error_rate(genuine, impostor),
                "cllr": cllr(genuine.clip(-most, most), impostor.clip(-most, most)),
                "same_pairs": len(genuine),
                "different_pairs": len(impostor),
                "writers": kind,
            }
    return None
