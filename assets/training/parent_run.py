"""The MLflow run under which a day's models are nested."""

from typing import TYPE_CHECKING

from assets.features.records import FeatureSet

if TYPE_CHECKING:
    from ml.tracking.runs import ExperimentTracker


def get_parent_run(tracker: ExperimentTracker, feature_set: FeatureSet) -> str:
    name = f"training run {feature_set.split.day or feature_set.id}"
    return tracker.get_or_create_parent_run(feature_set.id, name)
