"""Extractors, aggregators and what joins them. Keras functional API and `keras.ops` only."""

from widtune.data_prep.quiet import import_quietly
from widtune.environment import configure

configure()
import_quietly("keras")

from widtune.models.aggregators import Aggregate  # noqa: E402
from widtune.models.devices import KerasNet, choose_precision, set_precision  # noqa: E402
from widtune.models.extractors import build_extractor  # noqa: E402
from widtune.models.gradients import build_gradients  # noqa: E402
from widtune.models.network import Network  # noqa: E402

__all__ = [
    "Aggregate",
    "KerasNet",
    "Network",
    "build_extractor",
    "build_gradients",
    "choose_precision",
    "set_precision",
]
