"""Scoring pairs of ids. The user's attributes, the item's and the history come from the tables."""

from dataclasses import dataclass
from typing import Self

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from assets.config.dataset import DatasetConfig
from assets.ingestion.manifest import ManifestStore
from assets.ingestion.parsing import NO_DAY, normalize_token
from assets.monitoring.scores import score_requests
from assets.requests.clean_tables import CleanTables
from assets.requests.shapes import SHAPES
from assets.requests.table import read_clean_tables
from assets.storage.delta import DeltaStore
from assets.storage.home import Home
from assets.storage.mlflow import open_registry
from assets.storage.spark import get_spark_session
from ml.console import console
from ml.errors import InputError

_CANDIDATES_PER_REQUEST = 1000
_MAX_LEAD_SECONDS = 7 * 86_400


@dataclass(frozen=True)
class BatchScorer:
    model_location: str
    clean: CleanTables

    @classmethod
    def from_champion(cls, home: Home, config: DatasetConfig) -> Self:
        registry = open_registry(home, config.name)
        model_location = registry.get_location(registry.require_champion())
        store = DeltaStore(home.get_lake_uri(config.name))
        manifest = ManifestStore(home.get_directory(config.name).manifest).load()
        spark = get_spark_session(home.platform)
        return cls(model_location, read_clean_tables(spark, store, manifest, config))

    def score(self, rows: DataFrame, row_count: int) -> DataFrame:
        """Return `row`, `item` and `click_probability` for numbered rows of the primary table."""
        chunk = F.floor(F.col("row") / _CANDIDATES_PER_REQUEST)
        rows = rows.withColumns({"day": F.lit(NO_DAY), "chunk": chunk})
        if self.clean.config.is_timed:
            time = F.col("time") if "time" in rows.columns else F.lit(None)
            default_time = F.lit(self._find_newest_time() + 1)
            rows = rows.withColumn("time", F.coalesce(time, default_time).cast("long"))
        requests = SHAPES[self.clean.config.shape].build_scoring_requests(self.clean, rows)
        return score_requests(requests, self.model_location, row_count, list_columns=["row"])

    def recommend(self, user: str, count: int) -> list[tuple[str, float]]:
        """Return the `count` best items with their click probabilities."""
        config, tables = self.clean.config, self.clean.tables
        if "item" not in self.clean.schema.candidate:
            raise InputError(f"{config.name} has no item ids, so there is nothing to recommend.")
        user_id = normalize_token(F.lit(user))
        user_tables = [table for table in tables.values() if "user" in table.columns]
        if all(table.where(F.col("user") == user_id).isEmpty() for table in user_tables):
            console.print(f"User {user} is not in the logs, and is treated as a new user.")
        items = tables.get("items", tables[config.primary_table])
        if "is_current" in items.columns:
            items = items.where("is_current")
        rows = items.select("item").distinct()
        rows = rows.withColumns({"user": user_id, "row": F.monotonically_increasing_id()})
        rows = rows.localCheckpoint()
        ranking = self.score(rows, rows.count()).orderBy(F.desc("click_probability"), "item")
        return [(row.item, row.click_probability) for row in ranking.limit(count).collect()]

    def _find_newest_time(self) -> int:
        """An event or a snapshot long after the log's end is ignored: it would empty histories."""
        primary = self.clean.tables[self.clean.config.primary_table]
        log_end = primary.select(F.max("time")).collect()[0][0] or 0
        times = [log_end]
        for table in self.clean.tables.values():
            name = "time" if "time" in table.columns else "valid_from"
            if table is not primary and name in table.columns:
                later = table.where(F.col(name).between(log_end, log_end + _MAX_LEAD_SECONDS))
                times.append(later.select(F.max(name)).collect()[0][0] or log_end)
        return max(times)
