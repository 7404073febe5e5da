"""Compacting Delta tables, and deleting the files that they no longer reference."""

from delta import DeltaTable
from pyspark.sql import SparkSession

from .delta import FEATURES, DeltaStore, format_in_condition

_METADATA_OPTION = "spark.databricks.delta.commitInfo.userMetadata"
# Small files keep the rewrite cheap when a late row changes one day.
_MAX_FILE_BYTES = 64 << 20


def compact_table(
    spark: SparkSession, store: DeltaStore, table: str, feature_set_ids: set[str], keep_days: float
) -> None:
    """Compact `table`, and vacuum files that were replaced more than `keep_days` ago.

    The `features` table is not compacted: only the partitions in `feature_set_ids` are retained.
    """
    if (state := store.get_state(table)) is None:
        return
    # Every commit repeats the state, which would otherwise expire with the old log entries.
    spark.conf.set(_METADATA_OPTION, state.to_commit_metadata())
    spark.conf.set("spark.databricks.delta.optimize.maxFileSize", str(_MAX_FILE_BYTES))
    try:
        delta_table = DeltaTable.forPath(spark, store.get_uri(table))
        if table == FEATURES:
            delta_table.delete(f"NOT {format_in_condition('run', feature_set_ids)}")
        else:
            delta_table.optimize().executeCompaction()
        delta_table.vacuum(keep_days * 24)
    finally:
        spark.conf.unset(_METADATA_OPTION)
