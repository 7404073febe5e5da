"""DIEN's auxiliary next-event loss (Zhou et al. 2019)."""

from typing import Any

import keras
from keras import ops

from . import Tensor, gather_rows


class AuxiliaryLoss(keras.layers.Layer):
    """−log sigmoid(hₜ·eₜ₊₁) − log(1 − sigmoid(hₜ·êₜ₊₁)), averaged over the unmasked timesteps.

    The negative ê is sampled from the batch's events. Its term is dropped if the same token occurs
    in the request's own history.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.seed_generator = keras.random.SeedGenerator()

    def call(
        self, states: Tensor, sequence: Tensor, tokens: Tensor, sequence_mask: Tensor
    ) -> Tensor:
        """Compute the loss.

        Args:
            states: The GRU states h, shape `(requests, seq_length, embedding_dim)`.
            sequence: The event embeddings e, with the same shape.
            tokens: Shape `(requests, seq_length)`, equal for events with the same token.
            sequence_mask: Shape `(requests, seq_length)`, false at padding.

        Returns:
            A float32 scalar.
        """
        seq_length, embedding_dim = ops.shape(sequence)[1:]
        event_indices = ops.nonzero(ops.ravel(sequence_mask))[0]
        positive_indices = ops.nonzero(ops.ravel(sequence_mask & (ops.arange(seq_length) > 0)))[0]
        positive_count = ops.size(positive_indices)
        samples = keras.random.randint(
            [positive_count], 0, ops.maximum(ops.size(event_indices), 1), seed=self.seed_generator
        )
        negative_indices = gather_rows(event_indices, samples)

        request_index = positive_indices // seq_length
        negative_tokens = gather_rows(ops.ravel(tokens), negative_indices)
        matches = gather_rows(tokens, request_index) == negative_tokens[:, None]
        is_false_negative = ops.any(matches & gather_rows(sequence_mask, request_index), axis=1)

        states = ops.reshape(states, [-1, embedding_dim])
        events = ops.reshape(sequence, [-1, embedding_dim])
        previous_states = gather_rows(states, positive_indices - 1)
        positive_logits = ops.sum(previous_states * gather_rows(events, positive_indices), axis=1)
        negative_logits = ops.sum(previous_states * gather_rows(events, negative_indices), axis=1)
        losses = ops.softplus(-positive_logits)
        losses += ops.where(is_false_negative, 0.0, ops.softplus(negative_logits))
        return ops.divide(ops.sum(ops.cast(losses, "float32")), ops.maximum(positive_count, 1))
