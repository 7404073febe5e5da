"""GATI-RS at the paper's size, built from stock Keras layers, with one row per impression.

python -m benchmarks.peers.stock_keras train ITEM_COUNT REQUEST_SIZE
python -m benchmarks.peers.stock_keras rank
"""

import sys

import keras
import numpy as np
from keras import layers, ops

from ..workload import (
    BATCH_SIZE,
    CATEGORY_COUNT,
    EMBEDDING_DIM,
    FULL_ITEM_COUNT,
    SEQ_LENGTH,
    Workload,
    get_categories,
    measure_median_seconds,
)

REPEAT_COUNT = 7


def build_model(item_count: int) -> keras.Model:
    inputs = [keras.Input((length,), dtype="int32") for length in (SEQ_LENGTH, SEQ_LENGTH, 1, 1)]
    history_items, history_categories, candidate_item, candidate_category = inputs
    item_embedding = layers.Embedding(item_count, EMBEDDING_DIM)
    category_embedding = layers.Embedding(CATEGORY_COUNT, EMBEDDING_DIM)
    states = item_embedding(history_items) + category_embedding(history_categories)
    candidate = item_embedding(candidate_item) + category_embedding(candidate_category)
    for _ in range(2):
        states = layers.Bidirectional(layers.LSTM(128, return_sequences=True))(states)
    sequence = ops.concatenate([layers.Dense(256)(candidate), states], axis=1)
    attention_output = layers.MultiHeadAttention(8, 64)(sequence, sequence)
    hidden = ops.concatenate([attention_output[:, 0], candidate[:, 0]], axis=1)
    for hidden_dim in (128, 256, 128):
        hidden = layers.Dropout(0.5)(layers.Dense(hidden_dim, "relu")(hidden))
    model = keras.Model(inputs, layers.Dense(1, "sigmoid")(hidden))
    model.compile("adam", "binary_crossentropy", jit_compile=False)
    return model


def build_inputs(histories: np.ndarray, candidates: np.ndarray) -> list[np.ndarray]:
    candidates = candidates[:, None]
    return [histories, get_categories(histories), candidates, get_categories(candidates)]


def measure_training(item_count: int, request_size: int) -> float:
    """Return the throughput in impressions per second."""
    model, workload = (
        build_model(item_count),
        Workload.generate(item_count, request_size, BATCH_SIZE),
    )
    histories, candidates, labels = workload.to_impressions()
    return BATCH_SIZE / measure_median_seconds(
        lambda: model.train_on_batch(build_inputs(histories, candidates), labels), REPEAT_COUNT
    )


def measure_ranking() -> float:
    """Return the latency of one request of 500 candidates, in milliseconds."""
    model = build_model(FULL_ITEM_COUNT)
    histories, candidates, _ = Workload.generate(FULL_ITEM_COUNT, 500, 500).to_impressions()
    return 1000 * measure_median_seconds(
        lambda: model.predict_on_batch(build_inputs(histories, candidates)), REPEAT_COUNT
    )


if __name__ == "__main__":
    task, *arguments = sys.argv[1:]
    print(measure_training(*map(int, arguments)) if task == "train" else measure_ranking())
