"""Splitting the requests into `train`, `validation` and `test`."""

import copy
import datetime as dt
import math
from collections.abc import Mapping

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from assets.config.dataset import DatasetConfig
from assets.ingestion.parsing import get_midnight
from ml.errors import InputError

from .days import MIN_DAY_IMPRESSIONS, list_sparse_days
from .records import DataSplit, SplitStatistics

MIN_IMPRESSIONS = {"train": 100, "validation": MIN_DAY_IMPRESSIONS, "test": MIN_DAY_IMPRESSIONS}
_ONE_DAY = dt.timedelta(days=1)
_MAX_REPORTED_DAYS = 5


def compute_split(
    requests: DataFrame,
    config: DatasetConfig,
    daily_counts: Mapping[dt.date, int],
    test_day: dt.date | None,
) -> DataSplit:
    """Split by time with `test_day` as the last day, or by user if it is None."""
    if test_day is None:
        return measure_split(requests, _get_user_conditions(requests))
    zone, settings, notes = config.zone, config.split, []
    start, end = get_midnight(min(daily_counts), zone), get_midnight(test_day + _ONE_DAY, zone)
    if settings.validation_from and settings.test_from:
        validation_start = get_midnight(settings.validation_from, zone)
        validation_end = test_start = get_midnight(settings.test_from, zone)
    elif settings.test_share:
        non_test = 1 - settings.test_share
        quantiles = F.percentile("time", [non_test * (1 - settings.validation_share), non_test])
        times = requests.where(F.col("time") < end).select(quantiles).collect()[0][0]
        validation_start, test_start = map(math.ceil, times)
        validation_end = test_start
    else:
        sparse_days = set(list_sparse_days(daily_counts, config)) - {test_day}
        days = sorted(day for day in daily_counts if day <= test_day and day not in sparse_days)
        _require_three_days(days)
        last_training_day, validation_day = days[-3:-1]
        first_day = last_training_day - (settings.window_days - 1) * _ONE_DAY
        start = max(start, get_midnight(first_day, zone))
        validation_start, validation_end, test_start = (
            get_midnight(day, zone) for day in (validation_day, validation_day + _ONE_DAY, test_day)
        )
        notes = [
            f"{day} is skipped: with {daily_counts[day]:,} impressions, it is too small to "
            "validate or test on."
            for day in sorted(sparse_days)[-_MAX_REPORTED_DAYS:]
            if day > last_training_day
        ]
    intervals = {
        "train": (start, validation_start),
        "validation": (validation_start, validation_end),
        "test": (test_start, end),
    }
    conditions = {
        name: f"time >= {low} AND time < {high}" for name, (low, high) in intervals.items()
    }
    split = measure_split(requests, conditions)
    return copy.replace(split, day=test_day, test_from=test_start, notes=notes)


def get_split_name(conditions: Mapping[str, str]) -> Column:
    return F.coalesce(*(F.when(F.expr(condition), name) for name, condition in conditions.items()))


def count_clicks() -> Column:
    """Return the aggregate that counts the clicks of requests."""
    return F.sum(F.size(F.array_remove("label", F.lit(0).cast("tinyint"))))


def measure_split(requests: DataFrame, conditions: Mapping[str, str]) -> DataSplit:
    groups = requests.groupBy(get_split_name(conditions).alias("split"), "age_group").agg(
        F.count("*").alias("request_count"),
        F.sum(F.size("label")).alias("impression_count"),
        count_clicks().alias("click_count"),
        F.min("day").alias("first_day"),
        F.max("day").alias("last_day"),
    )
    totals, parts = groups.toArrow().to_pandas(), {}
    for name, condition in conditions.items():
        rows = totals[totals["split"] == name].sort_values("age_group")
        if (impression_count := rows["impression_count"].sum()) < MIN_IMPRESSIONS[name]:
            raise InputError(
                f"The log is too small to train on: the {name} split has {impression_count} "
                f"impressions, and at least {MIN_IMPRESSIONS[name]} are needed. Add data, or move "
                "the days under [split]."
            )
        parts[name] = SplitStatistics(
            condition=condition,
            request_count=rows["request_count"].sum(),
            click_count=rows["click_count"].sum(),
            impressions_by_age=dict(zip(rows["age_group"], rows["impression_count"], strict=True)),
            first_day=rows["first_day"].min(),
            last_day=rows["last_day"].max(),
        )
    return DataSplit(parts=parts)


def _get_user_conditions(requests: DataFrame) -> dict[str, str]:
    has_test_file = not requests.where("holdout").isEmpty()
    test, non_test = ("holdout", "NOT holdout") if has_test_file else ("fold = 1", "fold <> 1")
    return {
        "train": f"{non_test} AND fold <> 0",
        "validation": f"{non_test} AND fold = 0",
        "test": test,
    }


def _require_three_days(days: list[dt.date]) -> None:
    if len(days) < 3:
        count = "one day" if len(days) == 1 else "two days"
        raise InputError(
            f"The log has {count} of impressions ({' and '.join(map(str, days))}), which is too "
            "little to train on. A run needs a training day, a validation day and a test day, "
            f"each with at least {MIN_DAY_IMPRESSIONS} impressions. Add more days."
        )
