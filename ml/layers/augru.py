"""DIEN's GRU with an attentional update gate (Zhou et al. 2019)."""

from typing import Any

import keras
from keras import ops

from . import Tensor, gather_rows

Carry = tuple[Tensor, Tensor]


class AUGRU(keras.layers.Layer):
    """A GRU whose update gate is scaled by the attention weight a.

    u = a·sigmoid(x Wu + h Uu + bu), r = sigmoid(x Wr + h Ur + br),
    ĥ = tanh(x Wh + r·(h Uh) + bh), h ← (1 − u)·h + u·ĥ.

    The state is unchanged where a is 0, as at padding. x W is computed once per request.

    Args:
        units: The dimension of the state h.
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units
        self.input_dense = keras.layers.Dense(3 * units, name="input", dtype=self.dtype_policy)
        self.recurrent_kernel = self.add_weight(
            (units, 3 * units), "orthogonal", name="recurrent_kernel"
        )

    def call(self, sequence: Tensor, attention_weights: Tensor, request_index: Tensor) -> Tensor:
        """Run the recurrence for each candidate.

        Args:
            sequence: Shape `(requests, seq_length, input_dim)`.
            attention_weights: Shape `(candidates, seq_length)`.
            request_index: Each candidate's request, shape `(candidates,)`.

        Returns:
            The final state, shape `(candidates, units)`.
        """
        recurrent_kernel = ops.convert_to_tensor(self.recurrent_kernel)
        time_major_weights = ops.transpose(attention_weights)[..., None]

        # The carry holds the timestep, because on TensorFlow `scan` accepts only one input
        # sequence of dynamic length.
        def run_timestep(carry: Carry, projected_input: Tensor) -> tuple[Carry, Carry]:
            timestep, state = carry
            x_u, x_r, x_h = ops.split(gather_rows(projected_input, request_index), 3, axis=1)
            h_u, h_r, h_h = ops.split(state @ recurrent_kernel, 3, axis=1)
            candidate_state = ops.tanh(x_h + ops.sigmoid(x_r + h_r) * h_h)
            update_gate = time_major_weights[timestep] * ops.sigmoid(x_u + h_u)
            carry = timestep + 1, state + update_gate * (candidate_state - state)
            return carry, carry

        initial_state = ops.zeros([ops.shape(request_index)[0], self.units], sequence.dtype)
        initial_carry = ops.zeros([], "int32"), initial_state
        time_major_inputs = ops.transpose(self.input_dense(sequence), [1, 0, 2])
        (_, final_state), _ = ops.scan(run_timestep, initial_carry, time_major_inputs, unroll=10)
        return final_state
