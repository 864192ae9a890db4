"""What joins the parts: patches → extractor → aggregator → head → a score for each writer."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
from keras import layers, ops

from widtune.config import Config, suggestion
from widtune.data_prep.errors import WidtuneError
from widtune.models.aggregators import Aggregate
from widtune.models.devices import choose_precision, set_precision
from widtune.models.extractors import build_extractor
from widtune.models.folding import folded


@dataclass(frozen=True)
class Network:
    config: Config
    extractor: keras.Model
    head: keras.Model | None
    """None in a stored gallery model, which needs no list of writers in its weights."""
    levels: tuple[float, float]
    """The mean and deviation that pixels are normalised by."""

    def __post_init__(self) -> None:
        set_precision(self.extractor, choose_precision(self.config))

    @classmethod
    def build(cls, config: Config, writers: int, levels: tuple[float, float]) -> Network:
        keras.utils.set_random_seed(config.seed)
        extractor = build_extractor(config)
        feature = x = keras.Input((extractor.output_shape[-1],))
        if config.head_norm:
            x = layers.BatchNormalization(momentum=0.9, name="norm")(x)
        head = keras.Model(feature, layers.Dense(writers, name="writers")(x), name="head")
        return cls(config, extractor, head, levels)

    def classifier(self, shape: tuple[int, int]) -> keras.Model:
        """Tuples of uint8 patches of this shape, to logits."""
        assert self.head is not None
        tuples = keras.Input((self.config.tuple_size, *shape), dtype="uint8")
        grid = self.extractor(self._normalized(ops.reshape(tuples, (-1, *shape, 1))))
        _, rows, columns, channels = grid.shape
        values = ops.reshape(grid, (-1, self.config.tuple_size * rows * columns, channels))
        feature = Aggregate(self.config.aggregator, self.config.k, name="aggregate")(values)
        return keras.Model(tuples, self.head(feature), name="classifier")

    def local_features(self, names: list[str | None]) -> keras.Model:
        """A uint8 page of any size, to the grids of these layers. None is the extractor's output.

        It is for the present weights, and must be made again after more training.
        """
        known = {layer.name: layer for layer in self.extractor.layers}
        for name in names:
            if name and name not in known:
                raise WidtuneError(f"{self.config.extractor} has no layer {name!r}. {suggestion(name, known)}")
        outputs = [known[name].output if name else self.extractor.outputs[0] for name in names]
        page = keras.Input((None, None, 1), dtype="uint8")
        return keras.Model(page, folded(keras.Model(self.extractor.inputs[0], outputs))(self._normalized(page)))

    @property
    def top_share(self) -> float:
        """The share of a channel's values, the paper's n·L·L, that the aggregator averages in training."""
        config = self.config
        if config.aggregator != "akma":
            return 1.0 if config.aggregator == "average" else 0.0
        _, rows, columns, _ = self.extractor.compute_output_shape((1, config.patch_size, config.patch_size, 1))
        return min(1.0, config.k / (config.tuple_size * rows * columns))

    def _normalized(self, pixels: Any) -> Any:
        mean, deviation = self.levels
        return layers.Rescaling(1 / deviation, -mean / deviation, name="normalize")(pixels)

    def digest(self) -> str:
        """Equal for networks that give the same local features and pool them alike."""
        weights = b"".join(weight.tobytes() for weight in self.extractor.get_weights())
        return hashlib.sha256(weights + self.config.model_dump_json().encode()).hexdigest()

    def save(self, folder: Path) -> None:
        self.extractor.save(folder / "extractor.keras")
        if self.head is not None and self.config.decision != "gallery":
            self.head.save(folder / "head.keras")

    @classmethod
    def load(cls, folder: Path, config: Config, levels: tuple[float, float]) -> Network:
        extractor = keras.saving.load_model(folder / "extractor.keras", compile=False)
        head = None if config.decision == "gallery" else keras.saving.load_model(folder / "head.keras")
        return cls(config, extractor, head, levels)
