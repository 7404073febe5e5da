"""The weekly maintenance of one data set."""

import shutil
from collections.abc import Iterable

from pyspark.sql import SparkSession

from assets.config.dataset import TABLE_NAMES, DatasetConfig
from assets.features.records import FeatureSet
from assets.storage.delta import FEATURES, QUARANTINE, REQUESTS, SCORES, DeltaStore
from assets.storage.directory import PIN_FILE, DatasetDirectory
from assets.storage.home import Home
from assets.storage.maintenance import compact_table
from assets.storage.mlflow import open_registry

_TABLES = [
    *(f"{stage}_{name}" for stage in ("raw", "clean") for name in TABLE_NAMES),
    *(QUARANTINE, REQUESTS, FEATURES, SCORES),
]


def run_maintenance(
    spark: SparkSession, store: DeltaStore, home: Home, config: DatasetConfig
) -> list[str]:
    """Compact the tables, and delete the unused feature sets. Return their ids."""
    registry, directory = open_registry(home, config.name), home.get_directory(config.name)
    tags = [registry.get_version(version).tags for version in registry.get_aliases().values()]
    retained_ids = list_retained_ids(directory, (entry.get("features", "") for entry in tags))
    for table in _TABLES:
        compact_table(spark, store, table, retained_ids, config.night.keep_days)
    return delete_feature_sets(directory, retained_ids)


def list_retained_ids(directory: DatasetDirectory, aliased_ids: Iterable[str]) -> set[str]:
    """Return the feature sets of aliased versions, of the last run and of unfinished studies."""
    ids = {
        *aliased_ids,
        *(path.parent.name for path in directory.feature_sets.glob(f"*/{PIN_FILE}")),
    }
    if outputs := list(directory.outputs.glob("*/encoder.json")):
        ids.add(FeatureSet.load(max(outputs, key=lambda path: path.stat().st_mtime_ns)).id)
    return ids


def delete_feature_sets(directory: DatasetDirectory, retained_ids: set[str]) -> list[str]:
    paths = sorted(
        path for path in directory.feature_sets.glob("*") if path.name not in retained_ids
    )
    for path in paths:
        shutil.rmtree(path)
    return [path.name for path in paths]
