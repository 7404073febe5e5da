"""The shared counters that are packaged with a day's models."""

import datetime as dt

import pyarrow as pa
from pyspark.sql import Window
from pyspark.sql import functions as F

from assets.config.counters import HORIZON_DAYS
from assets.ingestion.parsing import get_midnight
from assets.requests.clean_tables import CleanTables
from assets.requests.counters import compute_shared_counters, stack_keys

MAX_VALUES_PER_KEY = 200_000


def compute_stored_counters(clean: CleanTables, first_day: dt.date, last_day: dt.date) -> pa.Table:
    """Return the counters of each key's most frequent values, before and after the given days."""
    times = [
        get_midnight(day, clean.config.zone) for day in (first_day, last_day + dt.timedelta(1))
    ]
    log = clean.select_days(first_day - dt.timedelta(HORIZON_DAYS), last_day).build_counter_log()
    counts = stack_keys(log, clean.schema).groupBy("key", "value").count()
    rank = F.row_number().over(Window.partitionBy("key").orderBy(F.desc("count"), "value"))
    values = counts.withColumn("rank", rank).where(F.col("rank") <= MAX_VALUES_PER_KEY)
    queries = values.select(
        "key", "value", F.explode(F.lit(times).cast("array<long>")).alias("time")
    )
    return compute_shared_counters(queries, log, clean.schema, clean.row_count).toArrow()
