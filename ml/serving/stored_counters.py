"""The shared counters that a model carries, for requests that do not supply them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..encoding import lists
from ..encoding.counters import (
    advance_ages,
    build_counter_column,
    get_empty_counters,
    read_counter_column,
)
from ..schema import CounterSpec

STORED_COUNTERS_FILE = "shared_counters.parquet"
"""A row for each `key` column, `value` and `time`, with the list `counters`."""


class CounterSnapshot(NamedTuple):
    time: int
    values: pd.Index
    counters: np.ndarray
    """A row for each of `values`, and a last row for every other value."""


class StoredCounters:
    def __init__(self, path: Path, specs: list[CounterSpec]) -> None:
        table = pq.read_table(path) if path.exists() else None
        self._snapshots = [
            (spec, _read_snapshots(table, spec)) for spec in specs if table and spec.is_shared
        ]

    def fill_missing(self, requests: pa.RecordBatch) -> pa.RecordBatch:
        """Give each candidate that lacks a key's counters those of the last earlier snapshot.

        A request without a time gets the newest snapshot. Ages advance by at most one day.
        """
        for spec, snapshots in self._snapshots:
            keys, counters = requests[spec.key[0]], read_counter_column(requests[spec.column], spec)
            if not snapshots or not np.isnan(counters[:, 0]).any():
                continue
            values = lists.flatten_values(keys).to_numpy(zero_copy_only=False)
            is_missing = np.isnan(counters[:, 0]) & pd.notna(values)
            times = lists.flatten_floats(requests["time"].fill_null(snapshots[-1].time))
            times = np.repeat(times, lists.get_lengths(keys))
            indices = np.searchsorted([entry.time for entry in snapshots[1:]], times, "right")
            for index, snapshot in enumerate(snapshots):
                rows = np.flatnonzero(is_missing & (indices == index))
                stored = snapshot.counters[snapshot.values.get_indexer(values[rows])]
                counters[rows] = advance_ages(
                    stored, spec, (times[rows] - snapshot.time).clip(0, 86_400)
                )
            column = build_counter_column(counters, lists.get_lengths(keys))
            position = requests.schema.get_field_index(spec.column)
            requests = requests.set_column(position, spec.column, column)
        return requests


def _read_snapshots(table: pa.Table, spec: CounterSpec) -> list[CounterSnapshot]:
    table, empty = table.filter(pc.field("key") == spec.key[0]), get_empty_counters(spec)
    snapshots = []
    for time in sorted(table["time"].unique().to_pylist()):
        rows = table.filter(pc.field("time") == time)
        counters = read_counter_column(rows["counters"], spec)
        values = pd.Index(rows["value"].to_pylist(), dtype=object)
        snapshots.append(CounterSnapshot(time, values, np.vstack([counters, empty])))
    return snapshots
