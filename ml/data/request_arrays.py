"""Encoded requests as NumPy arrays. Each history is stored once per request, not per candidate."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from ..encoding import lists
from ..encoding.counters import read_counter_column
from ..encoding.encoder import DenseColumn, Encoder
from ..schema import CANDIDATE, CONTEXT, Feature, format_column_name
from ..settings import Inputs


@dataclass(frozen=True)
class InputLayout:
    """The encoded columns that a model reads, and each vocabulary's rows in its embedding table."""

    encoder: Encoder
    inputs: Inputs = "all"

    @property
    def history_names(self) -> list[str]:
        return list(self.encoder.requests.histories)

    @property
    def group_names(self) -> list[str]:
        return [CONTEXT, CANDIDATE, *self.history_names]

    @cached_property
    def token_fields(self) -> list[str]:
        """The fields that identify an event: `item` if present, otherwise all non-numeric ones."""
        fields = {
            feature.field
            for name in self.history_names
            for feature in self._list_discrete_features(name)
        }
        return ["item"] if "item" in fields else sorted(fields)

    @cached_property
    def row_offsets(self) -> dict[str, int]:
        """The first row of each vocabulary in the embedding table."""
        offsets = {}
        next_offset = 0
        for name, vocabulary in self.encoder.vocabularies.items():
            offsets[name] = next_offset
            next_offset += vocabulary.size
        return offsets

    @property
    def embedding_row_count(self) -> int:
        return sum(vocabulary.size for vocabulary in self.encoder.vocabularies.values())

    def list_id_features(self, group: str) -> list[Feature]:
        """Return the features of `group` that are embedded, in the column order of its `ids`."""
        return [
            feature
            for feature in self._list_discrete_features(group)
            if self.inputs != "tokens" or feature.vocabulary_name in self.token_fields
        ]

    def list_vocabularies(self, group: str) -> list[str]:
        """Return the vocabulary name of each column of the `ids` of `group`."""
        return [feature.vocabulary_name for feature in self.list_id_features(group)]

    def list_dense_columns(self, group: str) -> list[DenseColumn]:
        return self.encoder.list_dense_columns(group) if self.inputs == "all" else []

    def get_vocabulary_size(self, vocabulary_name: str) -> int:
        return self.encoder.vocabularies[vocabulary_name].size

    def _list_discrete_features(self, group: str) -> list[Feature]:
        return [
            feature
            for feature in self.encoder.features
            if feature.group == group and feature.feature_type != "numeric"
        ]


@dataclass(frozen=True)
class RaggedBlock:
    """One group's rows for many requests, concatenated.

    Attributes:
        row_counts: The number of rows of each request, shape `(request_count,)`.
        ids: Vocabulary indices, shape `(row_count, id_feature_count)`.
        dense: Numeric features, shape `(row_count, dense_dim)`.
    """

    row_counts: np.ndarray
    ids: np.ndarray
    dense: np.ndarray

    @cached_property
    def row_starts(self) -> np.ndarray:
        return lists.compute_offsets(self.row_counts)[:-1]

    @property
    def segment_ids(self) -> np.ndarray:
        """The request index of each row."""
        return lists.compute_segment_ids(self.row_counts)

    def get_row_indices(self, request_indices: np.ndarray) -> np.ndarray:
        return lists.concatenate_ranges(
            self.row_starts[request_indices], self.row_counts[request_indices]
        )

    def gather_padded(self, request_indices: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Gather per-row `values` for `request_indices`, right-padded with zeros.

        Returns:
            An array of shape `(len(request_indices), seq_length, ...)`, where `seq_length >= 1`.
        """
        row_counts = self.row_counts[request_indices]
        mask = np.arange(row_counts.max(initial=1)) < row_counts[:, None]
        padded_values = np.zeros((*mask.shape, *values.shape[1:]), values.dtype)
        padded_values[mask] = values[self.get_row_indices(request_indices)]
        return padded_values

    def truncate_rows(self, max_length: int) -> Self:
        """Return a copy with only the last `max_length` rows of each request."""
        row_counts = self.row_counts.clip(max=max_length)
        rows = lists.concatenate_ranges(self.row_starts + self.row_counts - row_counts, row_counts)
        return replace(self, row_counts=row_counts, ids=self.ids[rows], dense=self.dense[rows])

    def append_dense_columns(self, columns: np.ndarray) -> Self:
        """Return a copy with `columns` appended to `dense`."""
        return replace(self, dense=np.hstack([self.dense, columns], dtype=np.float32))


@dataclass(frozen=True)
class RequestArrays:
    """`labels` has one value per candidate; `user_keys`, `folds` and `times` one per request."""

    blocks: dict[str, RaggedBlock]
    labels: np.ndarray = field(default_factory=lambda: np.empty(0, np.float32))
    user_keys: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    folds: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    times: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    counters: dict[str, np.ndarray] = field(default_factory=dict)
    """By `CounterSpec.name`, raw values with NaN where missing. `CounterScaler` consumes them."""

    def __len__(self) -> int:
        return len(self.candidates.row_counts)

    @property
    def candidates(self) -> RaggedBlock:
        return self.blocks[CANDIDATE]

    @property
    def histories(self) -> list[RaggedBlock]:
        return [block for group, block in self.blocks.items() if group not in (CONTEXT, CANDIDATE)]

    def count_events(self) -> np.ndarray:
        """Return each request's number of events, summed over its histories."""
        return sum((block.row_counts for block in self.histories), np.zeros(len(self), np.int64))

    @classmethod
    def from_encoded(cls, encoded: Mapping[str, pa.Array] | pa.Table, layout: InputLayout) -> Self:
        """Build unlabelled arrays from the output of `Encoder.encode`."""

        def read_column(name: str) -> np.ndarray:
            return lists.flatten_values(encoded[name]).to_numpy()

        blocks = {}
        for group in layout.group_names:
            if group == CONTEXT:
                row_counts = np.ones_like(read_column(format_column_name(CANDIDATE, "_count")))
            else:
                row_counts = read_column(format_column_name(group, "_count"))
            row_count = int(row_counts.sum())
            id_columns = [
                read_column(feature.encoded_column)[:, None]
                for feature in layout.list_id_features(group)
            ]
            dense_columns = [
                layout.encoder.read_dense(encoded, column)
                for column in layout.list_dense_columns(group)
            ]
            blocks[group] = RaggedBlock(
                row_counts.astype(np.int64),
                np.hstack([np.empty((row_count, 0), np.int32), *id_columns]),
                np.hstack([np.empty((row_count, 0), np.float32), *dense_columns]),
            )
        if max_length := layout.encoder.max_history_length:
            blocks |= {
                name: blocks[name].truncate_rows(max_length) for name in layout.history_names
            }
        counters = {
            spec.name: read_counter_column(encoded[spec.column], spec)
            for spec in layout.encoder.requests.counters
        }
        return cls(blocks, counters=counters)

    @classmethod
    def from_features(cls, features: pa.Table, layout: InputLayout) -> Self:
        """Build labelled arrays from rows of the `features` table."""
        return replace(
            cls.from_encoded(features, layout),
            labels=lists.flatten_values(features["label"]).to_numpy().astype(np.float32),
            user_keys=features["user_key"].to_numpy(),
            folds=features["fold"].to_numpy(),
            times=features["time"].to_numpy(),
        )
