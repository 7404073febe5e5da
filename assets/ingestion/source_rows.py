"""Reading the parsed rows of selected sources, without the rows that were replaced."""

from collections.abc import Collection

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from assets.config.dataset import DatasetConfig
from assets.storage.delta import DeltaStore, format_in_condition

from .manifest import SNAPSHOT_KEYS, Source
from .parsing import parse_rows


def read_source_rows(
    spark: SparkSession,
    store: DeltaStore,
    config: DatasetConfig,
    table: str,
    sources: Collection[Source],
) -> DataFrame:
    """Return the output of `parse_rows` for `sources`, bad rows included."""
    is_log = table not in SNAPSHOT_KEYS
    sources = [source for source in sources if not (is_log and source.is_replaced)]
    condition = format_in_condition("source", [source.id for source in sources])
    rows = parse_rows(store.read(spark, f"raw_{table}").where(condition), config, table)
    intervals = [
        {"replaced_source": source.id, "first": interval.first_time, "last": interval.last_time}
        for source in sources
        for interval in source.replacements
    ]
    if not (is_log and intervals and "time" in rows.columns):
        return rows
    is_replaced = (F.col("source") == F.col("replaced_source")) & F.col("time").between(
        F.col("first"), F.col("last")
    )
    replaced = spark.createDataFrame(pa.Table.from_pylist(intervals))
    return rows.join(F.broadcast(replaced), is_replaced, "left_anti")


def select_good_rows(rows: DataFrame) -> DataFrame:
    rows = rows.drop("reason", "text")
    # The generator stops Spark from inlining each column's expression into every later filter.
    return rows.select(F.inline(F.array(F.struct(*rows.columns)))).where("day IS NOT NULL")


def list_content_columns(rows: DataFrame) -> list[str]:
    """Return the columns that were parsed from the file."""
    return [name for name in rows.columns if name not in ("source", "row", "day", "reason", "text")]
