"""The values that the training assets produce."""

from pathlib import Path

import pandas as pd

from assets.features.records import FeatureSet
from assets.storage.directory import DatasetDirectory
from ml.errors import InputError
from ml.evaluation.results import Evaluation
from ml.records import Record
from ml.settings import ModelName

EVALUATION_FILE, TEST_SCORES_FILE, SCORER_DIRECTORY = "evaluation.json", "test.parquet", "scorer"


class SkipgramResult(Record):
    losses: list[float]


class TrainedModel(Record):
    name: ModelName
    feature_set: FeatureSet
    directory_name: str
    """In the feature set's directory. It is a hash of all that decides the weights."""

    def get_directory(self, directory: DatasetDirectory) -> Path:
        path = directory.feature_sets / self.feature_set.id / self.directory_name
        if not (path / EVALUATION_FILE).exists():
            raise InputError(
                f"Maintenance has deleted this day's {self.name}. Materialize the day again, "
                "starting from `encoder`."
            )
        return path

    def load_evaluation(self, directory: DatasetDirectory) -> Evaluation:
        return Evaluation.load(self.get_directory(directory) / EVALUATION_FILE)

    def load_test_scores(self, directory: DatasetDirectory) -> pd.DataFrame:
        return pd.read_parquet(self.get_directory(directory) / TEST_SCORES_FILE)
