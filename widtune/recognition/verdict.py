"""What a model makes of one page."""

from dataclasses import dataclass

import numpy as np

from widtune.recognition.pages import Page

TOO_LITTLE = "there is too little writing to tell"
STRANGER = "the hand is probably none of the known writers'"


@dataclass(frozen=True)
class Verdict:
    scores: np.ndarray
    """For each of the model's writers."""
    page: Page
    """The page as it was judged."""
    descriptor: np.ndarray | None = None
    """Of the page at the model's usual zoom, whichever look was kept."""
    units: float = 0.0
    """How far the best score stands above a stranger's, in their spreads."""
    reason: str | None = None
    """Why no writer is named."""
    usual: Page | None = None
    """The page at the usual zoom, if it was judged at another."""
