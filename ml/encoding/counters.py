"""Point-in-time counters: one pure function for training and for scoring.

A query is a request time and a key. Its counters summarize the log rows of that key whose time is
in `[cutoff - horizon, cutoff)`. The cutoff is the request time for user counters, and the start of
the current refresh period for shared counters. A result depends on no other query and on no other
log row, so callers may partition both tables by any key column and drop rows outside that interval.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..schema import SINCE_FIRST, SINCE_LAST, CounterSpec
from . import lists

type Rows = pa.Table | pa.RecordBatch


def compute_counters(queries: Rows, log: Rows, spec: CounterSpec, zone: str) -> np.ndarray:
    """Compute the counters of `spec` for each query.

    Args:
        queries: `time` in Unix seconds, and the key columns.
        log: `time`, the key columns, and a non-negative integer weight for each source, in any
            row order. A null key matches nothing, and a null weight is 0.
        spec: The key, sources, windows and refresh period.
        zone: The time zone in which refresh periods are aligned.

    Returns:
        A float32 array with a row per query and a column for each of `spec.list_statistics()`.
        A window holds the sum of its weights. The two ages are the seconds from the source's last
        and first row in the horizon to the request; without a row they are the horizon and 0.
    """
    request_times, log_times = _read_integers(queries["time"]), _read_integers(log["time"])
    query_groups, log_groups = _encode_keys(queries, log, spec.key)
    cutoffs = request_times
    if spec.refresh_seconds is not None:
        cutoffs = floor_times(request_times, spec.refresh_seconds, zone)
        log_times = floor_times(log_times, spec.resolution_seconds, zone)

    # One integer sorts by group and then by time: group * time_span + (time - min_time).
    min_time, max_time = (int(cutoffs.min()), int(cutoffs.max())) if len(cutoffs) else (0, 0)
    min_time -= spec.horizon_seconds
    time_span = max_time - min_time + 1
    row_indices = np.flatnonzero(
        (log_groups >= 0) & (log_times >= min_time) & (log_times < max_time)
    )
    log_keys = log_groups[row_indices] * time_span + (log_times[row_indices] - min_time)
    log_order = np.argsort(log_keys)
    log_keys, row_indices = log_keys[log_order], row_indices[log_order]
    # The last element keeps the indices of queries without rows in bounds.
    sorted_times = np.append(log_times[row_indices], 0)

    # Binary searches are several times faster in sorted order.
    query_keys = query_groups * time_span + (cutoffs - min_time)
    query_order = np.argsort(query_keys)
    query_keys, request_times = query_keys[query_order], request_times[query_order]
    ends = log_keys.searchsorted(query_keys)
    starts = {window: log_keys.searchsorted(query_keys - window) for window in spec.windows}
    prefix_sums = {
        source: np.concatenate([[0], _read_integers(log[source])[row_indices].cumsum()])
        for source in spec.sources
    }

    statistics = spec.list_statistics()
    counters = np.empty((len(query_order), len(statistics)), np.float32)
    for index, (source, statistic) in enumerate(statistics):
        sums = prefix_sums[source]
        if isinstance(statistic, int):
            counters[query_order, index] = sums[ends] - sums[starts[statistic]]
            continue
        end_sums, start_sums = sums[ends], sums[starts[spec.horizon_seconds]]
        if statistic == SINCE_LAST:
            rows, default = sums.searchsorted(end_sums) - 1, spec.horizon_seconds
        else:
            rows, default = sums.searchsorted(start_sums, "right") - 1, 0
        ages = request_times - sorted_times[rows]
        counters[query_order, index] = np.where(end_sums > start_sums, ages, default)
    return counters


def build_counter_column(counters: np.ndarray, lengths: np.ndarray | None = None) -> pa.Array:
    """Return a vector for each row of `counters`, grouped into lists of `lengths` if given."""
    vectors = lists.build_list_array(counters.ravel(), np.full(len(counters), counters.shape[1]))
    return vectors if lengths is None else lists.build_list_array(vectors, lengths)


def read_counter_column(column: pa.Array | pa.ChunkedArray, spec: CounterSpec) -> np.ndarray:
    """The inverse of `build_counter_column`."""
    values = lists.flatten_values(column).to_numpy(zero_copy_only=False)
    return values.astype(np.float32).reshape(-1, len(spec.list_statistics()))


def get_empty_counters(spec: CounterSpec) -> np.ndarray:
    """Return the counters of a key that has no rows."""
    values = [
        spec.horizon_seconds * (statistic == SINCE_LAST) for _, statistic in spec.list_statistics()
    ]
    return np.array(values, np.float32)


def advance_ages(counters: np.ndarray, spec: CounterSpec, seconds: np.ndarray) -> np.ndarray:
    """Return shared `counters` for requests that are `seconds` later in the same refresh period."""
    statistics, advanced = spec.list_statistics(), counters.copy()
    for index, (source, statistic) in enumerate(statistics):
        if statistic in (SINCE_LAST, SINCE_FIRST):
            has_rows = counters[:, statistics.index((source, spec.horizon_seconds))] > 0
            advanced[:, index] += np.where(has_rows, seconds, 0)
    return advanced


def floor_times(times: np.ndarray, period_seconds: int, zone: str) -> np.ndarray:
    """Floor each time to a multiple of `period_seconds` on the local clock.

    With 86400 that is local midnight, also on days of 23 or 25 hours.
    """
    if zone == "UTC" or period_seconds == 1:
        return times - times % period_seconds
    offsets = _get_utc_offsets(times, zone)
    local_starts = times + offsets - (times + offsets) % period_seconds
    estimates = local_starts - offsets
    # The offset at the period's start differs if the clocks have changed since.
    starts = local_starts - _get_utc_offsets(estimates, zone)
    return np.where(starts <= times, starts, estimates)


def _get_utc_offsets(times: np.ndarray, zone: str) -> np.ndarray:
    local_times = pc.local_timestamp(pa.array(times, pa.timestamp("s", zone)))
    return local_times.cast(pa.int64()).to_numpy() - times


def _read_integers(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return np.asarray((column.fill_null(0) if column.null_count else column).to_numpy(), np.int64)


def _encode_keys(queries: Rows, log: Rows, key: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the group ids of the queries and of the log rows, each below `len(queries)`.

    A log row gets -1 if its key has a null or is the key of no query.
    """
    query_groups, log_groups = _encode_values(queries[key[0]], log[key[0]])
    for name in key[1:]:
        query_codes, log_codes = _encode_values(queries[name], log[name])
        log_pairs = log_groups * len(queries) + log_codes
        log_pairs[(log_groups < 0) | (log_codes < 0)] = -1
        query_pairs = query_groups * len(queries) + query_codes
        query_groups, log_groups = _encode_values(pa.array(query_pairs), pa.array(log_pairs))
    return query_groups, log_groups


def _encode_values(
    query_values: pa.Array | pa.ChunkedArray, log_values: pa.Array | pa.ChunkedArray
) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(query_values, pa.ChunkedArray):
        query_values = query_values.combine_chunks()
    encoded = query_values.dictionary_encode(null_encoding="encode")
    log_codes = pc.index_in(log_values, encoded.dictionary, skip_nulls=True)
    # Arrow converts null indices to NaN.
    log_groups = np.fmax(log_codes.to_numpy(zero_copy_only=False), -1).astype(np.int64)
    return encoded.indices.to_numpy().astype(np.int64), log_groups
