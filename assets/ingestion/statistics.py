"""One pass over sources that computes their statistics and writes their bad rows."""

import copy
import datetime as dt
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import pandas as pd
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from assets.config.dataset import DatasetConfig
from assets.storage.delta import QUARANTINE, DeltaStore, format_in_condition
from ml.records import compute_hash
from ml.schema import format_column_name

from .deduplication import list_id_key
from .manifest import MAX_TIME, MIN_TIME, SNAPSHOT_KEYS, Source, SourceStatistics
from .parsing import compute_parser_hash, get_list_length
from .raw import FILE_ERROR_ROW_NUMBER
from .source_rows import list_content_columns, read_source_rows, select_good_rows


class BadRowSummary(NamedTuple):
    """The most frequent reason among a source's bad rows."""

    reason: str
    row_count: int
    first_text: str


class SourceProfile(NamedTuple):
    statistics: SourceStatistics
    max_list_length: int = 0
    bad_rows: BadRowSummary | None = None
    read_error: str | None = None


def compute_statistics_hash(parser_hash: str, source: Source) -> str:
    if source.table in SNAPSHOT_KEYS or not source.replacements:
        return parser_hash
    intervals = [(entry.first_time, entry.last_time) for entry in source.replacements]
    return compute_hash(parser_hash, sorted(intervals))


def profile_sources(
    spark: SparkSession,
    store: DeltaStore,
    config: DatasetConfig,
    table: str,
    sources: Collection[Source],
) -> dict[str, SourceProfile]:
    """Return each source's profile by id, and replace its rows in the quarantine table."""
    rows = read_source_rows(spark, store, config, table, sources)
    content_columns = list_content_columns(rows)
    with _persist(_aggregate_rows(rows, config, table)) as aggregates:
        summary = _summarize(aggregates, content_columns)
        bad_source_ids = set(summary.loc[summary["reason"].notna(), "source"])
        _write_quarantine(aggregates, store, table, sources, bad_source_ids)
    groups = dict(list(summary.groupby("source")))
    parser_hash, profiles = compute_parser_hash(config, table), {}
    for source in sources:
        profile = _build_profile(groups.get(source.id, summary[:0]), content_columns, config)
        config_hash = compute_statistics_hash(parser_hash, source)
        statistics = copy.replace(profile.statistics, config_hash=config_hash)
        profiles[source.id] = profile._replace(statistics=statistics)
    return profiles


def find_shared_id_days(rows: DataFrame, source_ids: Collection[str]) -> dict[str, list[dt.date]]:
    """For each of `source_ids`, return the days of its `id`s that occur on several days.

    `rows` are the parsed rows of every source that can share an `id` with them.
    """
    rows = select_good_rows(rows).where("id IS NOT NULL")
    links = (
        rows.groupBy(*list_id_key(rows))
        .agg(F.collect_set("day").alias("days"), F.collect_set("source").alias("sources"))
        .where(F.size("days") > 1)
        .select(F.explode("sources").alias("source"), "days")
        .where(format_in_condition("source", source_ids))
        .select("source", F.explode("days").alias("day"))
        .groupBy("source")
        .agg(F.collect_set("day").alias("days"))
    )
    return {row.source: sorted(row.days) for row in links.collect()}


def _aggregate_rows(rows: DataFrame, config: DatasetConfig, table: str) -> DataFrame:
    """Return a row for each source and day of good rows, and a row for each bad row."""
    list_lengths = [
        get_list_length(F.col(format_column_name(name, min(history.lists))))
        for name, history in config.history_configs.items()
        if history.lists and table == config.primary_table
    ]
    is_bad = F.col("reason").isNotNull()
    is_timed = "time" in rows.columns and table not in SNAPSHOT_KEYS
    return rows.groupBy(
        "source",
        "day",
        "reason",
        *(F.when(is_bad, F.col(name)).alias(name) for name in ("row", "text")),
    ).agg(
        F.count("*").alias("row_count"),
        F.sum("label" if "label" in rows.columns else F.lit(None).cast("int")).alias("click_count"),
        F.min("time" if is_timed else F.lit(MIN_TIME)).alias("first_time"),
        F.max("time" if is_timed else F.lit(MAX_TIME)).alias("last_time"),
        F.max(F.greatest(F.lit(0), F.lit(0), *list_lengths)).alias("max_list_length"),
        *(F.count(name).alias(f"count_{name}") for name in list_content_columns(rows)),
    )


