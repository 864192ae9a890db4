"""Whole IAM forms: a header, printed text between two rules, the handwriting, a third rule, and a name."""

import numpy as np

from widtune.data_prep.grids import pool
from widtune.data_prep.rules import CELL, find_rules


def has_form_shape(page: np.ndarray) -> bool:
    return 1.25 < page.shape[0] / page.shape[1] < 1.6 and page.shape[1] >= 400


def form_rows(page: np.ndarray) -> tuple[int, int] | None:
    """The top and bottom of the handwriting of a whole form. None for any other page."""
    if not has_form_shape(page):
        return None
    height = len(page)
    marks = page < int(0.8 * np.median(page[::32, ::32]))
    rules = [
        rule
        for rule in find_rules(marks, pool(marks, CELL, np.logical_or))
        if 0.02 < rule.rows.mean() / height < 0.95 and rule.thickness < height / 200
    ]
    upper = [rule for rule in rules if rule.rows.mean() < 0.4 * height]
    lower = [rule for rule in rules if rule.rows.mean() > 0.68 * height]
    # Ruled paper has more rules, evenly spaced. One spare allows for an underline.
    if len(upper) < 2 or not lower or len(rules) > 4:
        return None
    first, second, last = (rule.rows.mean() for rule in (*upper[:2], lower[0]))
    if first > 0.2 * height or last - second < 2.5 * (second - first):
        return None
    clearance = max(rule.thickness for rule in rules) + 2
    printed = marks[int(upper[0].rows.max()) + clearance : int(upper[1].rows.min()) - clearance]
    if not printed.size or printed.mean() < 0.01:
        return None
    return int(upper[1].rows.max()) + clearance, int(lower[0].rows.min()) - clearance
