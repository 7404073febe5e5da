"""Joining the attributes of users and items as of each row's time."""

import datetime as dt
from collections.abc import Mapping, Set

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from assets.ingestion.manifest import MAX_TIME, SNAPSHOT_KEYS
from assets.storage.delta import format_in_condition

_VERSION_COLUMNS = ("valid_from", "valid_to", "snapshot", "copies", "is_current")


def join_as_of(rows: DataFrame, versions: DataFrame, key: str) -> DataFrame:
    """Left-join the version of `key` that is valid at each row's `time`, or else the last one.

    A column that `rows` already has keeps its own values.
    """
    names = [name for name in versions.columns if name not in (*rows.columns, *_VERSION_COLUMNS)]
    if not names:
        return rows
    if "valid_to" not in versions.columns:  # The table has not been rebuilt since an upgrade.
        return rows.join(versions.select(key, *names), key, "left")
    time = F.col("time") if "time" in rows.columns else F.lit(MAX_TIME - 1)
    is_valid = (F.col("valid_from") <= time) & (time < F.col("valid_to"))
    versions = versions.select(F.col(key).alias("version_key"), "valid_from", "valid_to", *names)
    joined = rows.join(versions, (F.col(key) == F.col("version_key")) & is_valid, "left")
    return joined.drop("version_key", "valid_from", "valid_to")


def find_affected_days(
    tables: Mapping[str, DataFrame], new_snapshot_ids: Mapping[str, Set[str]]
) -> dict[str, set[dt.date]]:
    """Return, for each log, the days of rows that are at or after a new snapshot's version."""
    days: dict[str, set[dt.date]] = {}
    for table, snapshot_ids in new_snapshot_ids.items():
        key = SNAPSHOT_KEYS[table]
        for name, log in tables.items():
            if snapshot_ids and name not in SNAPSHOT_KEYS and key in log.columns:
                versions = tables[table].where(format_in_condition("snapshot", snapshot_ids))
                starts = versions.groupBy(key).agg(F.min("valid_from").alias("start"))
                rows = log.join(starts, key).where("time >= start").select("day").distinct()
                days.setdefault(name, set()).update(row.day for row in rows.collect())
    return days
