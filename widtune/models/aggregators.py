"""A tuple's local features to one global feature: equations 1 to 3 of Nguyen et al."""

from typing import Any

import keras
from keras import ops


@keras.saving.register_keras_serializable("widtune")
class Aggregate(keras.layers.Layer):
    """Reduces (tuples, values, channels) to (tuples, channels), each channel on its own.

    Args:
        kind: `average` (equation 1), `max` (equation 2) or `akma`, the average of the K largest (equation 3).
        k: The paper's K. Where a channel has no more than K values, `akma` is the average.
    """

    def __init__(self, kind: str, k: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if kind not in ("average", "max", "akma"):
            raise ValueError(f"kind must be average, max or akma; got {kind!r}.")
        self.kind, self.k = kind, k

    def call(self, features: Any) -> Any:
        if self.kind == "max":
            return ops.max(features, axis=1)
        if self.kind == "akma" and self.k < features.shape[1]:
            return ops.mean(ops.top_k(ops.transpose(features, (0, 2, 1)), self.k, sorted=False)[0], axis=2)
        return ops.mean(features, axis=1)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "kind": self.kind, "k": self.k}
