"""The stored results of a trained model: learning curves, and validation and test metrics."""

import hashlib

import numpy as np
import pandas as pd
from pydantic import Field

from ..records import Record
from ..schema import ALL
from ..settings import ModelConfig
from .metrics import Metrics


class EpochMetrics(Record):
    epoch: int
    """Counted from 1."""
    training_loss: float
    seconds: float
    validation: dict[str, dict[str, float | None]]
    """`auc`, `logloss` and `accuracy` by age group, before calibration."""

    @property
    def validation_auc(self) -> float:
        return self.validation[ALL]["auc"] or 0.0


class Evaluation(Record, validate_by_name=True, serialize_by_alias=True):
    """The aliases are public: they are keys of MLflow metrics and parameters."""

    config: ModelConfig
    mlflow_run_id: str
    device: str
    parameter_count: int = Field(alias="parameters")
    seconds: float
    epochs: list[EpochMetrics]
    best_epoch: int
    examples_hash: str = Field(alias="examples")
    """`compute_examples_hash` of the test split."""
    validation: dict[str, Metrics]
    test: dict[str, Metrics]


def compute_examples_hash(examples: pd.DataFrame) -> str:
    """Hash the keys and labels of `examples`, to verify that models were tested on equal rows."""
    values = examples[["request_id", "slot", "label"]].to_numpy(np.int64)
    return hashlib.sha256(values.tobytes()).hexdigest()[:12]
