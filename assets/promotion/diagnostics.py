"""What the report says of the challenger beyond the gate's rules."""

from typing import NamedTuple

import pandas as pd

from assets.storage.directory import DatasetDirectory
from assets.training.records import SCORER_DIRECTORY
from ml.data.feature_store import FeatureStore
from ml.evaluation.baseline import (
    BaselineComparison,
    compare_with_baseline,
    compute_baseline_metrics,
)
from ml.evaluation.importance import FeatureImportance
from ml.evaluation.metrics import Metrics

from .records import GateResult


class Diagnostics(NamedTuple):
    baseline_metrics: dict[str, Metrics]
    baseline_comparisons: dict[str, BaselineComparison]
    importances: list[FeatureImportance]


def compute_diagnostics(
    result: GateResult, test_scores: pd.DataFrame, features_uri: str, directory: DatasetDirectory
) -> Diagnostics:
    """`importances` is empty if the gate could not score with the challenger."""
    features = FeatureStore(features_uri, result.challenger.feature_set.id)
    baseline_metrics, importances = {}, []
    if test_scores["baseline"].notna().any():
        validation = features.read_examples("validation")
        baseline_metrics = compute_baseline_metrics(validation, test_scores)
    if result.metrics.max_score_difference is not None:
        # These import TensorFlow, which takes seconds.
        from ml.serving.scorer import Scorer
        from ml.training.prediction import compute_validation_importances

        model_directory = result.challenger.selection.best.get_directory(directory)
        scorer = Scorer.load(model_directory / SCORER_DIRECTORY)
        importances = compute_validation_importances(scorer, features)
    return Diagnostics(baseline_metrics, compare_with_baseline(test_scores), importances)
