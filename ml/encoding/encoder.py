"""Encodes raw requests as features. Spark and the served model both call `Encoder.encode`."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import Field

from ..records import Record
from ..schema import CANDIDATE, CONTEXT, Feature, Schema, format_column_name
from . import lists
from .time_features import compute_time_features

PADDING_INDEX = 0
UNKNOWN_INDEX = 1
MISSING_INDEX = 2
MEAN_IMPUTED_INDEX = 3
"""A missing value of a feature without nulls in training, imputed with the weighted mean."""
RESERVED_INDEX_COUNT = 4

type EncodedColumns = Mapping[str, pa.Array] | pa.Table


def apply_arcsinh(values: np.ndarray, scale: float | None) -> np.ndarray:
    """Compress outliers: linear below `scale`, logarithmic above it. None is the identity."""
    return values if scale is None else np.arcsinh(values / scale)


class NumericScaler(Record, validate_by_name=True):
    """Imputes, clips and standardizes one numeric column. The aliases are the keys of 0.1.0."""

    fill_value: float = Field(validation_alias="fill")
    min_value: float = Field(validation_alias="low")
    max_value: float = Field(validation_alias="high")
    arcsinh_scale: float | None = Field(validation_alias="knee")
    mean: float
    std: float = Field(validation_alias="deviation")
    has_missing: bool = Field(validation_alias="has_gaps")

    def compute_z_scores(self, values: np.ndarray) -> np.ndarray:
        """A missing value is `fill_value` if `has_missing`, and otherwise the training mean."""
        is_present = np.isfinite(values)
        values = np.where(is_present, values, self.fill_value)
        values = apply_arcsinh(values.clip(self.min_value, self.max_value), self.arcsinh_scale)
        z_scores = ((values - self.mean) / self.std).astype(np.float32)
        return z_scores if self.has_missing else np.where(is_present, z_scores, np.float32(0))


class Vocabulary(Record):
    """A field's training values in descending order of frequency, so `values[0]` is the mode."""

    values: list[str]
    one_hot: bool
    frequencies: list[float] = []
    """If `one_hot`, each value's fraction of the training values."""

    @property
    def size(self) -> int:
        return RESERVED_INDEX_COUNT + len(self.values)

    @property
    def one_hot_dim(self) -> int:
        """One dimension per value, followed by the missing-value indicator."""
        return len(self.values) + 1

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.values, dtype=object)

    def lookup_indices(self, values: pa.Array, null_index: int = MISSING_INDEX) -> np.ndarray:
        """Map strings to indices: `UNKNOWN_INDEX` if out of vocabulary, `null_index` if null."""
        encoded = values.dictionary_encode()
        positions = self._index.get_indexer(encoded.dictionary.to_numpy(zero_copy_only=False))
        index_by_code = np.where(positions < 0, UNKNOWN_INDEX, positions + RESERVED_INDEX_COUNT)
        # Nulls get the code -1, which selects the appended element.
        index_by_code = np.append(index_by_code, null_index).astype(np.int32)
        return index_by_code[encoded.indices.fill_null(-1).to_numpy()]

    def encode_one_hot(self, indices: np.ndarray) -> pa.Array:
        """A missing value sets the mode and the indicator. An unknown value is all zeros.

        So is a mean-imputed value, because integers cannot hold `frequencies`. `Encoder.read_dense`
        fills them in.
        """
        vectors = np.eye(self.size, self.one_hot_dim, k=-RESERVED_INDEX_COUNT, dtype=np.int8)
        vectors[MISSING_INDEX, [0, -1]] = 1
        lengths = np.full(len(indices), self.one_hot_dim)
        return lists.build_list_array(vectors[indices].ravel(), lengths)


class DenseColumn(NamedTuple):
    name: str
    dim: int
    feature: Feature


