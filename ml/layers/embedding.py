"""One embedding table for all vocabularies, with sparse gradients."""

from typing import Any

import keras
from keras import ops

from ..encoding.encoder import RESERVED_INDEX_COUNT, UNKNOWN_INDEX
from . import Tensor, gather_rows


class SparseEmbedding(keras.layers.Layer):
    """Embeds several id fields and sums their vectors.

    Args:
        row_count: The total size of all vocabularies.
        embedding_dim: The dimension of the vectors.
        unknown_rate: The fraction of ids replaced by `UNKNOWN_INDEX` in training, so that the row
            for out-of-vocabulary ids is trained.
    """

    def __init__(
        self, row_count: int, embedding_dim: int, unknown_rate: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.unknown_rate = unknown_rate
        self.seed_generator = keras.random.SeedGenerator()
        self.table = self.add_weight(
            shape=(max(row_count, 1), embedding_dim),
            initializer=keras.initializers.RandomNormal(stddev=0.01),
            autocast=False,
            name="table",
        )

    def call(self, ids: Tensor, row_offsets: Tensor, training: bool = False) -> Tensor:
        """Look up and sum the embeddings.

        Args:
            ids: Vocabulary indices, shape `(..., fields)`.
            row_offsets: The first table row of each field's vocabulary, shape `(fields,)`.
            training: Whether to apply `unknown_rate`.

        Returns:
            A tensor of shape `(..., embedding_dim)`.
        """
        if training and self.unknown_rate:
            noise = keras.random.uniform(ops.shape(ids), seed=self.seed_generator)
            drop_mask = (noise < self.unknown_rate) & (ids >= RESERVED_INDEX_COUNT)
            ids = ops.where(drop_mask, UNKNOWN_INDEX, ids)
        # Gathering from the backend variable itself keeps the gradient sparse.
        vectors = gather_rows(self.table.value, ids + row_offsets)
        return ops.cast(ops.sum(vectors, axis=-2), self.compute_dtype)
