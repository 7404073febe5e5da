"""The columns of a request: the candidates that were shown to one user at one time.

A feature's column is named `<group>__<field>`. The `context` group has one value per request. The
`candidate` group and each history have one list per request; histories are ordered oldest first.
"""

import math
from typing import Literal, NamedTuple

from pydantic import Field

from .records import Record

FeatureType = Literal["numeric", "categorical", "id"]

CONTEXT = "context"
CANDIDATE = "candidate"
ALL = "all"
YOUNG, MIDDLE_AGED, ELDERLY = "young", "middle-aged", "elderly"
UNKNOWN_AGE = "unknown"
FOLD_COUNT = 10

# Spreadsheets and data frames export the id 7 as 7.0.
WHOLE_NUMBER = r"^(-?[0-9]+)\.0+$"
MISSING_TEXTS = ("", "NULL", "null", "Null", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "\\N")

# The sources of counters. An impression's `expected_clicks` is its request's click rate.
IMPRESSIONS, CLICKS, EVENTS, EXPECTED_CLICKS = "impressions", "clicks", "events", "expected_clicks"
EXPECTED_CLICK_SCALE = 1_000
"""`expected_clicks` is an integer, in which this many units are one click."""
SINCE_LAST, SINCE_FIRST = "since_last", "since_first"


def format_column_name(group: str, field: str) -> str:
    return f"{group}__{field}"


class Feature(NamedTuple):
    group: str
    field: str
    feature_type: FeatureType

    @property
    def column(self) -> str:
        return format_column_name(self.group, self.field)

    @property
    def encoded_column(self) -> str:
        """The suffix depends on `feature_type`, so the type can change between runs of a table."""
        suffix = "z" if self.feature_type == "numeric" else "index"
        return f"{self.column}__{suffix}"

    @property
    def vocabulary_name(self) -> str:
        """Candidates and histories share the vocabulary of a field that both have."""
        return self.column if self.group == CONTEXT else self.field


class History(Record):
    fields: dict[str, FeatureType]
    length: int = 50
    """The maximum number of events."""


class CounterSpec(Record):
    """The point-in-time counters of one key.

    Attributes:
        key: The request columns whose values a log row must share.
        sources: The log's weight columns to sum.
        windows: Lengths in seconds. The longest is the horizon.
        has_first_age: Whether the time since the first row is computed, beside that since the last.
        refresh_seconds: The refresh period of a shared counter, or None for a user counter.
    """

    key: list[str]
    sources: list[str]
    windows: list[int]
    has_first_age: bool = False
    refresh_seconds: int | None = None

    @property
    def name(self) -> str:
        return "_x_".join(column.rpartition("__")[2] for column in self.key)

    @property
    def column(self) -> str:
        """It has a vector for each row of `group`, in the order of `list_statistics`."""
        return format_column_name(self.group, f"_counters_{self.name}")

    @property
    def is_shared(self) -> bool:
        return self.refresh_seconds is not None

    @property
    def group(self) -> str:
        prefix = format_column_name(CANDIDATE, "")
        return CANDIDATE if any(column.startswith(prefix) for column in self.key) else CONTEXT

    @property
    def horizon_seconds(self) -> int:
        return max(self.windows)

    @property
    def resolution_seconds(self) -> int:
        """Log times are floored to this period, so the log may be pre-aggregated by it."""
        return math.gcd(self.refresh_seconds or 1, 3_600)

    def list_statistics(self) -> list[tuple[str, int | str]]:
        """Return each counter's source, with its window or the name of its age."""
        ages = [SINCE_LAST, SINCE_FIRST] if self.has_first_age else [SINCE_LAST]
        statistics: list[tuple[str, int | str]] = []
        for source in self.sources:
            statistics += [(source, window) for window in self.windows]
            if source != EXPECTED_CLICKS:
                statistics += [(source, age) for age in ages]
        return statistics


class Schema(Record):
    context: dict[str, FeatureType] = Field(default_factory=dict)
    candidate: dict[str, FeatureType] = Field(default_factory=dict)
    histories: dict[str, History] = Field(default_factory=dict)
    zone: str | None = "UTC"
    """The time zone, or None if requests and history events have no `time` column."""
    position: str | None = None
    """The candidate field that holds the display position."""
    counters: list[CounterSpec] = Field(default_factory=list)

    def list_features(self) -> list[Feature]:
        fields_by_group = {CONTEXT: self.context, CANDIDATE: self.candidate}
        fields_by_group |= {name: history.fields for name, history in self.histories.items()}
        return [
            Feature(group, field, feature_type)
            for group, fields in fields_by_group.items()
            for field, feature_type in fields.items()
        ]

    def list_time_columns(self) -> list[str]:
        if not self.zone:
            return []
        return ["time", *(format_column_name(name, "time") for name in self.histories)]

    def list_input_columns(self) -> list[str]:
        """Return the columns that a client supplies: all but the counters."""
        return [*self.list_time_columns(), *(feature.column for feature in self.list_features())]

    def list_counter_columns(self) -> list[str]:
        return [spec.column for spec in self.counters]

    def columns(self) -> list[str]:
        """Return every column that a model reads.

        Do not rename: this is called on the copy of this class inside each registered model.
        """
        return [*self.list_input_columns(), *self.list_counter_columns()]
