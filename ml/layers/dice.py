"""Dice, the data-adaptive activation of DIN (Zhou et al. 2018)."""

from typing import Any

import keras
from keras import ops

from . import Tensor


class Dice(keras.layers.Layer):
    """p·x + (1 − p)·a·x, where p = sigmoid((x − E[x]) / √(Var[x] + ε)), for x `(rows, dim)`.

    Training uses the batch statistics. Inference uses their moving averages, so a row's output
    does not depend on the rest of the batch.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.batch_norm = keras.layers.BatchNormalization(
            center=False,
            scale=False,
            epsilon=1e-8,
            momentum=0.95,
            name="batch_norm",
            dtype=self.dtype_policy,
        )

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        self.batch_norm.build(input_shape)
        self.alpha = self.add_weight((input_shape[-1],), "zeros", name="alpha")

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        gate = ops.sigmoid(self.batch_norm(inputs, training=training))
        return inputs * (gate + (1 - gate) * self.alpha)
