"""The optimizer of the embedding tables."""

import keras
import numpy as np
import tensorflow as tf


class SparseAdagrad:
    """Adagrad that updates only the rows with a gradient. Keras's optimizers update every row.

    Args:
        table: The embedding table.
        learning_rate: The initial learning rate.
        l2: The L2 coefficient, applied only to the updated rows.
        frozen_row_mask: True for each row that must not change.
    """

    def __init__(
        self,
        table: keras.Variable,
        learning_rate: float,
        l2: float,
        frozen_row_mask: np.ndarray | None = None,
    ) -> None:
        self.table, self.l2 = table.value, l2
        self.learning_rate = tf.Variable(learning_rate)
        self.accumulator = tf.Variable(tf.fill(table.shape, 0.1))
        self.frozen_row_mask = None if frozen_row_mask is None else tf.constant(frozen_row_mask)

    def apply_gradient(self, gradient: tf.IndexedSlices) -> None:
        row_indices, segment_ids = tf.unique(gradient.indices)
        gradients = tf.math.unsorted_segment_sum(gradient.values, segment_ids, tf.size(row_indices))
        rows = tf.gather(self.table, row_indices)
        gradients += self.l2 * rows
        if self.frozen_row_mask is not None:
            is_frozen = tf.gather(self.frozen_row_mask, row_indices)
            gradients = tf.where(is_frozen[:, None], 0.0, gradients)
        # TensorFlow's sparse Adagrad op is slower, because it processes the rows sequentially.
        accumulator = tf.gather(self.accumulator, row_indices) + gradients * gradients
        self.accumulator.scatter_nd_update(row_indices[:, None], accumulator)
        updated_rows = rows - self.learning_rate * gradients * tf.math.rsqrt(accumulator)
        self.table.scatter_nd_update(row_indices[:, None], updated_rows)
