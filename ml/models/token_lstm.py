"""The end-to-end LSTM over interaction tokens of Alves Gomes et al. 2024 (JTAER 19:135)."""

import keras
from keras import ops

from ..layers import Tensor
from ..layers.recurrent import compute_sequence_mask
from .base import ClickModel, Request


class Network(ClickModel):
    """The candidate is the last timestep, so the earlier ones are computed once per request."""

    def setup(self) -> None:
        self.start_embedding = self.add_weight(
            (self.settings.embedding,), "random_normal", name="start_embedding"
        )
        self.lstm_stacks = [
            [self._create_lstm(f"lstm_{index}_{depth}") for depth in range(self.settings.layers)]
            for index in range(len(self.layout.history_names))
        ]

    def interest(self, request: Request, training: bool) -> list[Tensor]:
        outputs = []
        for lstm_stack, history in zip(self.lstm_stacks, request.histories, strict=True):
            # The START token ensures that no row is fully masked, which cuDNN requires.
            start_token = ops.zeros_like(history.vectors[:, :1]) + self.start_embedding
            sequence = ops.concatenate([start_token, history.vectors], axis=1)
            mask = compute_sequence_mask(history.length + 1, sequence)
            output = request.item
            for lstm in lstm_stack:
                sequence, *states = lstm(sequence, mask=mask)
                output, _ = lstm.cell(output, [request.each_candidate(state) for state in states])
            outputs.append(output)
        return outputs

    def _create_lstm(self, name: str) -> keras.layers.LSTM:
        lstm = self.create_layer(
            keras.layers.LSTM, name, self.settings.units, return_sequences=True, return_state=True
        )
        lstm.supports_masking = True  # The mask is applied regardless; this avoids a false warning.
        return lstm
