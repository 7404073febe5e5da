"""Scores of requests that omit features which were never missing in training."""

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit

from ml.schema import History, Schema
from ml.serving.raw_values import parse_requests
from ml.settings import ModelSettings
from ml.training.prediction import compute_validation_importances, predict_split
from tests.support.synthetic_requests import SyntheticDataset

SCHEMA = Schema(
    context={"device": "categorical", "city": "id", "is_member": "numeric"},
    candidate={"slot": "categorical", "format": "categorical", "seller": "id", "price": "numeric"},
    histories={
        "events": History(fields={"event": "categorical", "page": "id", "dwell": "numeric"})
    },
    zone=None,
    position="slot",
)
REQUEST_COUNT = 6000


def generate_requests():
    """Every field raises the logit by 0.8 in a fifth of the rows. The position lowers it."""
    rng = np.random.default_rng(0)
    indices, slots = np.arange(REQUEST_COUNT), np.tile(np.arange(3), (REQUEST_COUNT, 1))
    logits, columns = -1.8 - 0.7 * slots, {}
    for feature in SCHEMA.list_features():
        values = (rng.random((REQUEST_COUNT, 3 if feature.group == "candidate" else 1)) < 0.2) * 1
        if feature.field == "slot":
            values = slots
        else:
            logits += 0.8 * values
        values = values.astype(float if feature.feature_type == "numeric" else str)
        columns[feature.column] = (values[:, 0] if feature.group == "context" else values).tolist()
    return pa.record_batch(
        columns
        | {
            "request_id": indices,
            "user_key": indices,
            "time": indices,
            "fold": indices % 10,
            "split": np.select([indices < 4000, indices < 5000], ["train", "validation"], "test"),
            "age_group": ["young"] * REQUEST_COUNT,
            "label": (rng.random(logits.shape) < expit(logits)).astype(int).tolist(),
            "baseline": expit(logits).tolist(),
        }
    )


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return SyntheticDataset.create(tmp_path_factory.mktemp("dataset"), generate_requests(), SCHEMA)


@pytest.fixture(scope="module", params=["logistic", "gati-rs"])
def scorer(dataset, request):
    return dataset.train_model(request.param, model={"signals": ModelSettings().signals}, epochs=2)


def score_without(scorer, requests, columns):
    return scorer.score_requests(parse_requests(requests.drop_columns(columns), SCHEMA))


@pytest.mark.parametrize("column", [name for name in SCHEMA.columns() if "slot" not in name])
def test_mean_score_is_unchanged_without_a_feature(dataset, scorer, column):
    expected = score_without(scorer, dataset.requests, []).mean()
    assert score_without(scorer, dataset.requests, [column]).mean() == pytest.approx(
        expected, rel=0.06
    )


def test_request_without_a_position_is_scored_at_the_first_position(dataset, scorer):
    logged_scores = score_without(scorer, dataset.requests, [])
    ranking_scores = score_without(scorer, dataset.requests, ["candidate__slot"])
    assert ranking_scores[::3] == pytest.approx(logged_scores[::3], abs=1e-6)
    assert ranking_scores[2::3].mean() > 1.5 * logged_scores[2::3].mean()


def test_evaluation_uses_the_logged_position(dataset, scorer):
    examples = predict_split(scorer, dataset.store, "test")
    assert (
        len(examples[["slot", "position"]].drop_duplicates()) == examples["position"].nunique() == 3
    )
    assert compute_validation_importances(scorer, dataset.store)[0].name == "candidate__slot"
