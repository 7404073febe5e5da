"""Raw tables to clean tables, rebuilding only the days that changed in the manifest."""

import datetime as dt
from collections import Counter
from collections.abc import Callable, Set

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from assets.config.dataset import DatasetConfig
from assets.config.tables import get_feature_column
from assets.storage.delta import DeltaStore, TableState, format_in_condition
from ml.errors import InputError
from ml.records import compute_hash

from . import deduplication
from .changed_days import add_shared_id_days, get_changed_days
from .corrections import do_times_overlap
from .manifest import SNAPSHOT_KEYS, Manifest, ManifestStore, Source, Status
from .parsing import SUBSECOND, compute_parser_hash
from .snapshots import list_snapshots
from .source_rows import list_content_columns, read_source_rows, select_good_rows
from .statistics import compute_statistics_hash

_MAX_INCREMENTAL_DAYS = 100
"""For more days, rewriting the table is faster than replacing them."""


_SNAPSHOT_SCHEMA = pa.schema(
    dict.fromkeys(["source", "snapshot"], pa.string())
    | dict.fromkeys(["snapshot_time", "rank", "weight"], pa.int64())
    | {"is_current": pa.bool_()}
)


def update_clean_table(
    get_spark: Callable[[], SparkSession],
    store: DeltaStore,
    manifests: ManifestStore,
    config: DatasetConfig,
    table: str,
) -> int:
    """Make `clean_<table>` reflect the accepted sources. Return the number of rebuilt days."""
    manifest, parser_hash = manifests.load(), compute_parser_hash(config, table)
    sources = sorted(manifest.select_sources(Status.ACCEPTED, table), key=_get_sort_key)
    previous_state = store.get_state(f"clean_{table}")
    if previous_state is None and not sources:
        return 0
    if any(
        source.statistics.config_hash != compute_statistics_hash(parser_hash, source)
        for source in sources
    ):
        raise InputError(
            f"The settings of [{table}] changed after raw_{table} was materialized. "
            f"Run `gati ingest {config.name}`."
        )
    identities = [source.cache_key for source in sources]
    state = TableState(
        content_hash=compute_hash(parser_hash, identities),
        config_hash=parser_hash,
        revisions={table: manifest.revision},
    )
    previous = Manifest()
    if previous_state and previous_state.config_hash == parser_hash:
        if previous_state.content_hash == state.content_hash:
            return 0
        previous = manifests.load(previous_state.revisions[table])

    spark, days = get_spark(), get_changed_days(previous, manifest, table)
    previous_days = previous.get_days(table)
    if table in SNAPSHOT_KEYS or len(days) > _MAX_INCREMENTAL_DAYS or previous_days <= days:
        store.write(_build_rows(spark, store, config, table, sources), f"clean_{table}", state)
        return len(days)
    # A merged row takes the day of its earliest delivery, so linked days are read, not written.
    input_days = add_shared_id_days(days, sources)
    sources = [source for source in sources if not input_days.isdisjoint(source.statistics.days)]
    condition = format_in_condition("day", days)
    rows = _build_rows(spark, store, config, table, sources, input_days).where(condition)
    is_append = days.isdisjoint(previous_days)
    store.write(rows, f"clean_{table}", state, append=is_append, replace_where=condition)
    return len(days)


def _get_sort_key(source: Source) -> tuple[object, ...]:
    """Snapshots sort by precedence. Logs sort by id, so that their hash ignores arrival order."""
    if source.table not in SNAPSHOT_KEYS:
        return (source.id,)
    name, sequence = source.precedence
    return name, not source.is_replaced, sequence


def _build_rows(
    spark: SparkSession,
    store: DeltaStore,
    config: DatasetConfig,
    table: str,
    sources: list[Source],
    days: Set[dt.date] | None = None,
) -> DataFrame:
    rows = select_good_rows(read_source_rows(spark, store, config, table, sources))
    columns, table_config = list_content_columns(rows), config.tables[table]
    if days is not None:
        rows = rows.where(format_in_condition("day", days))
    if table in SNAPSHOT_KEYS:
        return _build_versions(spark, rows, config, table, sources)
    rows = rows.join(F.broadcast(spark.createDataFrame(_list_attributes(sources))), "source")

    day_counts: Counter[dt.date] | None = None
    if table_config.time:
        # A row that was in the future stays quarantined when its day has come.
        rows = rows.where(F.col("time") <= F.col("last_time"))
        day_counts = Counter()
        for source in sources:
            day_counts.update(source.statistics.days)
    if table_config.test_files:
        columns.append("holdout")
    if table_config.duplicates == "keep" and not table_config.id:
        return rows.select("day", *columns, F.lit(1).cast("long").alias("copies")).drop(SUBSECOND)
    rows = _fill_empty_columns(rows, columns, sources)
    if not table_config.id:
        return deduplication.merge_equal_rows(rows, columns, day_counts).drop(SUBSECOND)
    rows = deduplication.merge_rows_by_id(rows, columns)
    if day_counts:
        rows = deduplication.partition_by_day(rows, day_counts)
    return rows.drop("partition", SUBSECOND)


def _build_versions(
    spark: SparkSession, rows: DataFrame, config: DatasetConfig, table: str, sources: list[Source]
) -> DataFrame:
    snapshots = [
        {
            "source": source.id,
            "snapshot": snapshot_id,
            "snapshot_time": time,
            "rank": rank,
            "is_current": not source.is_replaced,
            "weight": int(index == 0),  # A content that has several times was read once.
        }
        for rank, source in enumerate(sources)
        for index, (snapshot_id, time) in enumerate(list_snapshots(source, config).items())
    ]
    columns = [name for name in list_content_columns(rows) if name not in ("time", SUBSECOND)]
    rows = rows.join(
        F.broadcast(spark.createDataFrame(pa.Table.from_pylist(snapshots, _SNAPSHOT_SCHEMA))),
        "source",
    )
    if not config.tables[table].time:
        rows = rows.withColumn("time", F.col("snapshot_time"))
    lagged = list(map(get_feature_column, config.tables[table].running_totals))
    return deduplication.build_versions(rows, SNAPSHOT_KEYS[table], columns, lagged)


def _list_attributes(sources: list[Source]) -> pa.Table:
    return pa.table(
        {
            "source": pa.array([source.id for source in sources], pa.string()),
            "last_time": pa.array([source.statistics.last_time for source in sources], pa.int64()),
            "holdout": pa.array([source.is_test for source in sources], pa.bool_()),
        }
    )


def _fill_empty_columns(rows: DataFrame, columns: list[str], sources: list[Source]) -> DataFrame:
    groups: dict[frozenset[str], list[Source]] = {}
    for source in sources:
        if source.statistics.good_row_count:
            groups.setdefault(frozenset(source.statistics.empty_columns), []).append(source)
    for empty_columns in sorted(groups, key=lambda names: (len(names), sorted(names))):
        recipients = groups[empty_columns]
        donor_ids = [
            donor.id
            for donor_columns, donors in groups.items()
            if donor_columns < empty_columns
            for donor in donors
            if any(do_times_overlap(donor.statistics, other.statistics) for other in recipients)
        ]
        if donor_ids:
            recipient_ids = [source.id for source in recipients]
            rows = deduplication.fill_empty_columns(
                rows, columns, empty_columns, recipient_ids, donor_ids
            )
    return rows
