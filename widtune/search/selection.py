"""Which trial wins: the best, unless base or a cheaper one is as good within the noise."""

from collections.abc import Sequence

import numpy as np

from widtune.evaluation.significance import sign_flip_p
from widtune.search.journal import Journal, TrialRecord

SIGNIFICANCE = 0.05
SAME_COST = 1.15
"""Timings of one model differ by about this factor."""


def beats(journal: Journal, trial: TrialRecord, other: TrialRecord) -> bool:
    """Its top-1 is higher, and that or its smooth score is so beyond noise, in a test paired by writer."""
    (ours, our_totals), (theirs, their_totals) = (_scores(journal.repeats(one)) for one in (trial, other))
    if ours <= theirs or our_totals is None or their_totals is None or our_totals.shape != their_totals.shape:
        return ours > theirs
    return any(gains.sum() > 0 and sign_flip_p(gains) < SIGNIFICANCE for gains in our_totals - their_totals)


def contenders(journal: Journal) -> list[TrialRecord]:
    """The leader, and then those that it does not beat. Where base may stand in, only those that beat base."""
    ranked = [trial for trial in journal.ranking() if not trial.discarded]
    ranked.sort(key=lambda trial: len(journal.repeats(trial)) < 2)  # One seed's lead may be luck.
    level = [one for one in ranked[1:] if one.outcome != "pruned" and not beats(journal, ranked[0], one)]
    bar = journal.bar if journal.base_may_win else None
    return [trial for trial in (*ranked[:1], *level) if not bar or beats(journal, trial, bar)]


def winner_of(journal: Journal) -> TrialRecord | None:
    if not (equals := contenders(journal)):
        return journal.bar if journal.best() else None
    costs = [trial.kept.get("cpu_a_page", 0) for trial in equals]
    return next(trial for trial, cost in zip(equals, costs, strict=True) if cost <= SAME_COST * min(costs))


def _scores(repeats: Sequence[TrialRecord]) -> tuple[float, np.ndarray | None]:
    """Over a config's seeds: top-1, and each writer's totals of hits and of the smooth score."""
    totals = [trial.kept["by_writer"] for trial in repeats if "by_writer" in trial.kept]
    return float(np.mean([trial.kept["top1"] for trial in repeats])), np.mean(totals, axis=0) if totals else None
