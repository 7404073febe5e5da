"""A model's comparison with the log's `baseline` column, the score of the production system."""

import numpy as np
import pandas as pd

from ..records import Record
from . import metrics
from .ranking import compute_stratified_auc


class BaselineComparison(Record):
    """Both AUCs on the rows that have a baseline. The keys appear in `gati status --json`."""

    rows: int
    position_fixed: bool
    """Whether only impressions at the same position are paired, so the position earns no credit."""
    model_auc: float
    baseline_auc: float
    gain: float
    lower_bound: float
    upper_bound: float
    """The bounds of the paired 95% interval of `gain`, clustered by user."""

    def format_summary(self) -> str:
        condition = ", position held fixed" if self.position_fixed else ""
        return (
            f"AUC {self.model_auc:.4f} against {self.baseline_auc:.4f}, {self.gain:+.4f} "
            f"(95% interval {self.lower_bound:+.4f} to {self.upper_bound:+.4f}); "
            f"{self.rows:,} impressions{condition}"
        )


def compute_baseline_metrics(
    validation: pd.DataFrame, test: pd.DataFrame
) -> dict[str, metrics.Metrics]:
    """Return the baseline's metrics on `test` by age group, with F1 tuned on `validation`.

    The threshold is 0.5 if no row of `validation` has a baseline.
    """
    validation, test = _select_baseline_rows(validation), _select_baseline_rows(test)
    if test.empty:
        return {}
    threshold = 0.5
    if not validation.empty:
        threshold = metrics.find_best_threshold(
            validation["label"].to_numpy(), validation["baseline"].to_numpy()
        )
    return metrics.compute_metrics_by_group(test, "baseline", threshold)


def compare_with_baseline(examples: pd.DataFrame) -> dict[str, BaselineComparison]:
    """Compare `score` with `baseline` overall and in each age group where the AUC is defined."""
    examples = _select_baseline_rows(examples)
    if examples.empty:
        return {}
    groups = metrics.split_by_age_group(examples)
    return {name: result for name, rows in groups.items() if (result := _compare_group(rows))}


def _select_baseline_rows(examples: pd.DataFrame) -> pd.DataFrame:
    return examples[np.isfinite(examples["baseline"])]


def _compare_group(rows: pd.DataFrame) -> BaselineComparison | None:
    has_position, labels = "position" in rows, rows["label"].to_numpy()
    strata = rows["position"].to_numpy() if has_position else np.zeros(len(rows))
    model = compute_stratified_auc(labels, rows["score"].to_numpy(), strata)
    baseline = compute_stratified_auc(labels, rows["baseline"].to_numpy(), strata)
    if model is None or baseline is None:
        return None
    standard_error = metrics.compute_clustered_error(
        model.influence - baseline.influence, rows["user_key"].to_numpy()
    )
    if standard_error is None:
        return None
    gain = model.auc - baseline.auc
    return BaselineComparison(
        rows=len(rows),
        position_fixed=has_position,
        model_auc=model.auc,
        baseline_auc=baseline.auc,
        gain=gain,
        lower_bound=gain - metrics.Z_95 * standard_error,
        upper_bound=gain + metrics.Z_95 * standard_error,
    )
