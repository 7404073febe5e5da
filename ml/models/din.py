"""Deep Interest Network (Zhou et al. 2018)."""

from keras import ops

from ..layers import Tensor
from ..layers.activation_unit import ActivationUnit
from ..layers.dice import Dice
from .base import ClickModel, Request


class Network(ClickModel):
    """Sum-pools each history, weighted by the activation unit's scores without a softmax."""

    activation_class = Dice

    def setup(self) -> None:
        self.activation_units = self.create_history_layers(
            ActivationUnit, "activation_unit", self.settings.embedding
        )

    def interest(self, request: Request, training: bool) -> list[Tensor]:
        interests = []
        for activation_unit, history in zip(self.activation_units, request.histories, strict=True):
            sequence = request.each_candidate(history.vectors)
            attention_weights = activation_unit(request.item, sequence)
            interests.append(ops.matmul(attention_weights[:, None], sequence)[:, 0])
        if self.settings.interaction:
            return interests + request.compute_interactions(interests)
        return interests
