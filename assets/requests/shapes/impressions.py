"""Impressions, with optional events, users and items: a point-in-time join."""

import datetime as dt
from zoneinfo import ZoneInfo

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from assets.config.counters import HORIZON_DAYS
from assets.config.dataset import DatasetConfig
from assets.storage.delta import format_in_condition

from ..clean_tables import CleanTables


def build_requests(clean: CleanTables, days: set[dt.date] | None = None) -> DataFrame:
    """Build the requests of `days`, by default of all."""
    impressions = clean.tables["impressions"]
    if not days:
        return clean.select_output(clean.join_histories(clean.group_requests(impressions)))
    impressions = impressions.where(format_in_condition("day", days))
    return _build_subset(clean, impressions, min(days), max(days), "label")


def build_scoring_requests(clean: CleanTables, rows: DataFrame) -> DataFrame:
    times = rows.select(F.min("time"), F.max("time")).collect()[0]
    zone = ZoneInfo(clean.config.zone)
    first_day, last_day = (dt.datetime.fromtimestamp(time or 0, zone).date() for time in times)
    return _build_subset(clean, rows, first_day, last_day, "row")


def get_lookback_days(config: DatasetConfig) -> dict[str, int]:
    """Return, for each log that requests read, how many days before their own they can reach."""
    lookback_days: dict[str, int] = {}
    if config.counters.enabled:
        lookback_days = {
            name: HORIZON_DAYS + 1 for name in ("impressions", "events") if name in config.tables
        }
    for history in config.history_configs.values():
        lookback_days[history.table] = max(lookback_days.get(history.table, 0), history.days + 1)
    return lookback_days


def _build_subset(
    clean: CleanTables, rows: DataFrame, first_day: dt.date, last_day: dt.date, payload: str
) -> DataFrame:
    """Read only the days and the users that the features of `rows` can depend on."""
    lookback_days = max(get_lookback_days(clean.config).values(), default=0)
    window = clean.select_days(first_day - dt.timedelta(lookback_days), last_day)
    requests = window.join_histories(window.group_requests(rows, payload, users=rows), users=rows)
    return clean.select_output(requests, payload)
