"""A trained net, made faster to run."""

from typing import Any

import keras
import numpy as np
from keras import layers


def folded(model: keras.Model) -> keras.Model:
    """The same function at inference, with each batch normalisation merged into the convolution before it."""
    convolved: dict[int, tuple[layers.Conv2D, Any]] = {}

    def call(layer: keras.Operation, *inputs: Any, **options: Any) -> Any:
        source = convolved.get(id(inputs[0])) if inputs and not options.get("training") else None
        if source and type(layer) is layers.BatchNormalization and layer.axis in (-1, 3):
            return _merged(layer, *source)
        output = layer(*inputs, **options)
        if inputs and type(layer) is layers.Conv2D and layer.activation is keras.activations.linear:
            convolved[id(output)] = layer, inputs[0]
        return output

    return keras.models.clone_model(model, clone_function=lambda layer: layer, call_function=call)


def _merged(norm: layers.BatchNormalization, convolution: layers.Conv2D, x: Any) -> Any:
    gain = (norm.gamma.numpy() if norm.scale else 1) / np.sqrt(norm.moving_variance.numpy() + norm.epsilon)
    bias = (convolution.bias.numpy() if convolution.use_bias else 0) - norm.moving_mean.numpy()
    merged = layers.Conv2D.from_config(convolution.get_config() | {"name": f"{norm.name}_merged", "use_bias": True})
    output = merged(x)
    merged.set_weights([convolution.kernel.numpy() * gain, bias * gain + (norm.beta.numpy() if norm.center else 0)])
    return output
