"""The behaviour that every model architecture must have."""

import json
import subprocess
import sys
from functools import cache

import numpy as np
import pandas as pd
import pytest
from mlflow.exceptions import MlflowException

from ml.data.batches import build_batch
from ml.encoding import lists
from ml.encoding.encoder import PADDING_INDEX
from ml.evaluation.metrics import compute_auc
from ml.serving.served_model import ServedModel
from ml.settings import MODEL_NAMES
from ml.tracking.packaging import log_model
from ml.training.skipgram import train_skipgram
from tests.support.synthetic_requests import START_TIME, build_test_config, select_split

REQUEST = {
    "time": START_TIME,
    "context__city": "Linz",
    "candidate__item": ["2", "5"],
    "candidate__price": [20.0, 35.0],
    "events__item": ["4", "6", "9"],
    "events__event": ["view", "cart", "view"],
    "events__time": [START_TIME - 900, START_TIME - 500, START_TIME - 60],
}
HISTORY_COLUMNS = ["events__item", "events__event", "events__time"]
PREDICT_PROGRAM = """
import json, sys, mlflow
sys.modules.update(dict.fromkeys(["ml", "assets", "pyspark", "dagster", "deltalake"]))
mlflow.set_tracking_uri(sys.argv[1])
requests = [json.loads(sys.argv[2])]
models = map(mlflow.pyfunc.load_model, sys.argv[3:])
print(json.dumps([model.predict(requests).iloc[0, 0] for model in models]))
"""
for_each_model = pytest.mark.parametrize("name", MODEL_NAMES)


@pytest.fixture(scope="module")
def get_model(dataset):
    """Return a function that trains a model on first use and saves it under its name."""

    @cache
    def train_and_load(name):
        embeddings = None
        if name == "skipgram-lstm":
            config = build_test_config(name)
            embeddings, _ = train_skipgram(dataset.read_train_shards, dataset.layout, config)
        dataset.train_model(name, embeddings=embeddings).save(dataset.directory / name)
        return ServedModel(dataset.directory / name)

    return train_and_load


def score_request(model, **changes):
    return model.predict(pd.DataFrame([REQUEST | changes]))["click_probability"][0]


@for_each_model
def test_model_learns_a_signal_that_is_only_in_the_history(get_model, dataset, name):
    model, requests = get_model(name), select_split(dataset.requests, "test")
    labels = lists.flatten_values(requests["label"]).to_numpy()
    scores = lists.flatten_floats(model.score(requests))
    ablated_scores = lists.flatten_floats(model.score(requests.drop_columns(HISTORY_COLUMNS)))
    assert compute_auc(labels, scores) > (0.6 if name == "logistic" else 0.72)
    assert compute_auc(labels, ablated_scores) < 0.56


@for_each_model
def test_scores_do_not_depend_on_other_requests_or_candidates(get_model, dataset, name):
    model, requests = get_model(name), select_split(dataset.requests, "test")
    batch_scores = model.score(requests).to_pylist()
    for index in range(5):
        [request_scores] = model.score(requests[index : index + 1]).to_pylist()
        assert request_scores == pytest.approx(batch_scores[index], abs=1e-6)
    single_score = score_request(model, candidate__item=["5"], candidate__price=[35.0])
    assert single_score == pytest.approx(score_request(model)[1:], abs=1e-6)


@for_each_model
def test_logits_do_not_depend_on_padding_length_or_values(get_model, dataset, name):
    keras_model = get_model(name).scorer.network.model
    batch = build_batch(dataset.encode_arrays(dataset.requests[:30]), np.arange(30))
    expected_logits = np.asarray(keras_model(batch))
    history = batch["histories"][0]
    for key, padding_value in (("ids", 4), ("dense", 9.0)):
        history[key] = np.pad(history[key], [(0, 0), (0, 5), (0, 0)])
        history[key][np.arange(history[key].shape[1]) >= history["length"][:, None]] = padding_value
    assert np.asarray(keras_model(batch)) == pytest.approx(expected_logits, abs=1e-5)


