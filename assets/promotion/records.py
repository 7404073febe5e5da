"""The values that the promotion assets pass on."""

from assets.features.records import FeatureSet
from assets.training.records import TrainedModel
from expectations.gate import Verdict
from expectations.gate_metrics import GateMetrics
from ml.records import Record


class ModelSelection(Record):
    models: list[TrainedModel]
    best: TrainedModel
    """The one with the highest validation AUC."""


class Challenger(Record):
    selection: ModelSelection
    version: int

    @property
    def feature_set(self) -> FeatureSet:
        return self.selection.best.feature_set


class GateResult(Record):
    challenger: Challenger
    metrics: GateMetrics
    verdict: Verdict


class ServedDay(Record):
    """A day, and the version that is monitored on it."""

    feature_set: FeatureSet
    version: int | None
    """The champion before the day's verdict, or else the first champion."""
    challenger_version: int | None = None
    """The version whose report shows the day's monitoring."""
