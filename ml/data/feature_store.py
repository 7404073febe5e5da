"""Reads one run's partition of the `features` table, one shard at a time, without the JVM."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from deltalake import DeltaTable

from ..encoding import lists
from ..schema import Feature
from .request_arrays import InputLayout, RequestArrays

Split = Literal["train", "validation", "test"]


@dataclass(frozen=True)
class FeatureStore:
    """All requests of a user are in one shard. Shards and rows are read in a deterministic order.

    Attributes:
        uri: The location of the `features` Delta table.
        run_id: The value of the `run` partition column.
        training_age_group: If set, the train and validation splits are limited to this age group.
    """

    uri: str
    run_id: str
    training_age_group: str | None = None

    def read_tables(self, split: Split, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """Yield each shard of `split`, sorted by `request_id`."""
        table = DeltaTable(self.uri)
        filters = {"run": self.run_id, "split": split}
        if split != "test" and self.training_age_group:
            filters["age_group"] = self.training_age_group
        shard_ids = {
            int(partition["shard"])
            for partition in table.partitions()
            if filters.items() <= partition.items()
        }
        condition = " AND ".join(f"{name} = '{value}'" for name, value in filters.items())
        for shard_id in sorted(shard_ids):
            shard = pa.table(table.scan(columns, f"{condition} AND shard = {shard_id}"))
            yield cast_view_types(shard).sort_by("request_id")

    def read_arrays(self, split: Split, layout: InputLayout) -> Iterator[RequestArrays]:
        """Yield each shard of `split` as labelled arrays."""
        return (RequestArrays.from_features(table, layout) for table in self.read_tables(split))

    def read_examples(self, split: Split, position: Feature | None = None) -> pd.DataFrame:
        """Return one row per impression of `split`, in the order of `read_arrays`.

        `slot` is the index within the request. If `position` is given, the column `position` has
        its encoded value, which is equal for impressions at the same display position.
        """
        request_columns = ["request_id", "user_key", "age_group"]
        list_columns = ["label", "baseline", *([position.encoded_column] if position else [])]
        frames = []
        for table in self.read_tables(split, request_columns + list_columns):
            candidate_counts = lists.get_lengths(table["label"])
            segment_ids = lists.compute_segment_ids(candidate_counts)
            frame = table.select(request_columns).take(segment_ids).to_pandas()
            frame["slot"] = lists.compute_positions(candidate_counts)
            frame["label"] = lists.flatten_values(table["label"]).to_numpy()
            frame["baseline"] = lists.flatten_floats(table["baseline"])
            if position:
                frame["position"] = lists.flatten_values(table[position.encoded_column]).to_numpy()
            frames.append(frame)
        return pd.concat(frames, ignore_index=True).astype({"age_group": "category"})


def cast_view_types(table: pa.Table) -> pa.Table:
    """Cast deltalake's view and dictionary strings, which most Arrow kernels reject, to strings."""
    return table.cast(pa.schema((field.name, _simplify_type(field.type)) for field in table.schema))


def _simplify_type(data_type: pa.DataType) -> pa.DataType:
    if pa.types.is_list(data_type) or pa.types.is_large_list(data_type):
        return pa.list_(_simplify_type(data_type.value_type))
    if pa.types.is_dictionary(data_type):
        return _simplify_type(data_type.value_type)
    return pa.string() if pa.types.is_string_view(data_type) else data_type


class ShardCache:
    """Stores preprocessed shards in an anonymous temporary file, with one in memory at a time."""

    def __init__(self, shards: Iterable[RequestArrays], directory: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=directory)  # noqa: SIM115
        self._offsets = []
        self.impression_count = 0
        self.click_count = 0
        for shard in shards:
            self._offsets.append(self._file.tell())
            pickle.dump(shard, self._file, pickle.HIGHEST_PROTOCOL)
            self.impression_count += len(shard.labels)
            self.click_count += int(shard.labels.sum(dtype=np.int64))

    def read_shards(self, rng: np.random.Generator | None = None) -> Iterator[RequestArrays]:
        """Yield the shards in their original order, or shuffled if `rng` is given."""
        offsets = self._offsets if rng is None else rng.permutation(self._offsets)
        for offset in offsets:
            self._file.seek(offset)
            yield pickle.load(self._file)

    def close(self) -> None:
        self._file.close()
