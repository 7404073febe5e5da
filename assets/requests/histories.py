"""The point-in-time join: each request gets the last events of its user before it.

Requests and events are cogrouped in buckets of users, where two binary searches find each
request's slice. Only events that are in a history are copied, so a user with 40,000 events costs
no more per request than any other.
"""

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, StructField, StructType

from assets.config.dataset import HistoryConfig
from ml.encoding import lists
from ml.schema import format_column_name

ROWS_PER_BUCKET = 500_000
_TIME_BITS = 34
_ORDERING_COLUMNS = ("user_key", "step", "order", "tie", "bucket")


def join_history(
    requests: DataFrame, events: DataFrame, name: str, history: HistoryConfig, row_count: int
) -> DataFrame:
    """Add a list column `<name>__<field>` to `requests` for each field of `events`.

    Both have `user_key` and `time`. An event precedes a request by `step` if both have one, and
    otherwise by `time`. Simultaneous events sort by `order`, if present, and then by content.
    `row_count` is the approximate size of both inputs.
    """
    fields = [field for field in events.columns if field not in _ORDERING_COLUMNS]
    order_column = "step" if "step" in requests.columns else "time"
    history_fields = [
        StructField(format_column_name(name, field), ArrayType(events.schema[field].dataType))
        for field in fields
    ]
    schema = StructType([*requests.schema.fields, *history_fields])

    def join_bucket(request_rows: pa.Table, event_rows: pa.Table) -> pa.Table:
        histories = slice_histories(request_rows, event_rows, fields, order_column, history)
        for field, values in histories.items():
            request_rows = request_rows.append_column(format_column_name(name, field), values)
        return request_rows.drop_columns("bucket")

    bucket = F.pmod("user_key", F.lit(max(4, row_count // ROWS_PER_BUCKET))).alias("bucket")
    events = events.select("*", F.xxhash64(*fields).alias("tie"), bucket)
    # New aliases: Spark confuses the columns of the two sides when both come from one table.
    events = events.select(*(F.col(name).alias(name) for name in events.columns))
    groups = requests.select("*", bucket).groupBy("bucket").cogroup(events.groupBy("bucket"))
    return groups.applyInArrow(join_bucket, schema)


def slice_histories(
    requests: pa.Table,
    events: pa.Table,
    fields: list[str],
    order_column: str,
    history: HistoryConfig,
) -> dict[str, pa.Array]:
    """Return, for each of `fields`, a list array with each request's history, oldest first."""
    user_keys = np.concatenate([events["user_key"].to_numpy(), requests["user_key"].to_numpy()])
    user_codes = pa.array(user_keys).dictionary_encode().indices.to_numpy().astype(np.int64)
    event_users, request_users = user_codes[: len(events)], user_codes[len(events) :]

    event_keys = _pack_sort_key(event_users, events[order_column].to_numpy())
    tie_breakers = [
        events[name].fill_null(0).to_numpy()
        for name in ("tie", "order")
        if name in events.column_names
    ]
    order = _argsort_with_ties(event_keys, tie_breakers)
    request_keys = _pack_sort_key(request_users, requests[order_column].to_numpy())
    end = np.searchsorted(event_keys[order], request_keys)
    min_times = requests["time"].to_numpy() - history.days * 86_400
    start = np.searchsorted(
        _pack_sort_key(event_users, events["time"].to_numpy())[order],
        _pack_sort_key(request_users, min_times),
    )
    lengths = (end - start).clip(0, history.length)
    indices = order[lists.concatenate_ranges(end - lengths, lengths)]
    return {
        field: lists.build_list_array(lists.flatten_values(events[field]).take(indices), lengths)
        for field in fields
    }


def _pack_sort_key(user_codes: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return one int64 that sorts as `(user_code, time)`."""
    offset = 1 << (_TIME_BITS - 1)
    return (user_codes << _TIME_BITS) + (times.astype(np.int64) + offset).clip(0, 2 * offset - 1)


def _argsort_with_ties(keys: np.ndarray, tie_breakers: list[np.ndarray]) -> np.ndarray:
    """Equal to `np.lexsort([*tie_breakers, keys])`, and faster where few keys are equal."""
    order = np.argsort(keys)
    if not len(keys):
        return order
    equals_next = np.diff(keys[order]) == 0
    tied = np.flatnonzero(np.append(equals_next, False) | np.insert(equals_next, 0, False))
    rows = order[tied]
    order[tied] = rows[np.lexsort([*(values[rows] for values in tie_breakers), keys[rows]])]
    return order
