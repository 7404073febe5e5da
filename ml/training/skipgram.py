"""Skip-gram embeddings of event tokens (Alves Gomes et al. 2024), fitted on training histories."""

from collections.abc import Callable, Iterable

import keras
import numpy as np
import tensorflow as tf

from ..data.request_arrays import InputLayout, RequestArrays
from ..encoding import lists
from ..encoding.encoder import PADDING_INDEX
from ..layers.embedding import SparseEmbedding
from ..settings import ModelConfig
from ..signals.sequences import find_latest_requests
from .sparse_adagrad import SparseAdagrad

BATCH_SIZE = 1024
START_TOKEN = -1
END_TOKEN = -2


def build_token_row_mask(layout: InputLayout) -> np.ndarray:
    """Return a mask of the embedding table's rows that belong to `layout.token_fields`."""
    mask = np.zeros(max(layout.embedding_row_count, 1), bool)
    for field in layout.token_fields:
        start = layout.row_offsets[field]
        mask[start : start + layout.get_vocabulary_size(field)] = True
    return mask


def build_skipgram_pairs(
    requests: RequestArrays, layout: InputLayout, window: int
) -> tuple[np.ndarray, np.ndarray]:
    """Pair each token in each user's latest histories with the tokens within `window` timesteps.

    Returns:
        `(center_ids, context_ids)`, both of shape `(pairs, token_fields)`. The contexts just before
        and after a history are `START_TOKEN` and `END_TOKEN` in every field.
    """
    request_indices = find_latest_requests(requests)
    centers, contexts = [], []
    for name, history in zip(layout.history_names, requests.histories, strict=True):
        lengths = history.row_counts[request_indices]
        row_indices = history.get_row_indices(request_indices)
        tokens = np.full((len(row_indices), len(layout.token_fields)), PADDING_INDEX, np.int32)
        for column_index, field in enumerate(layout.list_vocabularies(name)):
            if field in layout.token_fields:
                tokens[:, layout.token_fields.index(field)] = history.ids[row_indices, column_index]
        timesteps, seq_lengths = lists.compute_positions(lengths), np.repeat(lengths, lengths)
        for offset in [*range(-window, 0), *range(1, window + 1)]:
            context_timesteps = timesteps + offset
            indices = np.flatnonzero((context_timesteps >= -1) & (context_timesteps <= seq_lengths))
            context_ids = tokens[(indices + offset).clip(0, max(len(tokens) - 1, 0))]
            context_ids[context_timesteps[indices] == -1] = START_TOKEN
            context_ids[context_timesteps[indices] == seq_lengths[indices]] = END_TOKEN
            centers.append(tokens[indices])
            contexts.append(context_ids)
    return np.concatenate(centers), np.concatenate(contexts)


def train_skipgram(
    read_shards: Callable[[], Iterable[RequestArrays]], layout: InputLayout, config: ModelConfig
) -> tuple[np.ndarray, list[float]]:
    """Train token embeddings with a sampled softmax over in-batch negatives.

    A token's vector is the sum of the embeddings of its fields.

    Args:
        read_shards: Returns the training shards. It is called once per epoch.
        layout: The token fields and the vocabulary sizes.
        config: Supplies `skipgram`, `model.embedding` and `training.seed`.

    Returns:
        A table with the shape of a model's embedding table, and the mean loss of each epoch.
    """
    settings, embedding_dim = config.skipgram, config.model.embedding
    keras.utils.set_random_seed(config.training.seed)
    rng = np.random.default_rng(config.training.seed)
    row_count = layout.embedding_row_count
    center_embedding = SparseEmbedding(row_count, embedding_dim, unknown_rate=0.01)
    # The two extra rows are for START_TOKEN and END_TOKEN.
    context_embedding = SparseEmbedding(row_count + 2, embedding_dim)
    if not layout.token_fields:
        return center_embedding.table.numpy(), []
    row_offsets = np.array([layout.row_offsets[field] for field in layout.token_fields], np.int32)
    tables = [center_embedding.table, context_embedding.table]
    optimizers = [SparseAdagrad(table, learning_rate=0.2, l2=0.01) for table in tables]
    ids_spec = tf.TensorSpec([None, len(row_offsets)], tf.int32)

    @tf.function(input_signature=[ids_spec, ids_spec], autograph=False)
    def train_step(center_ids: tf.Tensor, context_ids: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            context_rows = tf.where(
                context_ids < 0, row_count - context_ids - 1, context_ids + row_offsets
            )
            centers = center_embedding(center_ids, row_offsets, training=True)
            contexts = context_embedding(context_rows, np.zeros_like(row_offsets))
            positive_logits = tf.reduce_sum(centers * contexts, axis=1, keepdims=True)
            negative_logits = tf.matmul(centers, contexts[: settings.negatives], transpose_b=True)
            logits = tf.concat([positive_logits, negative_logits], axis=1)
            loss = tf.reduce_sum(tf.reduce_logsumexp(logits, axis=1) - positive_logits[:, 0])
        for optimizer, gradient in zip(optimizers, tape.gradient(loss, tables), strict=True):
            optimizer.apply_gradient(gradient)
        return loss

    epoch_losses = []
    for _ in range(settings.epochs):
        total_loss, pair_count = 0.0, 0
        for shard in read_shards():
            center_ids, context_ids = build_skipgram_pairs(shard, layout, settings.window)
            order = rng.permutation(len(center_ids))
            for start in range(0, len(order), BATCH_SIZE):
                indices = order[start : start + BATCH_SIZE]
                total_loss += float(train_step(center_ids[indices], context_ids[indices]))
            pair_count += len(order)
        epoch_losses.append(total_loss / max(pair_count, 1))
    return center_embedding.table.numpy(), epoch_losses
