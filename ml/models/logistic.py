"""Logistic regression: one-dimensional embeddings and no hidden layers."""

from keras import ops

from ..layers import Tensor
from .base import ClickModel, Request


class Network(ClickModel):
    """Mean-pools the event embeddings of each history."""

    def interest(self, request: Request, training: bool) -> list[Tensor]:
        means = []
        for history in request.histories:
            event_counts = ops.cast(ops.maximum(history.length, 1), history.vectors.dtype)[:, None]
            means.append(request.each_candidate(ops.sum(history.vectors, axis=1) / event_counts))
        return means