class Encoder(Record, validate_by_name=True):
    """The preprocessing that was fitted on the training split.

    Attributes:
        requests: The schema of the input requests.
        features: The features to encode. Those that were constant in training are omitted.
        scalers: The scaler of each numeric feature, by `Feature.column`.
        vocabularies: The vocabulary of each other feature, by `Feature.vocabulary_name`.
        columns_without_nulls: The discrete features whose nulls get `MEAN_IMPUTED_INDEX`.
        default_position: The smallest position in training. It replaces a missing position.
        max_history_length: If set, the network reads only this many of a history's last events.
    """

    requests: Schema
    features: list[Feature]
    scalers: dict[str, NumericScaler] = Field(validation_alias="numbers")
    vocabularies: dict[str, Vocabulary]
    columns_without_nulls: list[str] = []
    default_position: str | float | None = None
    max_history_length: int | None = None

    @property
    def position_feature(self) -> Feature | None:
        """None if the requests have no position, or it was constant in training."""
        key = (CANDIDATE, self.requests.position)
        return next((entry for entry in self.features if (entry.group, entry.field) == key), None)

    def encode(self, requests: pa.RecordBatch) -> dict[str, pa.Array]:
        """Encode rows of the `requests` table.

        Returns:
            The encoded columns by name, each with one value or list per request. `<group>___count`
            is the number of candidates, or of events in a history.
        """
        raw_features = extract_raw_features(requests, self.requests)
        encoded: dict[str, pa.Array] = {}
        for feature in self.features:
            raw_values = raw_features[feature]
            for name, flat_values in self._encode_feature(feature, raw_values).items():
                encoded[name] = lists.unflatten_like(raw_values, flat_values)

        # `CounterScaler` transforms the counters, as their click rates need the labels' mean.
        encoded |= {name: requests[name] for name in self.requests.list_counter_columns()}

        for group in [CANDIDATE, *self.requests.histories]:
            columns = [values for feature, values in raw_features.items() if feature.group == group]
            # A session-level request has no candidate columns, but still gets one score.
            counts = lists.get_lengths(columns[0]) if columns else np.ones(requests.num_rows)
            encoded[format_column_name(group, "_count")] = pa.array(counts.astype(np.int32))
        return encoded

    def list_dense_columns(self, group: str) -> list[DenseColumn]:
        """Return the encoded columns of `group` that a model reads as numeric inputs."""
        return [
            column
            for feature in self.features
            if feature.group == group
            for column in self._list_feature_dense_columns(feature)
        ]

    def list_encoded_columns(self, feature: Feature) -> list[str]:
        """Return the names of all columns that `encode` derives from `feature`."""
        dense_names = [column.name for column in self._list_feature_dense_columns(feature)]
        return list(dict.fromkeys([feature.encoded_column, *dense_names]))

    def read_dense(self, encoded: EncodedColumns, column: DenseColumn) -> np.ndarray:
        """Return `column` as `(rows, dim)`. A mean-imputed one-hot row holds the frequencies."""
        values = lists.flatten_values(encoded[column.name]).to_numpy().reshape(-1, column.dim)
        feature = column.feature
        if feature.column in self.columns_without_nulls:
            indices = lists.flatten_values(encoded[feature.encoded_column]).to_numpy()
            if (is_mean_imputed := indices == MEAN_IMPUTED_INDEX).any():
                values = values.astype(np.float32)
                values[is_mean_imputed, :-1] = self.vocabularies[
                    feature.vocabulary_name
                ].frequencies
        return values

    def _list_feature_dense_columns(self, feature: Feature) -> list[DenseColumn]:
        if feature.feature_type == "numeric":
            columns = [DenseColumn(feature.encoded_column, 1, feature)]
            if self.scalers[feature.column].has_missing:
                columns.append(DenseColumn(f"{feature.column}__missing", 1, feature))
            return columns
        if self._is_one_hot(feature):
            dim = self.vocabularies[feature.vocabulary_name].one_hot_dim
            return [DenseColumn(f"{feature.column}__one_hot", dim, feature)]
        return []

    def _encode_feature(self, feature: Feature, raw_values: pa.Array) -> dict[str, np.ndarray]:
        default = self.default_position if feature == self.position_feature else None
        if feature.feature_type == "numeric":
            scaler, values = self.scalers[feature.column], lists.flatten_floats(raw_values)
            if default is not None:
                values = np.where(np.isfinite(values), values, default)
            columns = {feature.encoded_column: scaler.compute_z_scores(values)}
            if scaler.has_missing:
                columns[f"{feature.column}__missing"] = (~np.isfinite(values)).astype(np.int8)
            return columns
        vocabulary = self.vocabularies[feature.vocabulary_name]
        null_index = (
            MEAN_IMPUTED_INDEX if feature.column in self.columns_without_nulls else MISSING_INDEX
        )
        if default is not None:
            null_index = RESERVED_INDEX_COUNT + vocabulary.values.index(str(default))
        indices = vocabulary.lookup_indices(lists.flatten_values(raw_values), null_index)
        columns = {feature.encoded_column: indices}
        if self._is_one_hot(feature):
            columns[f"{feature.column}__one_hot"] = vocabulary.encode_one_hot(indices)
        return columns

    def _is_one_hot(self, feature: Feature) -> bool:
        # History events store only the index: an embedding lookup is equivalent, and far smaller.
        is_history = feature.group not in (CONTEXT, CANDIDATE)
        return self.vocabularies[feature.vocabulary_name].one_hot and not is_history


def extract_raw_features(requests: pa.RecordBatch, schema: Schema) -> dict[Feature, pa.Array]:
    """Return the unencoded values of the schema's features and of the derived time features."""
    stored_features = {feature: requests[feature.column] for feature in schema.list_features()}
    return stored_features | compute_time_features(requests, schema)
