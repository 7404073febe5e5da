import json

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from ml.encoding.encoder import (
    MEAN_IMPUTED_INDEX,
    MISSING_INDEX,
    RESERVED_INDEX_COUNT,
    UNKNOWN_INDEX,
    Encoder,
)
from ml.encoding.time_features import compute_time_features
from ml.schema import History, Schema
from ml.settings import EncoderSettings
from tests.support.synthetic_requests import build_encoder


def build_requests(feature_type, values):
    data_type = pa.float64() if feature_type == "numeric" else pa.string()
    return pa.record_batch({"context__x": pa.array(values, data_type)})


def fit_single_feature(feature_type, values, settings=None):
    schema = Schema(context={"x": feature_type}, zone=None)
    return build_encoder(build_requests(feature_type, values), schema, settings)


def encode_values(encoder, values, suffix):
    requests = build_requests(encoder.requests.context["x"], values)
    return encoder.encode(requests)[f"context__x__{suffix}"].to_pylist()


def has_distinct_values(values):
    return len(set(values)) > 1


@given(st.lists(st.integers(-1000, 1000), min_size=2, max_size=8).filter(has_distinct_values))
def test_z_scores_match_scikit_learn(values):
    expected = StandardScaler().fit_transform(np.array(values, float)[:, None])[:, 0]
    encoder = fit_single_feature("numeric", values)
    assert encode_values(encoder, values, "z") == pytest.approx(expected, abs=1e-5)


@given(st.lists(st.sampled_from(["0", "a", "b", "西"]), min_size=2).filter(has_distinct_values))
def test_one_hot_vectors_match_scikit_learn(values):
    encoder = fit_single_feature("categorical", values)
    categories = [encoder.vocabularies["context__x"].values]
    reference = OneHotEncoder(categories=categories, sparse_output=False)
    expected = reference.fit_transform(np.array(values, object)[:, None])
    vectors = np.array(encode_values(encoder, values, "one_hot"))
    assert vectors[:, :-1].tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("values", "fill_value"), [([1, 2, 4, 9, 11, 15], 7), ([1, 2, 2, 2, 3, 3, 60], 2)]
)
def test_missing_number_is_imputed_with_the_mean_or_if_skewed_the_median(values, fill_value):
    encoder = fit_single_feature("numeric", [*values, None])
    imputed_z_score, expected_z_score = encode_values(encoder, [None, fill_value], "z")
    assert imputed_z_score == expected_z_score
    assert encode_values(encoder, [None, fill_value, float("nan")], "missing") == [1, 0, 1]


def test_missing_category_is_the_mode_with_an_indicator_and_unknown_is_all_zeros():
    encoder = fit_single_feature("categorical", ["a", "b", "b", None])
    assert encode_values(encoder, ["b", None, "z"], "one_hot") == [[1, 0, 0], [1, 0, 1], [0, 0, 0]]


def test_id_zero_does_not_collide_with_reserved_indices():
    encoder = fit_single_feature("id", ["0", "0", "1", None])
    expected = [RESERVED_INDEX_COUNT, UNKNOWN_INDEX, MISSING_INDEX]
    assert encode_values(encoder, ["0", "9", None], "index") == expected


def test_numbers_are_clipped_and_an_outlier_does_not_compress_the_others():
    encoder = fit_single_feature("numeric", [*range(10, 200), 1e8])
    low, high, maximum, out_of_range = encode_values(encoder, [20, 180, 1e8, 1e30], "z")
    assert high - low > 1
    assert maximum == pytest.approx(out_of_range, abs=1e-4)


@pytest.mark.parametrize(
    ("feature_type", "value"), [("numeric", 4), ("numeric", None), ("id", "a")]
)
def test_constant_feature_is_dropped(feature_type, value):
    assert fit_single_feature(feature_type, [value] * 3).features == []


def test_high_cardinality_category_becomes_an_id_and_rare_ids_are_unknown():
    settings = EncoderSettings(max_categories=2, max_ids=2)
    encoder = fit_single_feature("categorical", list("aaabbc"), settings)
    assert encoder.list_dense_columns("context") == []
    assert encode_values(encoder, list("abc"), "index") == [4, 5, UNKNOWN_INDEX]


