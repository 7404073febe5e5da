"""GATI-RS (Liu et al. 2025, PeerJ Computer Science 11:e2707)."""

import keras
from keras import ops
from keras.layers import Dense

from ..layers import Tensor
from ..layers.attention import CandidateAttention
from ..layers.recurrent import HistoryLSTM
from .base import ClickModel, Request


class Network(ClickModel):
    """A Bi-LSTM encodes each history as states H.

    The candidate P then attends over [U; P; H], where U is the user and the context.
    """

    def setup(self) -> None:
        settings = self.settings
        hidden_dim = 2 * settings.units
        self.encoders = self.create_history_layers(
            HistoryLSTM, "encoder", settings.units, settings.layers, bidirectional=True
        )
        self.user_projection = self.create_layer(Dense, "user_projection", hidden_dim)
        self.candidate_projection = self.create_layer(Dense, "candidate_projection", hidden_dim)
        self.attention = self.create_layer(
            CandidateAttention, "attention", hidden_dim, settings.heads, settings.head_size
        )

    def interest(self, request: Request, training: bool) -> list[Tensor]:
        user = self.user_projection(request.user)[:, None]
        candidate = self.candidate_projection(request.candidate)
        sequences, masks = [user], [ops.ones_like(user[..., 0], "bool")]
        for encoder, history in zip(self.encoders, request.histories, strict=True):
            states, _ = encoder(history.vectors, history.length)
            sequences.append(states)
            masks.append(history.mask)

        attention_output = self.attention(
            candidate,
            ops.concatenate(sequences, axis=1),
            ops.concatenate(masks, axis=1),
            request.request_index,
            request.slot,
        )
        if self.settings.interaction:
            return [attention_output, candidate * attention_output]
        return [attention_output]

    def get_regularized_weights(self) -> list[keras.Variable]:
        return [*super().get_regularized_weights(), *self.attention.get_kernels()]
