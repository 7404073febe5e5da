import copy

import numpy as np
import pytest
import tensorflow as tf

from ml.data.request_arrays import InputLayout
from ml.encoding.encoder import MEAN_IMPUTED_INDEX, RESERVED_INDEX_COUNT, UNKNOWN_INDEX
from ml.evaluation.metrics import compute_auc
from ml.layers.embedding import SparseEmbedding
from ml.schema import History, Schema
from ml.settings import ModelSettings, TrainingSettings, build_model_config
from ml.training.prediction import predict_split
from ml.training.skipgram import (
    END_TOKEN,
    START_TOKEN,
    build_skipgram_pairs,
    build_token_row_mask,
    train_skipgram,
)
from ml.training.sparse_adagrad import SparseAdagrad
from tests.support.synthetic_requests import (
    SCHEMA,
    SyntheticDataset,
    build_encoder,
    build_test_config,
    generate_requests,
    select_split,
)

ALL_SIGNALS = {"signals": ModelSettings().signals}


def predict_test_scores(scorer, dataset):
    return predict_split(scorer, dataset.store, "test")["score"]


def compute_split_auc(scorer, dataset, split):
    examples = predict_split(scorer, dataset.store, split)
    return compute_auc(examples["label"].to_numpy(), examples["score"].to_numpy())


def get_embedding_table(scorer):
    return scorer.network.model.embedding.table.numpy()


def test_scores_are_determined_by_the_seed(dataset):
    scores, same_seed_scores, other_seed_scores = (
        predict_test_scores(dataset.train_model("din", epochs=1, seed=seed), dataset)
        for seed in (1, 1, 2)
    )
    assert scores.equals(same_seed_scores)
    assert not scores.equals(other_seed_scores)


def test_random_labels_give_chance_auc_and_early_stopping_restores_the_best_epoch(tmp_path):
    dataset = SyntheticDataset.create(tmp_path, generate_requests(4000, random_labels=True))
    epochs = []
    scorer = dataset.train_model("din", epochs.append, model=ALL_SIGNALS, epochs=30, patience=2)
    best_auc = max(epoch.validation_auc for epoch in epochs)
    assert len(epochs) == scorer.metadata.best_epoch + 2 < 30
    assert compute_split_auc(scorer, dataset, "validation") == pytest.approx(best_auc, abs=1e-4)
    assert compute_split_auc(scorer, dataset, "test") == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("settings", [{"negatives_per_click": 0.2}, {"click_weight": 0.9}])
def test_calibration_corrects_down_sampling_and_class_weights(dataset, settings):
    epochs = []
    scores = predict_test_scores(
        dataset.train_model("logistic", epochs.append, **settings), dataset
    )
    assert epochs[-1].validation["all"]["logloss"] > 0.8
    assert scores.mean() == pytest.approx(0.03 + 0.25 / 2 + 0.4 / 2, rel=0.1)


def test_non_finite_loss_raises(dataset):
    with pytest.raises(FloatingPointError, match="not finite"):
        dataset.train_model("din", learning_rate=1e30)


def test_unknown_rate_trains_the_unknown_embedding(dataset):
    row_index = dataset.layout.row_offsets["item"] + UNKNOWN_INDEX
    untrained_row, trained_row = (
        get_embedding_table(dataset.train_model("logistic", epochs=1, unknown_rate=rate))[row_index]
        for rate in (0, 0.1)
    )
    assert untrained_row != trained_row


def test_sparse_adagrad_updates_only_unfrozen_rows_in_the_batch():
    layer = SparseEmbedding(6, 2)
    initial_table = layer.table.numpy()
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(layer(tf.constant([[4], [4], [1], [2]]), tf.constant([0])))
    optimizer = SparseAdagrad(layer.table, 0.5, 0.0, frozen_row_mask=np.arange(6) == 2)
    optimizer.apply_gradient(tape.gradient(loss, layer.table))
    gradient = np.array([0, 1, 0, 0, 2, 0])[:, None]
    expected_table = initial_table - 0.5 * gradient / np.sqrt(0.1 + gradient**2)
    assert layer.table.numpy() == pytest.approx(expected_table, abs=1e-6)


def test_model_trained_in_mixed_precision_scores_in_float32(dataset):
    scorer = dataset.train_model(precision="mixed_bfloat16", epochs=6)
    assert scorer.network.model.compute_dtype == "float32"
    assert compute_split_auc(scorer, dataset, "test") > 0.7


def test_model_trains_on_item_ids_only(tmp_path):
    schema = Schema(candidate={"item": "id"}, zone=None)
    dataset = SyntheticDataset.create(tmp_path, generate_requests(600), schema)
    scorer = dataset.train_model(model=ALL_SIGNALS, epochs=1)
    assert predict_test_scores(scorer, dataset).between(0, 1).all()


@pytest.mark.parametrize("mode", ["frozen", "tuned"])
def test_skipgram_embeddings_are_frozen_or_fine_tuned(dataset, mode):
    config = build_test_config("din")
    embeddings, losses = train_skipgram(dataset.read_train_shards, dataset.layout, config)
    scorer = dataset.train_model("din", embeddings=embeddings, model={"skipgram": mode}, epochs=1)
    mask = build_token_row_mask(dataset.layout)
    mask[dataset.layout.row_offsets["item"] + MEAN_IMPUTED_INDEX] = (
        False  # The mean of the other rows.
    )
    assert losses[-1] < losses[0]
    assert (get_embedding_table(scorer)[mask] == embeddings[mask]).all() == (mode == "frozen")


def test_skipgram_pairs_are_adjacent_training_tokens_with_start_and_end(dataset):
    token_by_id = dict(enumerate(dataset.encoder.vocabularies["item"].values, RESERVED_INDEX_COUNT))
    token_by_id |= {START_TOKEN: "START", END_TOKEN: "END"}
    actual_pairs, expected_pairs = [], []
    for shard in dataset.read_train_shards():
        center_ids, context_ids = build_skipgram_pairs(shard, dataset.layout, window=1)
        for center_id, context_id in zip(center_ids[:, 0], context_ids[:, 0], strict=True):
            actual_pairs.append((token_by_id[center_id], token_by_id[context_id]))
    for history in select_split(dataset.requests, "train")["events__item"].to_pylist():
        tokens = ["START", *history, "END"]
        for index in range(1, len(tokens) - 1):
            expected_pairs += [(tokens[index], tokens[index + offset]) for offset in (-1, 1)]
    assert sorted(actual_pairs) == sorted(expected_pairs)


def test_token_is_all_event_fields_if_there_is_no_item_field():
    requests = generate_requests(300)
    requests = requests.append_column("events__brand", requests["events__item"])
    history = History(fields={"brand": "id", "event": "categorical"})
    encoder = build_encoder(requests, copy.replace(SCHEMA, histories={"events": history}))
    layout = InputLayout(encoder, inputs="tokens")
    assert layout.token_fields == layout.list_vocabularies("events") == ["brand", "event"]
    assert not any(layout.list_dense_columns(group) for group in layout.group_names)


def test_paper_profile_matches_the_paper_and_user_settings_override_it():
    config = build_model_config("gati-rs", "paper", training=TrainingSettings(patience=2))
    model, training = config.model, config.training
    assert (model.layers, model.units, model.heads, model.head_size) == (2, 128, 8, 64)
    assert (model.hidden, model.dropout) == ([128, 256, 128], 0.5)
    assert (training.learning_rate, training.batch, training.l2) == (0.001, 256, 0.0005)
    assert (model.signals, model.interaction, training.patience) == ([], False, 2)
