"""Fits the encoder from value counts.

Counts can be summed in any order, so the encoder does not depend on Spark's partitioning. The
number of distinct numeric values is bounded by rounding, whatever the size of the log.
"""

import re

import numpy as np
import pandas as pd
import pyarrow as pa

from ..schema import CANDIDATE, Feature, Schema
from ..settings import EncoderSettings
from . import lists
from .encoder import Encoder, NumericScaler, Vocabulary, apply_arcsinh, extract_raw_features

VALUE_COUNTS_SCHEMA = pa.schema(
    {"key": pa.string(), "text": pa.string(), "number": pa.float64(), "count": pa.int64()}
)
MEDIAN_SKEW_THRESHOLD = 1.0
ARCSINH_SKEW_THRESHOLD = 3.0
MIN_MISSING_FRACTION = 0.001
"""A feature with fewer nulls is treated as having none: they are too few to learn from."""
_MANTISSA_LEVELS = 2**17


def count_values(requests: pa.RecordBatch, schema: Schema) -> list[pa.RecordBatch]:
    """Count the occurrences of each value of each feature.

    Returns:
        Batches of `VALUE_COUNTS_SCHEMA`. The row that counts missing values has null in both
        `text` and `number`. Non-numeric features may share a key, so each also has a key of its
        own, whose `number` is 1 for missing values and 0 for the others.
    """
    batches = []
    for feature, values in extract_raw_features(requests, schema).items():
        key = _get_count_key(feature)
        if feature.feature_type == "numeric":
            batches.append(
                _count_column(key, "number", _round_values(lists.flatten_floats(values)))
            )
        else:
            texts = lists.flatten_values(values)
            batches.append(_count_column(key, "text", texts))
            batches.append(_count_column(_get_missing_key(feature), "number", texts.is_null()))
    return batches


def fit_encoder(
    value_counts: pa.Table, empty_batch: pa.RecordBatch, schema: Schema, settings: EncoderSettings
) -> Encoder:
    """Fit an encoder, dropping features with fewer than two distinct values.

    Args:
        value_counts: The output of `count_values`, summed to one row per key and value.
        empty_batch: A batch with the columns of the `requests` table and no rows.
        schema: The schema of the requests.
        settings: The limits on vocabulary sizes.
    """
    counts_by_key = dict(list(value_counts.to_pandas().groupby("key")))
    features, scalers, vocabularies, columns_without_nulls = [], {}, {}, []
    default_position: str | float | None = None
    for feature in extract_raw_features(empty_batch, schema):
        key = _get_count_key(feature)
        if len(counts_by_key.get(key, ())) < 2:
            continue
        features.append(feature)
        is_position = (feature.group, feature.field) == (CANDIDATE, schema.position)
        if feature.feature_type == "numeric":
            scalers[key] = _fit_scaler(counts_by_key[key])
            if is_position:
                default_position = scalers[key].min_value
            continue
        if key not in vocabularies:
            vocabularies[key] = _fit_vocabulary(counts_by_key[key], feature, settings)
        if is_position:
            default_position = min(vocabularies[key].values, key=_get_natural_sort_key)
        missing_counts = counts_by_key.get(_get_missing_key(feature))
        if missing_counts is None or not _has_missing(
            missing_counts, missing_counts["number"] == 1
        ):
            columns_without_nulls.append(feature.column)
    return Encoder(
        requests=schema,
        features=features,
        scalers=scalers,
        vocabularies=vocabularies,
        columns_without_nulls=columns_without_nulls,
        default_position=default_position,
    )


def _count_column(key: str, value_column: str, values: pa.Array) -> pa.RecordBatch:
    value_counts = values.value_counts()
    columns = {
        "key": pa.repeat(key, len(value_counts)),
        "text": pa.nulls(len(value_counts)),
        "number": pa.nulls(len(value_counts)),
        "count": value_counts.field("counts"),
    }
    columns[value_column] = value_counts.field("values")
    return pa.record_batch(columns).cast(VALUE_COUNTS_SCHEMA)


def _get_count_key(feature: Feature) -> str:
    return feature.column if feature.feature_type == "numeric" else feature.vocabulary_name


def _get_missing_key(feature: Feature) -> str:
    return f"{feature.column}__missing"


def _has_missing(value_counts: pd.DataFrame, is_missing: pd.Series) -> bool:
    return bool(np.average(is_missing, weights=value_counts["count"]) >= MIN_MISSING_FRACTION)


def _get_natural_sort_key(text: str) -> list[str | int]:
    """Compare runs of digits as integers, so that `slot 2` precedes `slot 10`."""
    parts = re.split(r"([0-9]{1,18})", text)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _round_values(values: np.ndarray) -> pa.Array:
    """Round to about five significant digits, with null for non-finite values."""
    mantissa, exponent = np.frexp(values)
    rounded = np.ldexp(np.round(mantissa * _MANTISSA_LEVELS) / _MANTISSA_LEVELS, exponent)
    return pa.array(rounded + 0.0, mask=~np.isfinite(rounded))  # Adding 0.0 turns -0.0 into 0.0.


def _compute_mean_and_std(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Return the weighted mean and standard deviation, with 1 in place of a deviation of 0."""
    mean = np.average(values, weights=weights)
    return mean, np.sqrt(np.average((values - mean) ** 2, weights=weights)) or 1.0


def _fit_scaler(value_counts: pd.DataFrame) -> NumericScaler:
    non_null_counts = value_counts.dropna(subset="number").sort_values("number")
    values, weights = non_null_counts["number"].to_numpy(), non_null_counts["count"].to_numpy()
    raw_mean, raw_std = _compute_mean_and_std(values, weights)
    skew = abs(np.average(((values - raw_mean) / raw_std) ** 3, weights=weights))
    median = float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))
    arcsinh_scale = None
    if skew > ARCSINH_SKEW_THRESHOLD:
        arcsinh_scale = abs(median) / 4 or 1.0
    mean, std = _compute_mean_and_std(apply_arcsinh(values, arcsinh_scale), weights)
    return NumericScaler(
        fill_value=median if skew > MEDIAN_SKEW_THRESHOLD else raw_mean,
        min_value=values[0],
        max_value=values[-1],
        arcsinh_scale=arcsinh_scale,
        mean=mean,
        std=std,
        has_missing=_has_missing(value_counts, value_counts["number"].isna()),
    )


def _fit_vocabulary(
    value_counts: pd.DataFrame, feature: Feature, settings: EncoderSettings
) -> Vocabulary:
    non_null_counts = value_counts.dropna(subset="text")
    sorted_counts = non_null_counts.sort_values(["count", "text"], ascending=[False, True])
    one_hot = (
        feature.feature_type == "categorical" and len(sorted_counts) <= settings.max_categories
    )
    retained = sorted_counts.head(settings.max_ids)
    return Vocabulary(
        values=retained["text"].tolist(),
        one_hot=one_hot,
        frequencies=(retained["count"] / retained["count"].sum()).tolist() if one_hot else [],
    )
