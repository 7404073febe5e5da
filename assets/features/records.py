"""The values that describe a feature set."""

import datetime as dt
from collections import Counter

from assets.storage.directory import DatasetDirectory
from expectations.gate_metrics import SuiteResult
from ml.records import Record
from ml.schema import Schema


class SplitStatistics(Record):
    condition: str
    """SQL over `requests`, for Spark and for deltalake."""
    request_count: int
    click_count: int
    impressions_by_age: dict[str, int]
    first_day: dt.date
    last_day: dt.date

    @property
    def impression_count(self) -> int:
        return sum(self.impressions_by_age.values())

    def format_days(self) -> str:
        if self.first_day == self.last_day:
            return str(self.first_day)
        return f"{self.first_day} to {self.last_day}"


class DataSplit(Record):
    """Which requests are in `train`, `validation` and `test`."""

    parts: dict[str, SplitStatistics]
    day: dt.date | None = None
    """The last test day, or None if the split is not by time."""
    test_from: int = 0
    """The start of the test split, in Unix seconds."""
    notes: list[str] = []

    @property
    def conditions(self) -> dict[str, str]:
        return {name: part.condition for name, part in self.parts.items()}

    @property
    def request_count(self) -> int:
        return sum(part.request_count for part in self.parts.values())

    def count_impressions_by_age(self) -> Counter[str]:
        return sum((Counter(part.impressions_by_age) for part in self.parts.values()), Counter())

    def format_summary(self) -> str:
        return "; ".join(
            f"{name}: {part.impression_count:,} impressions"
            + (f", {part.format_days()}" if self.day else "")
            for name, part in self.parts.items()
        )


class FeatureSet(Record):
    """An encoder and its partition of the `features` table, where the column `run` is `id`."""

    id: str
    split: DataSplit
    request_schema: Schema
    content_hashes: dict[str, str]
    """Of each table that it was built from."""

    def load_suite_results(self, directory: DatasetDirectory) -> dict[str, SuiteResult | None]:
        """Return the result of each table's suite on the exact content that was used."""
        return {
            table: SuiteResult.load_if_exists(directory.get_suite_result_path(table, content_hash))
            for table, content_hash in self.content_hashes.items()
        }
