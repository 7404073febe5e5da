"""Stacked LSTMs over right-padded sequences."""

from typing import Any

import keras
from keras import ops

from . import Tensor, gather_rows


class HistoryLSTM(keras.layers.Layer):
    """A stacked, optionally bidirectional LSTM.

    The backward direction reads each sequence reversed within its own length. Padding then comes
    last in both directions and cannot affect an unpadded timestep, so the LSTMs need no mask and
    every batch is eligible for cuDNN.

    Args:
        units: The state dimension of each direction.
        num_layers: The number of stacked layers.
        bidirectional: Whether to add the backward direction, which doubles the output dimension.
    """

    def __init__(self, units: int, num_layers: int, bidirectional: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)

        def build_stack(direction: str) -> list[keras.layers.LSTM]:
            return [
                keras.layers.LSTM(
                    units,
                    return_sequences=True,
                    name=f"{direction}_{index}",
                    dtype=self.dtype_policy,
                )
                for index in range(num_layers)
            ]

        self.forward_layers = build_stack("forward")
        self.backward_layers = build_stack("backward") if bidirectional else []

    def call(self, sequence: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Encode the sequences.

        Args:
            sequence: Shape `(requests, seq_length, input_dim)`, right-padded.
            lengths: The unpadded lengths, shape `(requests,)`.

        Returns:
            The states `(requests, seq_length, output_dim)`, which are undefined at padding, and
            the final state `(requests, output_dim)`, which is zero for an empty sequence.
        """
        for index, forward_layer in enumerate(self.forward_layers):
            forward_states = forward_layer(sequence)
            if self.backward_layers:
                backward_states = self.backward_layers[index](_reverse_sequence(sequence, lengths))
                aligned_states = _reverse_sequence(backward_states, lengths)
                sequence = ops.concatenate([forward_states, aligned_states], axis=-1)
            else:
                sequence = forward_states
        final_states = [_gather_last_timestep(forward_states, lengths)]
        if self.backward_layers:
            final_states.append(_gather_last_timestep(backward_states, lengths))
        return sequence, ops.concatenate(final_states, axis=-1)


def compute_sequence_mask(lengths: Tensor, sequence: Tensor) -> Tensor:
    """Return a `(requests, seq_length)` mask that is false at the padding of `sequence`."""
    return ops.arange(ops.shape(sequence)[1]) < lengths[:, None]


def _gather_last_timestep(states: Tensor, lengths: Tensor) -> Tensor:
    is_last = ops.one_hot(lengths - 1, ops.shape(states)[1], dtype=states.dtype)
    return ops.matmul(is_last[:, None], states)[:, 0]


def _reverse_sequence(sequence: Tensor, lengths: Tensor) -> Tensor:
    """Reverse the first `lengths` timesteps of each sequence, leaving the padding at the end."""
    request_count, max_seq_length, dim = ops.shape(sequence)
    timesteps = ops.arange(max_seq_length)
    mask = compute_sequence_mask(lengths, sequence)
    indices = ops.where(mask, lengths[:, None] - 1 - timesteps, timesteps)
    indices += max_seq_length * ops.arange(request_count)[:, None]

    def permute_rows(values: Tensor) -> Tensor:
        return gather_rows(ops.reshape(values, [-1, dim]), indices)

    # The permutation is its own inverse, so it is also its own gradient function.
    return ops.custom_gradient(lambda values: (permute_rows(values), permute_rows))(sequence)
