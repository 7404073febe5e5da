"""The gate's inputs. A metric may be missing, which the gate treats as a violation.

The validation aliases are the keys of the files that 0.1.0 wrote.
"""

from typing import Self

import numpy as np
import pandas as pd
from pydantic import Field

from ml.evaluation import metrics
from ml.evaluation.metrics import Z_95
from ml.records import Record


class SuiteResult(Record, validate_by_name=True):
    table: str
    version: int
    """The Delta version that was validated."""
    expectation_count: int = Field(validation_alias="expectations")
    failures: list[str]
    suite_hash: str = Field("", validation_alias="suite")
    """The result of `Suite.compute_hash`."""
    page_path: str | None = None
    """The table's Data Docs page, relative to the site. It shows the table's latest result."""


class Estimate(Record, validate_by_name=True):
    """A statistic with its standard error, clustered by user, and its 95% confidence bounds."""

    value: float
    standard_error: float = Field(validation_alias="error")

    @property
    def lower_bound(self) -> float:
        return self.value - Z_95 * self.standard_error

    @property
    def upper_bound(self) -> float:
        return self.value + Z_95 * self.standard_error

    @classmethod
    def from_influence(
        cls, value: float, influence: np.ndarray, user_keys: np.ndarray
    ) -> Self | None:
        """Return None if there are fewer than two users."""
        standard_error = metrics.compute_clustered_error(influence, user_keys)
        return None if standard_error is None else cls(value=value, standard_error=standard_error)


class GroupMetrics(Record, validate_by_name=True):
    row_count: int = Field(validation_alias="rows")
    positive_user_count: int = Field(validation_alias="clickers")
    """The number of users with at least one click."""
    logloss: float
    constant_logloss: float
    auc: Estimate | None
    log_calibration_ratio: Estimate | None = Field(validation_alias="miscalibration")
    """ln(predicted clicks / observed clicks)."""
    auc_gain: Estimate | None = Field(None, validation_alias="gain")
    """The challenger's AUC minus the champion's, on the same rows."""


class GateMetrics(Record, validate_by_name=True):
    suite_results: dict[str, SuiteResult | None] = Field(
        default_factory=dict, validation_alias="suites"
    )
    """For each input table, the suite's result on the version that the model used."""
    max_score_difference: float | None = Field(None, validation_alias="scoring_gap")
    """The maximum absolute difference between the registered and the evaluated model's scores."""
    scoring_error: str | None = Field(None, validation_alias="scoring_fault")
    """Why the registered challenger could not score the test rows."""
    champion_version: int | None = Field(None, validation_alias="champion")
    champion_error: str | None = Field(None, validation_alias="champion_fault")
    """Why the champion could not be compared on the test rows."""
    groups: dict[str, GroupMetrics] = Field(default_factory=dict)


def compute_group_metrics(examples: pd.DataFrame) -> dict[str, GroupMetrics]:
    """Compute the gate's metrics for all users and for each age group.

    Args:
        examples: One row per impression, with `user_key`, `age_group`, `label` and `score`. An
            optional `champion` column has the champion's scores, for `auc_gain`.
    """
    groups = metrics.split_by_age_group(examples)
    return {name: _evaluate_group(rows) for name, rows in groups.items()}


def _evaluate_group(rows: pd.DataFrame) -> GroupMetrics:
    labels, scores, user_keys = (rows[name].to_numpy() for name in ("label", "score", "user_key"))
    auc = auc_gain = log_calibration_ratio = None
    if challenger := metrics.compute_auc_influence(labels, scores):
        auc = Estimate.from_influence(challenger.auc, challenger.influence, user_keys)
        predicted_clicks, observed_clicks = scores.sum(dtype=np.float64), labels.sum()
        log_calibration_ratio = Estimate.from_influence(
            np.log(predicted_clicks / observed_clicks),
            scores / predicted_clicks - labels / observed_clicks,
            user_keys,
        )
        if "champion" in rows and (
            champion := metrics.compute_auc_influence(labels, rows["champion"].to_numpy())
        ):
            auc_gain = Estimate.from_influence(
                challenger.auc - champion.auc, challenger.influence - champion.influence, user_keys
            )
    return GroupMetrics(
        row_count=len(rows),
        positive_user_count=len(pd.unique(user_keys[labels == 1])),
        logloss=metrics.compute_logloss(labels, scores),
        constant_logloss=metrics.compute_logloss(labels, float(labels.mean())),
        auc=auc,
        log_calibration_ratio=log_calibration_ratio,
        auc_gain=auc_gain,
    )
