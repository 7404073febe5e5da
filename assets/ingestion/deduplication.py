"""Each row once, with the number of `copies` that it stands for. DataFrame in, DataFrame out."""

import datetime as dt
from collections.abc import Iterable, Mapping, Set

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from .manifest import MAX_TIME, MIN_TIME

ROWS_PER_PARTITION = 400_000


def list_id_key(rows: DataFrame) -> list[str]:
    """Return the columns that identify a row which has an `id`.

    The user, item and event type are included, so an export that numbers the rows of each file
    from 1, or gives all rows of a request one id, loses none.
    """
    return [name for name in ("id", "user", "item", "event") if name in rows.columns]


def merge_equal_rows(
    rows: DataFrame, columns: list[str], day_counts: Mapping[dt.date, int] | None
) -> DataFrame:
    """Merge rows that are equal in `columns`. With `day_counts`, partition the result by day."""
    if day_counts is None:
        return rows.groupBy("day", *columns).agg(F.count("*").alias("copies"))
    groups = partition_by_day(rows, day_counts).groupBy("partition", "day", *columns)
    return groups.agg(F.count("*").alias("copies")).drop("partition")


def merge_rows_by_id(rows: DataFrame, columns: list[str]) -> DataFrame:
    """Merge the deliveries of each `id`: a click if any says so, else the earliest known values.

    Rows without an `id` are merged if they are equal in `columns`.
    """
    key = list_id_key(rows)
    content = F.when(F.col("id").isNull(), F.to_json(F.struct(*columns))).alias("content")
    time = F.col("time") if "time" in columns else F.lit(0)

    def merge_column(name: str) -> Column:
        if name == "label":
            return F.max(name)
        timed_value = F.struct(time.alias("time"), F.col(name).alias("value"))
        return F.min(F.when(F.col(name).isNotNull(), timed_value))["value"]

    merged = rows.groupBy(*key, content).agg(
        F.min("day").alias("day"),
        *(merge_column(name).alias(name) for name in columns if name not in key),
        F.count("*").alias("copies"),
    )
    return merged.select("day", *columns, "copies")


def build_versions(rows: DataFrame, key: str, columns: list[str], lagged: list[str]) -> DataFrame:
    """Return a row for each version of each `key`, valid from `valid_from` to before `valid_to`.

    Args:
        rows: Snapshot rows with `time`, `snapshot`, `rank`, `row`, `is_current` and `weight`. Of
            a key's rows with one `time`, the last row in the highest `rank` is used.
        key: The id column.
        columns: The attributes, with `key`.
        lagged: Those that take their value from the key's previous snapshot.

    A key's first version is also valid at all earlier times. `is_current` is false for a key that
    only overwritten files have.
    """
    content, precedence = F.struct(*columns), F.struct("rank", "row")
    # One shuffle by key serves the aggregation and all windows.
    versions = (
        rows.repartition(key)
        .groupBy(key, "time")
        .agg(
            F.max_by(F.struct(*columns, "snapshot"), precedence).alias("newest"),
            F.min_by(F.struct(content.alias("content"), "snapshot"), precedence).alias("oldest"),
            F.sum("weight").alias("copies"),
            F.max("is_current").alias("is_current"),
        )
    )
    versions = versions.select("newest.*", "oldest", "time", "copies", "is_current")
    # `snapshot` is the one that introduced the content, so that a repeat rebuilds no request.
    is_corrected = ~content.eqNullSafe(F.col("oldest.content"))
    snapshot = F.when(is_corrected, F.col("snapshot")).otherwise(F.col("oldest.snapshot"))
    versions = versions.withColumns({"is_corrected": is_corrected, "snapshot": snapshot})
    by_key = Window.partitionBy(key)
    by_time = by_key.orderBy("time")
    versions = versions.withColumns(
        {name: F.lag(name).over(by_time) for name in lagged}
        | {"is_current": F.max("is_current").over(by_key)}
    )
    if not lagged:  # Merge consecutive equal versions.
        is_change = F.col("is_corrected") | ~content.eqNullSafe(F.lag(content).over(by_time))
        versions = versions.withColumn("is_change", is_change)
        versions = versions.withColumn("version", F.count_if("is_change").over(by_time))
        copies = F.sum("copies").over(Window.partitionBy(key, "version"))
        versions = versions.withColumn("copies", copies).where("is_change")
    is_first = F.row_number().over(by_time) == 1
    return versions.select(
        *columns,
        F.when(is_first, MIN_TIME).otherwise(F.col("time")).alias("valid_from"),
        F.lead("time", default=MAX_TIME).over(by_time).alias("valid_to"),
        "snapshot",
        "copies",
        "is_current",
    )


def fill_empty_columns(
    rows: DataFrame,
    columns: list[str],
    empty_columns: Set[str],
    source_ids: Iterable[str],
    donor_ids: Iterable[str],
) -> DataFrame:
    """Copy `empty_columns` into rows of `source_ids` from otherwise equal rows of `donor_ids`.

    An archived file lacks the columns that were described after it was read. This makes its rows
    equal to those of a later export of the same period.
    """
    window = Window.partitionBy(*(name for name in columns if name not in empty_columns))
    values = F.when(F.col("source").isin(list(donor_ids)), F.struct(*sorted(empty_columns)))
    is_recipient = F.col("source").isin(list(source_ids))
    filled = {
        name: F.when(is_recipient, F.col("donor")[name]).otherwise(F.col(name))
        for name in empty_columns
    }
    return rows.withColumn("donor", F.max(values).over(window)).withColumns(filled).drop("donor")


def partition_by_day(rows: DataFrame, day_counts: Mapping[dt.date, int]) -> DataFrame:
    """Add and repartition by `partition`, for about `ROWS_PER_PARTITION` rows per partition.

    Small days share a partition and a large day fills several. So a partition fits in memory, and
    a reader of one day can skip the other files.
    """
    partition, partition_count, pending_rows = F.when(F.lit(False), 0), 0, 0
    for day in sorted(day_counts):
        pending_rows += day_counts[day]
        if full_count := pending_rows // ROWS_PER_PARTITION:
            offset = F.pmod(F.hash("user"), F.lit(full_count))
            partition = partition.when(F.col("day") <= day, partition_count + offset)
            partition_count, pending_rows = partition_count + full_count, 0
    rows = rows.withColumn("partition", partition.otherwise(partition_count))
    return rows.repartitionById(partition_count + 1, "partition")
