"""The GATI-RS ablation without attention."""

from keras.layers import Dense

from ..layers import Tensor
from ..layers.recurrent import HistoryLSTM
from .base import ClickModel, Request


class Network(ClickModel):
    """The prediction head reads the final LSTM state of each history."""

    bidirectional = True

    def setup(self) -> None:
        units = self.settings.units
        self.encoders = self.create_history_layers(
            HistoryLSTM, "encoder", units, self.settings.layers, self.bidirectional
        )
        hidden_dim = 2 * units if self.bidirectional else units
        self.candidate_projection = self.create_layer(Dense, "candidate_projection", hidden_dim)

    def interest(self, request: Request, training: bool) -> list[Tensor]:
        final_states = []
        for encoder, history in zip(self.encoders, request.histories, strict=True):
            _, final_state = encoder(history.vectors, history.length)
            final_states.append(request.each_candidate(final_state))
        if not self.settings.interaction:
            return final_states
        products = [self.candidate_projection(request.candidate) * state for state in final_states]
        return final_states + products
