"""The base class of all models: embed the request, encode the user's interest, predict a logit."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import keras
from keras import ops

from ..data.batches import Batch
from ..data.request_arrays import InputLayout
from ..layers import Tensor, gather_rows
from ..layers.embedding import SparseEmbedding
from ..layers.prediction_head import PredictionHead
from ..layers.recurrent import compute_sequence_mask
from ..schema import CANDIDATE, CONTEXT
from ..settings import ModelConfig


class EmbeddedHistory(NamedTuple):
    """One right-padded history of each request in a batch."""

    vectors: Tensor  # (requests, seq_length, embedding_dim), zero at padding
    length: Tensor  # (requests,)
    mask: Tensor  # (requests, seq_length), false at padding
    tokens: Tensor  # (requests, seq_length), equal for events with equal token fields


class Request(NamedTuple):
    """A batch of embedded requests."""

    user: Tensor  # (requests, dim): the context's embedding and dense features
    candidate: Tensor  # (candidates, dim): the candidate's embedding and dense features
    item: Tensor  # (candidates, embedding_dim): the embedding only, comparable to event vectors
    request_index: Tensor  # (candidates,)
    slot: Tensor  # (candidates,): the candidate's index within its request
    histories: list[EmbeddedHistory]

    def each_candidate(self, request_values: Tensor) -> Tensor:
        """Broadcast `request_values` from `(requests, ...)` to `(candidates, ...)`."""
        return gather_rows(request_values, self.request_index)

    def compute_interactions(self, interests: list[Tensor]) -> list[Tensor]:
        """Multiply `item` by each of `interests` and by each sum-pooled history.

        Dense layers learn such products slowly, so they are supplied as features.
        """
        products = [self.item * interest for interest in interests]
        for history in self.histories:
            scale = ops.rsqrt(ops.cast(history.length + 1, self.item.dtype))[:, None]
            product = self.item * self.each_candidate(ops.sum(history.vectors, 1) * scale)
            products += [product, ops.sum(product, axis=1, keepdims=True)]
        return products


class ClickModel(keras.layers.Layer):
    """Maps a batch to one logit per candidate. Subclasses override `setup` and `interest`.

    Args:
        layout: The input columns and the vocabulary sizes.
        config: The hyperparameters.
        **kwargs: Passed to `keras.layers.Layer`.
    """

    activation_class: Callable[..., keras.layers.Layer] | None = None
    """Overrides the setting `model.activation`."""

    def __init__(self, layout: InputLayout, config: ModelConfig, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.layout, self.settings = layout, config.model
        embedding_dim, dtype = self.settings.embedding, self.dtype_policy
        self.embedding = SparseEmbedding(
            layout.embedding_row_count,
            embedding_dim,
            config.training.unknown_rate,
            name="embedding",
            dtype=dtype,
        )
        self.event_projections = self.create_history_layers(
            keras.layers.Dense, "event_projection", embedding_dim, use_bias=False
        )
        # Added to the candidate's embedding. In a session-level request, it is the whole query.
        self.learned_query = self.add_weight((embedding_dim,), "zeros", name="learned_query")
        self.head = PredictionHead(
            self.settings.hidden,
            self.settings.dropout,
            type(self).activation_class
            or partial(keras.layers.Activation, self.settings.activation),
            name="head",
            dtype=dtype,
        )
        self.setup()

    def build(self, input_shape: object) -> None:
        """Do nothing: each sublayer is built by its first call."""

    def setup(self) -> None:
        """Create the layers that `interest` uses."""

    def interest(self, request: Request, training: bool) -> list[Tensor]:
        """Encode the histories as features of shape `(candidates, dim)` for the prediction head."""
        raise NotImplementedError

    def create_layer[T](
        self, layer_class: Callable[..., T], name: str, *args: Any, **kwargs: Any
    ) -> T:
        """Instantiate `layer_class` with `name` and this model's dtype policy."""
        return layer_class(*args, name=name, dtype=self.dtype_policy, **kwargs)

    def create_history_layers[T](
        self, layer_class: Callable[..., T], name: str, *args: Any, **kwargs: Any
    ) -> list[T]:
        """Call `create_layer` once per history, with the history's index appended to `name`."""
        return [
            self.create_layer(layer_class, f"{name}_{index}", *args, **kwargs)
            for index in range(len(self.layout.history_names))
        ]

    def get_regularized_weights(self) -> list[keras.Variable]:
        """Return the weights that `training.l2` applies to."""
        return [self.head.output_dense.kernel]

    def call(self, batch: Batch, training: bool = False) -> Tensor:
        request = self._embed_batch(batch, training)
        features = [request.each_candidate(request.user), request.candidate]
        features += self.interest(request, training)
        return self.head(ops.concatenate(features, axis=-1), training=training)

    def _embed_batch(self, batch: Batch, training: bool) -> Request:
        histories = []
        for name, history, projection in zip(
            self.layout.history_names, batch["histories"], self.event_projections, strict=True
        ):
            vectors = self._embed_ids(name, history["ids"], training)
            if history["dense"].shape[-1]:
                vectors += projection(history["dense"])
            mask = compute_sequence_mask(history["length"], vectors)
            vectors *= ops.cast(mask, vectors.dtype)[..., None]
            tokens = self._compute_tokens(name, history["ids"])
            histories.append(EmbeddedHistory(vectors, history["length"], mask, tokens))

        context, candidate = batch[CONTEXT], batch[CANDIDATE]
        item = self._embed_ids(CANDIDATE, candidate["ids"], training) + self.learned_query
        context_vector = self._embed_ids(CONTEXT, context["ids"], training)
        return Request(
            user=ops.concatenate([context_vector, context["dense"]], axis=-1),
            candidate=ops.concatenate([item, candidate["dense"]], axis=-1),
            item=item,
            request_index=batch["request_index"],
            slot=batch["slot"],
            histories=histories,
        )

    def _embed_ids(self, group: str, ids: Tensor, training: bool) -> Tensor:
        offsets = [self.layout.row_offsets[name] for name in self.layout.list_vocabularies(group)]
        return self.embedding(ids, ops.array(offsets, "int32"), training=training)

    def _compute_tokens(self, history_name: str, ids: Tensor) -> Tensor:
        """Combine each event's token fields into one mixed-radix integer."""
        tokens = ops.zeros(ops.shape(ids)[:2], "int64")
        for column_index, name in enumerate(self.layout.list_vocabularies(history_name)):
            if name in self.layout.token_fields:
                field_ids = ops.cast(ids[..., column_index], "int64")
                tokens = tokens * self.layout.get_vocabulary_size(name) + field_ids
        return tokens
