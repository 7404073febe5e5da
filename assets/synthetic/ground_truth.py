"""The oracle AUC: that of the true click probabilities, which a model exceeds only by chance."""

from collections import defaultdict
from typing import Literal

import numpy as np
from pydantic import ConfigDict, Field
from scipy.special import expit

from ml.records import Record

Signal = Literal["full", "history", "none"]
GROUND_TRUTH_FILE = "truth.json"
_BIN_COUNT = 20_000
_MAX_ABS_LOGIT = 10.0


class GroundTruth(Record):
    """Saved as `GROUND_TRUTH_FILE` beside the logs. The aliases are the file's keys."""

    model_config = ConfigDict(validate_by_name=True)

    impression_count: int = Field(alias="impressions")
    click_rate: float
    oracle_auc: float | None = Field(alias="ceiling")
    """On the default test split; None if that has only one class."""
    oracle_auc_by_partition: dict[str, float | None] = Field(alias="ceilings")
    """On each day or file."""
    file_hashes: dict[str, str] = {}
    """The SHA-256 of each generated file, by name."""


class LabelSampler:
    """Samples labels, and keeps histograms of their logits to compute AUC in bounded memory."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._histograms: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((2, _BIN_COUNT)))

    def sample_labels(self, logits: np.ndarray, partitions: np.ndarray) -> np.ndarray:
        """Return a Bernoulli label per logit. `partitions` holds each row's day or file."""
        labels = (self._rng.random(len(logits)) < expit(logits)).astype(np.int8)
        scaled_logits = (logits + _MAX_ABS_LOGIT) / (2 * _MAX_ABS_LOGIT)
        bins = (scaled_logits * _BIN_COUNT).astype(int).clip(0, _BIN_COUNT - 1)
        for partition in np.unique(partitions):
            mask = partitions == partition
            np.add.at(self._histograms[str(partition)], (labels[mask], bins[mask]), 1)
        return labels

    def compute_ground_truth(self, test_partition: str) -> GroundTruth:
        aucs = {
            partition: _compute_auc(*histogram)
            for partition, histogram in sorted(self._histograms.items())
        }
        negative_count, positive_count = np.sum(list(self._histograms.values()), axis=(0, 2))
        impression_count = int(negative_count + positive_count)
        return GroundTruth(
            impression_count=impression_count,
            click_rate=positive_count / impression_count,
            oracle_auc=aucs.get(test_partition),
            oracle_auc_by_partition=aucs,
        )


def _compute_auc(negative_counts: np.ndarray, positive_counts: np.ndarray) -> float | None:
    pair_count = negative_counts.sum() * positive_counts.sum()
    if not pair_count:
        return None
    lower_negative_counts = np.cumsum(negative_counts) - negative_counts / 2
    return float(positive_counts @ lower_negative_counts / pair_count)
