"""Adding pages to a gallery, with no training."""

from collections.abc import Iterable, Sequence

import numpy as np

from widtune.recognition.describer import Describer
from widtune.recognition.gallery import Entry, Gallery
from widtune.recognition.pages import Preparation
from widtune.recognition.threads import in_threads


def describe_all(
    describer: Describer, preparation: Preparation, pages: Iterable[tuple[Entry, Sequence[np.ndarray]]]
) -> Gallery:
    def describe(labelled: tuple[Entry, Sequence[np.ndarray]]) -> tuple[Entry, np.ndarray]:
        page = preparation.apply(labelled[1])
        return labelled[0].measured(page), describer.describe(page).astype(np.float16)

    described = list(in_threads(describe, pages))
    descriptors = np.array([descriptor for _, descriptor in described], np.float16)
    return Gallery([entry for entry, _ in described], descriptors.reshape(len(described), describer.length))
