"""Telling a file that corrects its predecessor from one that continues it. Pure functions."""

from collections.abc import Sequence
from typing import NamedTuple

from .manifest import MAX_TIME, MIN_TIME, Source, SourceStatistics


class Overlap(NamedTuple):
    """One day of the time range that a new source shares with an earlier one of the same name."""

    old_row_count: int
    repeated_row_count: int
    """The old rows whose user, item and time the new source also has."""
    new_row_count: int
    first_time: int = MIN_TIME
    last_time: int = MAX_TIME


def do_times_overlap(first: SourceStatistics, second: SourceStatistics) -> bool:
    """Sources without times always overlap."""
    return first.first_time <= second.last_time and second.first_time <= first.last_time


def find_corrected_range(new: Source, overlaps: Sequence[Overlap]) -> tuple[int, int] | None:
    """Return the first and last time of the days that `new` exports again, if there are any.

    A file that continues the log overlaps its predecessor through a few late rows. Replacing that
    interval would delete rows that it never delivered.
    """
    statistics = new.statistics
    is_same_period = (
        MIN_TIME < statistics.first_time < statistics.last_time
        and 2 * sum(day.new_row_count for day in overlaps) > statistics.good_row_count
    )

    def is_corrected(day: Overlap) -> bool:
        old_count, repeated_count, new_count = day[:3]
        is_subset = 2 * repeated_count > new_count
        has_similar_size = max(old_count, new_count) <= 2 * min(old_count, new_count)
        return 0 < old_count <= 2 * repeated_count or (
            is_same_period and (is_subset or has_similar_size)
        )

    if not (days := list(filter(is_corrected, overlaps))):
        return None
    return min(day.first_time for day in days), max(day.last_time for day in days)
