"""Recognizing users and items tables that have one row per key and snapshot."""

import re

import pandas as pd

from assets.config.tables import get_header_key

from . import values
from .samples import Sample

# Patterns of header keys.
_TIME_SUFFIX = "(at|on|date|day|dt|ts|time|timestamp|datetime)?"
_SNAPSHOT_NAME = re.compile(
    f".*(snapshot|asof|export(ed)?|extract(ed)?|partition){_TIME_SUFFIX}|dt|ds|快照(日期|时间)"
)
_VERSION_NAME = re.compile(
    f".*(validfrom|effective(from)?|updated?|modified|changed){_TIME_SUFFIX}|更新(日期|时间)"
)
_GENERIC_NAME = re.compile(".*(date|day|week|month|time|timestamp|ts|at|日期|时间)")
_ATTRIBUTE_NAME = re.compile(
    "sign(ed)?up|regist|join|birth|born|creat|publi|releas|launch|listed|upload|first|last|expir|"
    "注册|出生|创建|发布"
)
_MIN_UNIQUE_FRACTION = 0.98
_MIN_KEY_COVERAGE = 0.5


def find_snapshot_column(sample: Sample, key_column: str) -> str | None:
    """Return the column that holds the time of each row's snapshot, or None."""
    keys = sample.rows[key_column]
    for pattern in (_SNAPSHOT_NAME, _VERSION_NAME, _GENERIC_NAME):
        if pattern is not _SNAPSHOT_NAME and has_dated_snapshots(sample, key_column):
            return None
        for column, texts in sample.rows.items():
            name = get_header_key(column)
            if (
                column == key_column
                or not pattern.fullmatch(name)
                or texts.notna().mean() < values.MIN_PARSED_FRACTION
                or not values.is_time(texts)
                or not _has_unique_pairs(keys, texts)
            ):
                continue
            if pattern is _SNAPSHOT_NAME:
                return column
            if keys.nunique() > _MIN_UNIQUE_FRACTION * keys.count():
                continue  # With one row per key, the time is an attribute.
            if pattern is _VERSION_NAME:
                return column
            # A snapshot lists most keys at one time, and an event log lists few.
            key_coverage = keys.count() / (keys.nunique() * texts.nunique())
            if key_coverage >= _MIN_KEY_COVERAGE and not _ATTRIBUTE_NAME.search(name):
                return column
    return None


def has_dated_snapshots(sample: Sample, key_column: str) -> bool:
    """Test whether every file has a date in its path, and each date has one row per key."""
    return None not in sample.file_dates and _has_unique_pairs(
        sample.rows[key_column], pd.Series(sample.row_dates)
    )


def count_snapshots(sample: Sample, time_column: str | None) -> int:
    """Return a lower bound of the number of snapshots. An undated table is one snapshot."""
    date_count = len(sample.file_dates - {None})
    return max(date_count, sample.rows[time_column].nunique() if time_column else 1)


def sort_by_snapshot(sample: Sample, time_column: str | None, time_format: str | None) -> pd.Index:
    """Return the index of `sample.rows`, from the oldest snapshot to the newest."""
    if time_column:
        days = values.estimate_days(sample.rows[time_column], time_format)
    else:
        days = pd.Series(sample.row_dates)
    return days.sort_values(kind="stable", na_position="first").index


def _has_unique_pairs(keys: pd.Series, times: pd.Series) -> bool:
    pairs = pd.DataFrame({"key": keys, "time": times})
    return 1 - pairs.duplicated().mean() >= _MIN_UNIQUE_FRACTION