@for_each_model
def test_every_event_affects_the_scores(get_model, name):
    model = get_model(name)
    for index in range(3):
        items = list(REQUEST["events__item"])
        items[index] = "31"
        assert score_request(model, events__item=items) != score_request(model)


@for_each_model
def test_empty_history_is_scored(get_model, name):
    scores = score_request(get_model(name), events__item=[], events__event=[], events__time=[])
    assert all(0 < score < 1 for score in scores)


@for_each_model
def test_unknown_ids_get_equal_scores_and_null_is_scored(get_model, name):
    scores = score_request(
        get_model(name), candidate__item=["new", -5, 10**30, 1.7, None], candidate__price=[20.0] * 5
    )
    assert scores[:4] == pytest.approx([scores[0]] * 4, abs=1e-6)
    assert 0 < scores[4] < 1


def test_logged_models_reproduce_scores_without_this_package(get_model, dataset, tracker, tmp_path):
    expected_scores = [score_request(get_model(name)) for name in MODEL_NAMES]
    run_id = tracker.get_or_create_parent_run("key", "contract")
    model_uris = [
        log_model(dataset.directory / name, run_id, tracker.experiment_id) for name in MODEL_NAMES
    ]
    arguments = [tracker.client.tracking_uri, json.dumps(REQUEST), *model_uris]
    output = subprocess.check_output(
        [sys.executable, "-c", PREDICT_PROGRAM, *arguments], text=True, cwd=tmp_path
    )
    actual_scores = json.loads(output.splitlines()[-1])
    assert np.array(actual_scores) == pytest.approx(np.array(expected_scores), abs=1e-6)


def test_batches_are_right_padded_as_cudnn_requires(dataset):
    shard = next(dataset.read_train_shards())
    history = build_batch(shard, np.arange(200))["histories"][0]
    expected_mask = np.arange(8) < history["length"][:, None]
    assert ((history["ids"][..., 0] != PADDING_INDEX) == expected_mask).all()
    empty_history_indices = np.flatnonzero(shard.histories[0].row_counts == 0)
    assert build_batch(shard, empty_history_indices)["histories"][0]["ids"].shape[1] == 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"candidate__price": [1.0, 2.0, 3.0]},
            "equal lengths.*has 2 values and another list has 3",
        ),
        ({"candidate__price": ["1.5", "high"]}, "`candidate__price` must be numeric.*'high'"),
        ({"candidate__item": "2"}, "must be a list in each request; received '2'"),
        ({"time": START_TIME * 1000}, "Unix seconds.*received 1700000000000"),
    ],
)
def test_invalid_request_error_names_the_received_value(get_model, changes, message):
    with pytest.raises(MlflowException, match=message):
        score_request(get_model("logistic"), **changes)


@pytest.mark.parametrize("misspelling", ["candidate__prise", "Candidate_Price", "price"])
def test_misspelled_column_is_rejected_and_an_extra_column_is_ignored(get_model, misspelling):
    model, requests = get_model("logistic"), pd.DataFrame([REQUEST])
    with pytest.raises(MlflowException, match=f"{misspelling}. Did you mean candidate__price"):
        model.predict(requests.rename(columns={"candidate__price": misspelling}))
    extra_columns = {"context__weather": "rain", misspelling: [1, 2]}
    assert score_request(model, **extra_columns) == score_request(model)


@pytest.mark.parametrize(
    ("items", "normalized_items"),
    [([2, 5.0], ["2", "5"]), (["2.0", " 5"], ["2", "5"]), ([" NULL", "n/a"], [None, None])],
)
def test_ids_are_normalized_as_in_ingestion(get_model, items, normalized_items):
    model = get_model("gati-rs")
    expected_scores = score_request(model, candidate__item=normalized_items)
    assert score_request(model, candidate__item=items) == expected_scores


def test_long_history_is_truncated_to_its_latest_events(get_model):
    model = get_model("gati-rs")
    long_history = {name: REQUEST[name] * 4 for name in HISTORY_COLUMNS}
    latest_events = {name: values[-8:] for name, values in long_history.items()}
    assert score_request(model, **long_history) == score_request(model, **latest_events)
