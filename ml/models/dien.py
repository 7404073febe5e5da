"""Deep Interest Evolution Network (Zhou et al. 2019)."""

from keras import ops
from keras.layers import GRU, Dense

from ..layers import Tensor, masked_softmax
from ..layers.augru import AUGRU
from ..layers.auxiliary_loss import AuxiliaryLoss
from ..layers.dice import Dice
from .base import ClickModel, Request


class Network(ClickModel):
    """An interest extractor followed by an interest evolution layer.

    The extractor is a GRU with an auxiliary next-event loss. The evolution layer is an AUGRU with
    the attention weights softmax(hₜ W e), where e is the candidate's embedding.
    """

    activation_class = Dice

    def setup(self) -> None:
        dim = self.settings.embedding
        self.extractors = self.create_history_layers(GRU, "extractor", dim, return_sequences=True)
        self.evolution_layers = self.create_history_layers(AUGRU, "evolution", dim)
        self.query_projection = self.create_layer(Dense, "query_projection", dim, use_bias=False)
        self.auxiliary_loss = self.create_layer(AuxiliaryLoss, "auxiliary_loss")

    def interest(self, request: Request, training: bool) -> list[Tensor]:
        interests = []
        for extractor, evolution_layer, history in zip(
            self.extractors, self.evolution_layers, request.histories, strict=True
        ):
            states = extractor(history.vectors)
            if training:
                loss = self.auxiliary_loss(states, history.vectors, history.tokens, history.mask)
                self.add_loss(loss)
            mask = request.each_candidate(history.mask)
            query = self.query_projection(request.item)[..., None]
            logits = ops.matmul(request.each_candidate(states), query)[..., 0]
            attention_weights = masked_softmax(logits, mask) * ops.cast(mask, logits.dtype)
            interests.append(evolution_layer(states, attention_weights, request.request_index))
        if self.settings.interaction:
            return interests + request.compute_interactions(interests)
        return interests
