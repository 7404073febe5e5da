"""The feature sets of an experiment, checked as a training run's are."""

from dataclasses import dataclass

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from assets.config.dataset import DatasetConfig
from assets.features.days import choose_test_day
from assets.features.feature_sets import check_features, create_feature_set, write_features
from assets.features.records import DataSplit, FeatureSet
from assets.features.splits import compute_split, count_clicks, measure_split
from assets.requests.days import count_daily_impressions
from assets.storage.delta import DeltaStore
from assets.storage.directory import DatasetDirectory
from ml.errors import InputError


@dataclass(frozen=True)
class ExperimentData:
    requests: DataFrame
    store: DeltaStore
    directory: DatasetDirectory
    config: DatasetConfig

    def prepare_time_split(self) -> FeatureSet:
        daily_counts = count_daily_impressions(self.store)
        test_day = choose_test_day(daily_counts, self.config)
        split = compute_split(self.requests, self.config, daily_counts, test_day)
        return self._prepare(self.requests, split)

    def prepare_folds(self, fold_count: int) -> list[FeatureSet]:
        """Each fold is the test split once, and the next fold is then the validation split."""
        requests, feature_sets = assign_folds(self.requests, fold_count), []
        for test_fold in range(fold_count):
            validation_fold = (test_fold + 1) % fold_count
            conditions = {
                "train": f"study_fold NOT IN ({test_fold}, {validation_fold})",
                "validation": f"study_fold = {validation_fold}",
                "test": f"study_fold = {test_fold}",
            }
            feature_sets.append(
                self._prepare(requests, measure_split(requests, conditions), fold_count)
            )
        return feature_sets

    def _prepare(
        self, requests: DataFrame, split: DataSplit, fold_count: int | None = None
    ) -> FeatureSet:
        store, directory, config = self.store, self.directory, self.config
        feature_set = create_feature_set(requests, split, store, directory, config, fold_count)
        write_features(requests, feature_set, store, directory)
        if failures := check_features(requests, feature_set, store, directory, config).failures:
            raise InputError(
                f"A split cannot be trained on: {failures[0]} Add data, or use fewer folds."
            )
        return feature_set


def assign_folds(requests: DataFrame, fold_count: int) -> DataFrame:
    """Add `study_fold`, assigned round-robin to users sorted by age group, click rate and size."""
    users = requests.groupBy("user_key").agg(
        F.min("age_group").alias("age_group"),
        F.sum(F.size("label")).alias("impression_count"),
        count_clicks().alias("click_count"),
    )
    click_rate = F.round(F.col("click_count") / F.col("impression_count"), 1)
    order = Window.orderBy("age_group", click_rate, "impression_count", "user_key")
    folds = users.select("user_key", (F.row_number().over(order) % fold_count).alias("study_fold"))
    return requests.join(folds.localCheckpoint(), "user_key")