def _summarize(aggregates: DataFrame, content_columns: list[str]) -> pd.DataFrame:
    is_error = (F.col("row") == FILE_ERROR_ROW_NUMBER).alias("is_error")
    sums = ["row_count", "click_count", *(f"count_{name}" for name in content_columns)]
    summary = aggregates.groupBy("source", "day", "reason", is_error).agg(
        *(F.sum(name).alias(name) for name in sums),
        F.coalesce(F.min("first_time"), F.lit(0)).alias("first_time"),
        F.coalesce(F.max("last_time"), F.lit(0)).alias("last_time"),
        F.max("max_list_length").alias("max_list_length"),
        F.min_by("text", "row").alias("first_text"),
    )
    return summary.toArrow().to_pandas()


def _build_profile(
    summary: pd.DataFrame, content_columns: list[str], config: DatasetConfig
) -> SourceProfile:
    good, bad = summary[summary["reason"].isna()], summary[summary["reason"].notna()]
    statistics = SourceStatistics(
        row_count=summary["row_count"].sum(), bad_row_count=bad["row_count"].sum()
    )
    if len(good):
        click_rates = (good["click_count"] / good["row_count"]).dropna()
        is_in_bounds = click_rates.between(
            config.checks.min_click_rate, config.checks.max_click_rate
        )
        statistics = SourceStatistics(
            row_count=statistics.row_count,
            bad_row_count=statistics.bad_row_count,
            days=dict(sorted(zip(good["day"], good["row_count"], strict=True))),
            first_time=good["first_time"].min(),
            last_time=good["last_time"].max(),
            empty_columns=[name for name in content_columns if not good[f"count_{name}"].any()],
            click_rate_outlier_days=sorted(good["day"][click_rates.index[~is_in_bounds]]),
        )
    profile = SourceProfile(statistics, int(summary["max_list_length"].to_numpy().max(initial=0)))
    if len(bad):
        top = bad.sort_values(["row_count", "reason"], ascending=[False, True]).iloc[0]
        errors = bad.loc[bad["is_error"].astype(bool), "first_text"]
        profile = profile._replace(
            bad_rows=BadRowSummary(top["reason"], top["row_count"], top["first_text"]),
            read_error=errors.iloc[0] if len(errors) else None,
        )
    return profile


def _write_quarantine(
    aggregates: DataFrame,
    store: DeltaStore,
    table: str,
    sources: Collection[Source],
    bad_source_ids: set[str],
) -> None:
    stale_ids = bad_source_ids | {
        source.id for source in sources if source.statistics.bad_row_count
    }
    if not stale_ids and store.has_table(QUARANTINE):
        return
    names = [
        F.lit(value)
        for source in sources
        if source.id in bad_source_ids
        for value in (source.id, source.name)
    ]
    file_name = F.create_map(*names)[F.col("source")] if names else F.lit(None).cast("string")
    bad_rows = aggregates.where(f"reason IS NOT NULL AND row <> {FILE_ERROR_ROW_NUMBER}").select(
        F.lit(table).alias("table"), "source", file_name.alias("file"), "row", "reason", "text"
    )
    condition = format_in_condition("source", stale_ids)
    store.write(bad_rows.coalesce(1), QUARANTINE, replace_where=condition)


@contextmanager
def _persist(frame: DataFrame) -> Iterator[DataFrame]:
    try:
        yield frame.persist()
    finally:
        frame.unpersist()
