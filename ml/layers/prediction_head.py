"""The MLP that maps a candidate's features to a logit."""

from collections.abc import Callable
from typing import Any

import keras

from . import Tensor


class PredictionHead(keras.layers.Layer):
    """Dense layers with dropout, then a linear unit: `(candidates, dim)` to `(candidates,)`.

    Args:
        hidden_dims: The number of units in each hidden layer.
        dropout_rate: The dropout rate after each hidden layer.
        activation_class: The activation layer's class, instantiated once per hidden layer.
    """

    def __init__(
        self,
        hidden_dims: list[int],
        dropout_rate: float,
        activation_class: Callable[..., keras.layers.Layer],
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        dtype = self.dtype_policy
        hidden_layers = []
        for index, hidden_dim in enumerate(hidden_dims):
            hidden_layers += [
                keras.layers.Dense(hidden_dim, name=f"dense_{index}", dtype=dtype),
                activation_class(name=f"activation_{index}", dtype=dtype),
                keras.layers.Dropout(dropout_rate, name=f"dropout_{index}", dtype=dtype),
            ]
        self.hidden_layers = hidden_layers
        # Logits are float32 under mixed precision too.
        self.output_dense = keras.layers.Dense(1, name="output", dtype="float32")

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        hidden = inputs
        for layer in self.hidden_layers:
            hidden = layer(hidden, training=training)
        return self.output_dense(hidden)[:, 0]
