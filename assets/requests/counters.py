"""Adding the point-in-time counters to requests, in Spark.

`ml.encoding.counters.compute_counters` runs on hash buckets of bounded size: of users for the user
counters, and of key values, pre-aggregated by time, for the shared counters.
"""

import math

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, GroupedData
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, FloatType, StructField, StructType

from ml.encoding import lists
from ml.encoding.counters import (
    advance_ages,
    build_counter_column,
    compute_counters,
    get_empty_counters,
    read_counter_column,
)
from ml.schema import CANDIDATE, CounterSpec, Schema, format_column_name

ROWS_PER_BUCKET = 250_000
_VECTOR_TYPE = ArrayType(FloatType())
_ITEM_COLUMN = format_column_name(CANDIDATE, "item")
# Every time zone's offset is a multiple of this, so such an interval lies in one local hour.
_ZONE_OFFSET_SECONDS = 900


def compute_shared_counters(
    queries: DataFrame, log: DataFrame, schema: Schema, row_count: int
) -> DataFrame:
    """Add the list `counters` to `queries`, which have `key` (a column name), `value` and `time`.

    `log` has `time`, the key columns and the sources. `row_count` is its approximate size.
    """
    specs = {spec.key[0]: spec for spec in schema.counters if spec.is_shared}
    sources = sorted({source for spec in specs.values() for source in spec.sources})
    resolution = math.gcd(
        _ZONE_OFFSET_SECONDS, *(spec.resolution_seconds for spec in specs.values())
    )
    totals = (
        stack_keys(
            log, schema, *sources, (F.col("time") - F.pmod("time", F.lit(resolution))).alias("time")
        )
        .groupBy("key", "value", "time")
        .agg(*(F.sum(source).alias(source) for source in sources))
    )
    zone = str(schema.zone)

    def compute_bucket(query_rows: pa.Table, log_rows: pa.Table) -> pa.Table:
        counters = pa.array([], pa.list_(pa.float32()))
        if len(query_rows):
            spec = specs[query_rows["key"][0].as_py()]
            names = {"value": spec.key[0]}
            values = compute_counters(
                query_rows.rename_columns(names), log_rows.rename_columns(names), spec, zone
            )
            counters = build_counter_column(values)
        return query_rows.drop_columns("bucket").append_column("counters", counters)

    output_schema = StructType([*queries.schema.fields, StructField("counters", _VECTOR_TYPE)])
    bucket = F.pmod(F.xxhash64("value"), F.lit(1 + row_count // ROWS_PER_BUCKET))
    query_groups, log_groups = (_group_by_bucket(rows, bucket, "key") for rows in (queries, totals))
    return query_groups.cogroup(log_groups).applyInArrow(compute_bucket, output_schema)


def stack_keys(rows: DataFrame, schema: Schema, *columns: Column | str) -> DataFrame:
    """Return `columns` once for each shared key, with its column name `key` and its `value`."""
    pairs = [
        F.struct(F.lit(spec.key[0]).alias("key"), F.col(spec.key[0]).alias("value"))
        for spec in schema.counters
        if spec.is_shared
    ]
    return rows.select(F.inline(F.array(*pairs)), *columns).where("value IS NOT NULL")


def join_shared_counters(
    candidates: DataFrame, log: DataFrame, schema: Schema, row_count: int
) -> tuple[DataFrame, list[str]]:
    """Return `candidates`, which have `time` and the key columns, and the added columns' names.

    Counters are computed once for each value and refresh period, as of its first request.
    `join_counters` advances their ages to each request's own time.
    """
    specs = [spec for spec in schema.counters if spec.is_shared]
    period = _get_period(specs[0].refresh_seconds or 1, str(schema.zone))
    candidates = candidates.withColumn("period", period)
    queries = stack_keys(candidates, schema, "period", "time").groupBy("key", "value", "period")
    counters = compute_shared_counters(
        queries.agg(F.min("time").alias("time")), log, schema, row_count
    )
    if len(specs) > 1:
        counters = counters.localCheckpoint(eager=False)
    names = []
    for spec in specs:
        values_name, time_name = _get_intermediate_columns(spec)
        rows = counters.where(F.col("key") == spec.key[0]).select(
            F.col("value").alias(spec.key[0]),
            "period",
            F.col("counters").alias(values_name),
            F.col("time").alias(time_name),
        )
        candidates = candidates.join(rows, [spec.key[0], "period"], "left")
        names += [values_name, time_name]
    return candidates.drop("period"), names


def join_counters(requests: DataFrame, log: DataFrame, schema: Schema, row_count: int) -> DataFrame:
    """Add the counter columns to `requests`, which have lists from `join_shared_counters`."""
    intermediate = [
        name
        for spec in schema.counters
        if spec.is_shared
        for name in _get_intermediate_columns(spec)
    ]
    fields = [field for field in requests.schema.fields if field.name not in intermediate]
    for spec in schema.counters:
        data_type = ArrayType(_VECTOR_TYPE) if spec.group == CANDIDATE else _VECTOR_TYPE
        fields.append(StructField(spec.column, data_type))

    def compute_bucket(request_rows: pa.Table, log_rows: pa.Table) -> pa.Table:
        columns = compute_request_counters(request_rows, log_rows, schema)
        result = request_rows.drop_columns(["bucket", *intermediate])
        return pa.table(dict(zip(result.column_names, result.columns, strict=True)) | columns)

    bucket = F.pmod(F.xxhash64("user"), F.lit(max(4, row_count // ROWS_PER_BUCKET)))
    groups = _group_by_bucket(requests, bucket).cogroup(_group_by_bucket(log, bucket))
    return groups.applyInArrow(compute_bucket, StructType(fields))


def compute_request_counters(
    requests: pa.Table, log: pa.Table, schema: Schema
) -> dict[str, pa.Array]:
    """Return the counter columns of `requests`. `log` has all rows of their users."""
    lengths = lists.get_lengths(requests[_ITEM_COLUMN])
    request_indices = lists.compute_segment_ids(lengths)
    key_columns = {name for spec in schema.counters if not spec.is_shared for name in spec.key}
    candidates = pa.table(
        {
            name: lists.flatten_values(requests[name])
            if pa.types.is_list(requests[name].type)
            else requests[name].take(request_indices)
            for name in ("time", *key_columns)
        }
    )
    columns = {}
    for spec in schema.counters:
        if spec.is_shared:
            counters = _read_shared_counters(requests, spec, candidates["time"].to_numpy())
        else:
            queries = candidates if spec.group == CANDIDATE else requests
            counters = compute_counters(queries, log, spec, str(schema.zone))
        columns[spec.column] = build_counter_column(
            counters, lengths if spec.group == CANDIDATE else None
        )
    return columns


def _read_shared_counters(requests: pa.Table, spec: CounterSpec, times: np.ndarray) -> np.ndarray:
    values_name, time_name = _get_intermediate_columns(spec)
    counters = np.tile(get_empty_counters(spec), (len(times), 1))
    query_times = lists.flatten_floats(requests[time_name])
    has_key = ~np.isnan(query_times)
    values = read_counter_column(requests[values_name], spec)
    counters[has_key] = advance_ages(values, spec, (times - query_times)[has_key])
    return counters


def _get_intermediate_columns(spec: CounterSpec) -> tuple[str, str]:
    return f"shared_{spec.name}_counters", f"shared_{spec.name}_time"


def _get_period(refresh_seconds: int, zone: str) -> Column:
    """Return a number that is equal only for times of one refresh period."""
    local_time = F.unix_seconds(F.from_utc_timestamp(F.timestamp_seconds("time"), zone))
    return F.col("time") - F.pmod(local_time, F.lit(refresh_seconds))


def _group_by_bucket(rows: DataFrame, bucket: Column, *columns: str) -> GroupedData:
    # New aliases: Spark confuses the columns of the two sides when both come from one table.
    aliases = (F.col(name).alias(name) for name in rows.columns)
    return rows.select(*aliases, bucket.alias("bucket")).groupBy(*columns, "bucket")
