"""The keys, names and partitions of one data set's Dagster definitions."""

import datetime as dt
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import dagster as dg

from assets.config.dataset import DatasetConfig
from assets.storage.directory import DatasetDirectory
from assets.storage.home import Home

UNTIMED_PARTITION = "all"
"""The one partition of a data set that has no times."""


@dataclass(frozen=True)
class DatasetDefinitions:
    """`config` decides which assets exist. A run reads its own from the `run` resource."""

    home: Home
    config: DatasetConfig

    @property
    def name(self) -> str:
        return self.config.name

    @property
    def directory(self) -> DatasetDirectory:
        return self.home.get_directory(self.name)

    @cached_property
    def days(self) -> dg.DynamicPartitionsDefinition:
        return dg.DynamicPartitionsDefinition(name=self.qualify_name("days"))

    def qualify_name(self, name: str) -> str:
        """Return the name of one of this data set's jobs, schedules, sensors or groups."""
        return f"{self.name.replace('-', '_')}_{name}"

    def get_key(self, name: str) -> dg.AssetKey:
        return dg.AssetKey([self.name, name.replace("-", "_")])

    def get_partition_key(self, day: dt.date | None) -> str:
        return str(day) if day and self.config.is_timed else UNTIMED_PARTITION

    def add_days(self, instance: dg.DagsterInstance, days: Iterable[dt.date | None]) -> None:
        keys = list(dict.fromkeys(map(self.get_partition_key, days)))
        instance.add_dynamic_partitions(self.qualify_name("days"), keys)

    def build_check_specs(
        self,
        asset: str,
        descriptions: Mapping[str, str],
        blocking: bool = False,
        partitioned: bool = True,
    ) -> list[dg.AssetCheckSpec]:
        # A result for each partition is a preview feature of Dagster 1.13.
        with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):
            return [
                dg.AssetCheckSpec(
                    name,
                    asset=self.get_key(asset),
                    description=description,
                    blocking=blocking,
                    partitions_def=self.days if partitioned else None,
                )
                for name, description in descriptions.items()
            ]