def test_time_features_use_the_local_zone_and_count_recent_events():
    schema = Schema(histories={"events": History(fields={})}, zone="Asia/Shanghai")
    request_time = 1_494_000_000 + 6 * 3600  # 06:00 on a Saturday in Shanghai.
    event_times = [request_time - age for age in (8 * 86_400, 90_000, 4000, 5)]
    requests = pa.record_batch({"time": [request_time], "events__time": [event_times]})
    features = {
        feature.field: values[0].as_py()
        for feature, values in compute_time_features(requests, schema).items()
    }
    assert (features["_hour_sin"], features["_hour_cos"]) == pytest.approx((1, 0))
    assert features["_weekday_sin"] == pytest.approx(np.sin(2 * np.pi * 5 / 7))
    log_counts = [features[f"_events_last_{window}"] for window in ("hour", "day", "week")]
    assert np.expm1(log_counts) == pytest.approx([1, 2, 3])


def test_encoder_round_trips_through_json(tmp_path):
    encoder = fit_single_feature("numeric", [0.01, 3, 1e8, None])
    encoder.save(tmp_path / "encoder.json")
    assert Encoder.load(tmp_path / "encoder.json") == encoder


def test_encoder_loads_from_the_keys_of_the_first_release(tmp_path):
    scaler = {
        "fill": 2,
        "low": 1,
        "high": 9,
        "knee": 4,
        "mean": 1,
        "deviation": 3,
        "has_gaps": True,
    }
    stored_encoder = {
        "requests": {"context": {"x": "numeric"}, "candidate": {}, "histories": {}, "zone": None},
        "features": [["context", "x", "numeric"]],
        "numbers": {"context__x": scaler},
        "vocabularies": {"item": {"values": ["a", "b"], "one_hot": True}},
    }
    (tmp_path / "encoder.json").write_text(json.dumps(stored_encoder))
    encoder = Encoder.load(tmp_path / "encoder.json")
    expected = (np.arcsinh(np.array([2, 1, 9]) / 4) - 1) / 3
    assert encode_values(encoder, [None, 0, 100], "z") == pytest.approx(expected)
    assert encode_values(encoder, [None, 0], "missing") == [1, 0]


@pytest.mark.parametrize("missing_values", [[], [None]])
def test_number_that_was_complete_in_training_defaults_to_the_mean(missing_values):
    encoder = fit_single_feature("numeric", [0] * 1800 + [1] * 200 + missing_values)
    assert encode_values(encoder, [None], "z") == [0]
    assert len(encoder.list_dense_columns("context")) == 1


def test_category_that_was_complete_in_training_defaults_to_its_frequencies():
    encoder = fit_single_feature("categorical", list("abbb"))
    encoded = encoder.encode(build_requests("categorical", [None, "a"]))
    vectors = encoder.read_dense(encoded, *encoder.list_dense_columns("context"))
    assert vectors.tolist() == [[0.75, 0.25, 0], [0, 1, 0]]


def test_completeness_is_per_column_although_the_vocabulary_is_shared():
    history = History(fields={"brand": "id"})
    schema = Schema(candidate={"brand": "id"}, histories={"events": history}, zone=None)
    training = pa.record_batch({"candidate__brand": [["a", "b"]], "events__brand": [["a", None]]})
    missing = pa.array([[None]], pa.list_(pa.string()))
    encoded = build_encoder(training, schema).encode(
        pa.record_batch({"candidate__brand": missing, "events__brand": missing})
    )
    assert encoded["candidate__brand__index"].to_pylist() == [[MEAN_IMPUTED_INDEX]]
    assert encoded["events__brand__index"].to_pylist() == [[MISSING_INDEX]]


@pytest.mark.parametrize(
    ("feature_type", "first", "others"),
    [
        ("categorical", "0", ["1", "1", "2"]),
        ("categorical", "2", ["10", "10", None]),
        ("id", "slot 2", ["slot 10", "slot 10"]),
        ("numeric", 0.0, [1.0, 1.0, 7.0]),
        ("numeric", 1.0, [2.0, 2.0, None]),
    ],
)
def test_missing_position_is_encoded_as_the_first_position(feature_type, first, others):
    schema = Schema(candidate={"slot": feature_type}, zone=None, position="slot")
    encoder = build_encoder(pa.record_batch({"candidate__slot": [[*others, first]]}), schema)
    encoder = Encoder.model_validate_json(encoder.model_dump_json())
    encoded = encoder.encode(pa.record_batch({"candidate__slot": [[None], [first], others[:1]]}))
    for column in encoded.values():
        assert column[0] == column[1]
    positions = encoded[encoder.position_feature.encoded_column]
    assert positions[1] != positions[2]


def test_recent_event_counts_are_missing_if_the_event_times_are():
    schema = Schema(histories={"events": History(fields={})})
    requests = pa.record_batch({"time": [100, 100], "events__time": [[None], [50]]})
    features = {key.field: value for key, value in compute_time_features(requests, schema).items()}
    assert np.isnan(features["_events_last_day"].to_numpy()).tolist() == [True, False]
