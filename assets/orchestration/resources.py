"""The resources that assets use. Spark and MLflow are imported when first requested."""

import datetime as dt
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from enum import StrEnum
from typing import TYPE_CHECKING, Self

import dagster as dg
from pydantic import Field, PrivateAttr

from assets.config.dataset import DatasetConfig
from assets.config.loading import parse_assignments
from assets.storage.delta import DeltaStore
from assets.storage.home import Home
from assets.storage.mlflow import open_registry, open_tracker
from ml.errors import InputError

from .definitions import UNTIMED_PARTITION
from .locking import hold_dataset_lock

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from ml.tracking.registry import Registry
    from ml.tracking.runs import ExperimentTracker


class Profile(StrEnum):
    default = "default"
    paper = "paper"


class RunResource(dg.ConfigurableResource):
    """A run's overrides of the data set's settings, and its locks."""

    home: dg.ResourceDependency[Home]
    day: str | None = Field(
        None, description="For a run without a partition: YYYY-MM-DD. By default the newest day."
    )
    profile: Profile | None = Field(None, description="The models' settings.")
    epochs: int | None = Field(None, description="The maximum number of training epochs.")
    seed: int | None = Field(None, description="Of the weights and the order of batches.")
    settings: list[str] = Field([], description="Any other settings, each like `gate.margin=0.02`.")
    unattended: bool = Field(False, description="Wait for files to settle and for the day to end.")

    _locks: ExitStack = PrivateAttr()
    _configs: dict[str, DatasetConfig] = PrivateAttr()

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Self]:
        self._configs = {}
        with ExitStack() as self._locks:
            yield self

    def load_config(self, name: str) -> DatasetConfig:
        """Return the data set's configuration, and hold its lock until the run ends."""
        if name not in self._configs:
            context = self.get_resource_context()
            assert context.instance and context.run
            self._locks.enter_context(
                hold_dataset_lock(self.home, name, context.instance, context.run.run_id)
            )
            fields = {
                "profile": self.profile,
                "training.epochs": self.epochs,
                "training.seed": self.seed,
            }
            assignments = [f"{key}={value}" for key, value in fields.items() if value is not None]
            overrides = parse_assignments([*self.settings, *assignments])
            self._configs[name] = self.home.load_config(name, overrides=overrides)
            if name not in self.home.list_datasets():
                self.home.register_dataset(*self.home.resolve_dataset(name))
        return self._configs[name]

    def get_day(self, context: dg.AssetExecutionContext) -> dt.date | None:
        """Return the partition's day, else the configured `day`, else None for the newest."""
        key = context.partition_key if context.has_partition_key else self.day
        if key is None or key == UNTIMED_PARTITION:
            return None
        if self.day not in (None, key):
            raise InputError(f"The run has day = {self.day} but the partition {key}. Remove `day`.")
        try:
            return dt.date.fromisoformat(key)
        except ValueError:
            raise InputError(f"`day` must be written as YYYY-MM-DD; received {key}.") from None


class SparkResource(dg.ConfigurableResource):
    home: dg.ResourceDependency[Home]

    def get_session(self) -> SparkSession:
        from assets.storage.spark import get_spark_session

        return get_spark_session(self.home.platform)


class DeltaResource(dg.ConfigurableResource):
    home: dg.ResourceDependency[Home]

    def get_store(self, dataset: str) -> DeltaStore:
        return DeltaStore(self.home.get_lake_uri(dataset))


class MlflowResource(dg.ConfigurableResource):
    home: dg.ResourceDependency[Home]

    def get_tracker(self, dataset: str) -> ExperimentTracker:
        return open_tracker(self.home, dataset)

    def get_registry(self, dataset: str) -> Registry:
        return open_registry(self.home, dataset)
