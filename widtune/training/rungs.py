"""The shares of a budget in pixels at which trials are scored and compared. Each time, about a quarter go on."""

REDUCTION = 4
RUNGS = (1 / REDUCTION**2, 1 / REDUCTION, 1)
