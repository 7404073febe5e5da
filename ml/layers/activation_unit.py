"""DIN's local activation unit (Zhou et al. 2018)."""

from typing import Any

import keras
from keras import ops

from . import Tensor


class ActivationUnit(keras.layers.Layer):
    """Scores each key k against the query q with an MLP over [q, k, q − k, q·k].

    The first layer's kernel is split by input. q − k is linear in q and k, so it is omitted, and
    k Wk + (q·k) Wp = k (Wk + q·Wp), so one matrix product replaces two.

    Args:
        embedding_dim: The dimension of the query and the keys.
        hidden_dim: The number of hidden units.
    """

    def __init__(self, embedding_dim: int, hidden_dim: int = 36, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        shape, dtype = (embedding_dim, hidden_dim), self.dtype_policy
        self.query_dense = keras.layers.Dense(hidden_dim, name="query", dtype=dtype)
        self.key_kernel = self.add_weight(shape, "glorot_uniform", name="key_kernel")
        self.product_kernel = self.add_weight(shape, "glorot_uniform", name="product_kernel")
        self.output_dense = keras.layers.Dense(1, name="output", dtype=dtype)

    def call(self, query: Tensor, keys: Tensor) -> Tensor:
        """Compute unnormalized attention scores.

        Args:
            query: Shape `(candidates, embedding_dim)`.
            keys: Shape `(candidates, seq_length, embedding_dim)`.

        Returns:
            A tensor of shape `(candidates, seq_length)`.
        """
        hidden = keys @ (self.key_kernel + self.product_kernel * query[..., None])
        return self.output_dense(ops.relu(hidden + self.query_dense(query)[:, None]))[..., 0]
