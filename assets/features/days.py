"""Choosing the days of a training run from the daily impression counts."""

import datetime as dt
from collections.abc import Mapping

from assets.config.dataset import DatasetConfig
from ml.errors import InputError

MIN_DAY_IMPRESSIONS = 10
_MIN_FRACTION_OF_TYPICAL_DAY = 0.01
_RECENT_DAY_COUNT = 30


def list_sparse_days(daily_counts: Mapping[dt.date, int], config: DatasetConfig) -> list[dt.date]:
    """Return the days with too few impressions to validate or test on, such as a stray row's.

    A split by date or by fraction does not need whole days, so it has none.
    """
    if config.split.test_from or config.split.test_share or not daily_counts:
        return []
    recent_counts = [daily_counts[day] for day in sorted(daily_counts)[-_RECENT_DAY_COUNT:]]
    # The third largest count is affected neither by two spikes nor by many stray days.
    typical_count = sorted(recent_counts, reverse=True)[:3][-1]
    min_count = max(MIN_DAY_IMPRESSIONS, _MIN_FRACTION_OF_TYPICAL_DAY * typical_count)
    return sorted(day for day, count in daily_counts.items() if count < min_count)


def choose_test_day(
    daily_counts: Mapping[dt.date, int],
    config: DatasetConfig,
    requested_day: dt.date | None = None,
    ended_only: bool = False,
) -> dt.date | None:
    """Return `requested_day`, else the newest day that is not sparse; None if there are no times.

    With `ended_only`, today and later days are excluded from the default.
    """
    if not config.is_timed:
        return None
    days = sorted(daily_counts)
    if requested_day:
        if requested_day not in daily_counts:
            span = f" It runs from {days[0]} to {days[-1]}." if days else ""
            raise InputError(
                f"The log has no impressions on {requested_day}.{span} Choose another --day."
            )
        return requested_day
    if ended_only:
        days = [day for day in days if day < config.get_today()]
    if not days:
        raise InputError(
            "The log is too small to train on: it has no requests on a day that has ended."
        )
    return max(set(days).difference(list_sparse_days(daily_counts, config)) or days)
