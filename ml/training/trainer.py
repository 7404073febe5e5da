"""The training step, and the exponential moving average of the dense weights."""

from collections.abc import Iterator
from contextlib import contextmanager

import keras
import numpy as np
import tensorflow as tf

from ..data.batches import Batch
from ..serving.network import CompiledNetwork, compile_function
from ..settings import TrainingSettings
from .sparse_adagrad import SparseAdagrad


class Trainer:
    """Holds the optimizers. `train_step(batch, labels)` returns the batch's summed log loss.

    Args:
        network: The network to update in place.
        settings: The optimizer and loss hyperparameters.
        frozen_row_mask: True for each embedding row that must keep its initial value.
    """

    def __init__(
        self,
        network: CompiledNetwork,
        settings: TrainingSettings,
        frozen_row_mask: np.ndarray | None = None,
    ) -> None:
        self.model, self.settings = network.model, settings
        self.embedding_table = self.model.embedding.table
        self.dense_weights = [
            weight for weight in self.model.trainable_weights if weight is not self.embedding_table
        ]
        self.dense_optimizer = keras.optimizers.get(settings.optimizer)
        self.dense_optimizer.learning_rate = settings.learning_rate
        self.dense_optimizer.build(self.dense_weights)
        self.embedding_optimizer = SparseAdagrad(
            self.embedding_table, settings.embedding_rate, settings.embedding_l2, frozen_row_mask
        )
        self.moving_averages = []
        if settings.averaging:
            self.moving_averages = [tf.Variable(weight.value) for weight in self.dense_weights]
        # XLA requires static shapes, which only the dense update has.
        self._apply_dense_gradients = tf.function(
            self._update_dense_weights, jit_compile=True, autograph=False
        )
        self.train_step = compile_function(
            self._run_train_step, network.input_signature, tf.TensorSpec([None], tf.float32)
        )

    def decay_learning_rates(self) -> None:
        """Multiply both optimizers' learning rates by `training.decay`."""
        for optimizer in (self.dense_optimizer, self.embedding_optimizer):
            optimizer.learning_rate.assign(optimizer.learning_rate * self.settings.decay)

    @contextmanager
    def use_averaged_weights(self) -> Iterator[None]:
        """Replace the dense weights with their moving averages for the duration of the block."""
        current_values = [weight.numpy() for weight in self.dense_weights]
        for weight, average in zip(self.dense_weights, self.moving_averages, strict=False):
            weight.assign(average)
        try:
            yield
        finally:
            for weight, value in zip(self.dense_weights, current_values, strict=True):
                weight.assign(value)

    def _run_train_step(self, batch: Batch, labels: tf.Tensor) -> tf.Tensor:
        settings, batch_size = self.settings, tf.cast(tf.size(labels), tf.float32)
        with tf.GradientTape() as tape:
            logits = self.model(batch, training=True)
            losses = tf.nn.sigmoid_cross_entropy_with_logits(labels, logits)
            weights = 2 * tf.where(labels > 0, settings.click_weight, 1 - settings.click_weight)
            loss = tf.reduce_mean(weights * losses) + sum(self.model.losses)
            if settings.l2:
                kernels = self.model.get_regularized_weights()
                loss += settings.l2 * sum(tf.reduce_sum(kernel * kernel) for kernel in kernels)
        variables = [weight.value for weight in (self.embedding_table, *self.dense_weights)]
        embedding_gradient, *dense_gradients = tape.gradient(
            loss, variables, unconnected_gradients="zero"
        )

        # Use the gradient of the summed loss, so an id's update does not depend on the batch size.
        self.embedding_optimizer.apply_gradient(
            tf.IndexedSlices(embedding_gradient.values * batch_size, embedding_gradient.indices)
        )
        self._apply_dense_gradients(dense_gradients)
        return tf.reduce_sum(losses)

    def _update_dense_weights(self, gradients: list[tf.Tensor]) -> None:
        self.dense_optimizer.apply(gradients)
        step_count = tf.cast(self.dense_optimizer.iterations, tf.float32)
        # Early steps use a higher rate, so the initial weights decay out of the average quickly.
        update_rate = tf.maximum(1 - self.settings.averaging, 9 / (10 + step_count))
        for average, weight in zip(self.moving_averages, self.dense_weights, strict=False):
            average.assign_add(update_rate * (weight.value - average))
