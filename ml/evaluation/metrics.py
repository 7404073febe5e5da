"""Exact metrics of click predictions, with standard errors clustered by user."""

import numpy as np
import pandas as pd
from pydantic import Field
from scipy.special import xlog1py, xlogy

from ..records import Record
from ..schema import ALL, ELDERLY, MIDDLE_AGED, UNKNOWN_AGE, YOUNG
from .ranking import AucInfluence, compute_request_metrics, compute_stratified_auc

Z_95 = 1.96


class Metrics(Record, validate_by_name=True, serialize_by_alias=True):
    """The metrics of one set of predictions. None means undefined, such as AUC with one class.

    The serialized keys are public: they appear in `gati status --json` and in MLflow.
    """

    row_count: int = Field(alias="rows")
    click_count: int = Field(alias="clicks")
    auc: float | None
    auc_standard_error: float | None = Field(alias="auc_error")
    user_auc: float | None
    user_auc_coverage: float
    """The fraction of rows whose user has both a click and a non-click."""
    logloss: float
    constant_logloss: float
    """The log loss of always predicting the click rate."""
    accuracy: float
    majority_accuracy: float
    f1: float
    best_f1: float
    """F1 at the threshold that maximized it on the validation split."""
    calibration: float | None
    """Predicted clicks divided by observed clicks."""
    request_auc: float | None = None
    """The mean AUC within a request, over the requests with both a click and a non-click."""
    ndcg: float | None = None
    mrr: float | None = None
    request_coverage: float = 0.0
    """The fraction of rows in those requests."""
    fixed_position_auc: float | None = None
    """The AUC over pairs of impressions at the same display position."""


def _compute_placement_values(labels: np.ndarray, scores: np.ndarray) -> np.ndarray | None:
    """Return DeLong's placement values: per row, the fraction of its pairs ranked correctly."""
    positive_count = np.count_nonzero(labels)
    if positive_count in (0, len(labels)) or not np.isfinite(scores).all():
        return None
    _, dense_ranks = np.unique(scores, return_inverse=True)
    positives = np.bincount(dense_ranks, labels)
    negatives = np.bincount(dense_ranks) - positives
    negatives_below = (np.cumsum(negatives) - negatives / 2) / (len(labels) - positive_count)
    positives_above = 1 - (np.cumsum(positives) - positives / 2) / positive_count
    return np.where(labels == 1, negatives_below[dense_ranks], positives_above[dense_ranks])


def compute_auc(labels: np.ndarray, scores: np.ndarray) -> float | None:
    """Return the ROC AUC, or None if `labels` has one class or a score is not finite."""
    placements = _compute_placement_values(labels, scores)
    return None if placements is None else float(placements[labels == 1].mean())


def compute_auc_influence(labels: np.ndarray, scores: np.ndarray) -> AucInfluence | None:
    """Return the ROC AUC with its influence values, or None if the AUC is undefined."""
    placements = _compute_placement_values(labels, scores)
    if placements is None:
        return None
    auc, positive_count = float(placements[labels == 1].mean()), np.count_nonzero(labels)
    class_sizes = np.where(labels == 1, positive_count, len(labels) - positive_count)
    return AucInfluence(auc, (placements - auc) / class_sizes)


def compute_clustered_error(influence: np.ndarray, user_keys: np.ndarray) -> float | None:
    """Return a statistic's standard error clustered by user, or None for fewer than two users."""
    user_totals = np.bincount(pd.factorize(user_keys)[0], influence)
    user_count = len(user_totals)
    if user_count < 2:
        return None
    return float(np.sqrt(user_count / (user_count - 1) * (user_totals @ user_totals)))


def compute_user_auc(
    labels: np.ndarray, scores: np.ndarray, user_keys: np.ndarray
) -> tuple[float | None, float]:
    """Compute the mean per-user AUC (GAUC), weighted by impressions.

    Returns:
        `(user_auc, coverage)`, where `coverage` is the fraction of rows whose user has both
        classes. `user_auc` is None if `coverage` is 0.
    """
    user_indices = pd.factorize(user_keys)[0]
    ranks = pd.Series(scores).groupby(user_indices).rank().to_numpy()
    row_counts, click_counts = np.bincount(user_indices), np.bincount(user_indices, labels)
    pair_counts = click_counts * (row_counts - click_counts)
    has_pairs = pair_counts > 0
    if not has_pairs.any():
        return None, 0.0
    u_statistics = np.bincount(user_indices, ranks * labels) - click_counts * (click_counts + 1) / 2
    user_aucs = u_statistics[has_pairs] / pair_counts[has_pairs]
    mean_auc = np.average(user_aucs, weights=row_counts[has_pairs])
    return float(mean_auc), float(row_counts[has_pairs].sum() / len(labels))


def compute_logloss(labels: np.ndarray, scores: np.ndarray | float) -> float:
    scores = np.clip(np.asarray(scores, np.float64), 1e-12, 1 - 1e-12)
    return float(-np.mean(xlogy(labels, scores) + xlog1py(1 - labels, -scores)))


def compute_accuracy(labels: np.ndarray, scores: np.ndarray) -> float:
    return float(np.mean((scores >= 0.5) == labels))


def compute_f1(labels: np.ndarray, scores: np.ndarray, threshold: float) -> float:
    predictions = scores >= threshold
    true_positive_count = np.count_nonzero(labels[predictions])
    return float(2 * true_positive_count / max(predictions.sum() + labels.sum(), 1))


def find_best_threshold(labels: np.ndarray, scores: np.ndarray) -> float:
    """Return the score threshold that maximizes F1."""
    negated_scores, dense_ranks = np.unique(-scores, return_inverse=True)
    true_positives = np.cumsum(np.bincount(dense_ranks, labels))
    predicted_positives = np.cumsum(np.bincount(dense_ranks))
    return float(-negated_scores[np.argmax(true_positives / (predicted_positives + labels.sum()))])


def compute_metrics(
    labels: np.ndarray,
    scores: np.ndarray,
    user_keys: np.ndarray,
    threshold: float,
    request_ids: np.ndarray | None = None,
    positions: np.ndarray | None = None,
) -> Metrics:
    """Compute every metric.

    Args:
        labels: 1 for a click and 0 otherwise, per impression.
        scores: The predicted click probability of each impression.
        user_keys: The user of each impression.
        threshold: The decision threshold for `best_f1`.
        request_ids: The request of each impression, for `request_auc`, `ndcg` and `mrr`.
        positions: The display position of each impression, for `fixed_position_auc`.
    """
    click_rate = float(labels.mean())
    auc = auc_standard_error = None
    if auc_result := compute_auc_influence(labels, scores):
        auc = auc_result.auc
        auc_standard_error = compute_clustered_error(auc_result.influence, user_keys)
    user_auc, user_auc_coverage = compute_user_auc(labels, scores, user_keys)
    ranking = None if request_ids is None else compute_request_metrics(labels, scores, request_ids)
    stratified = None if positions is None else compute_stratified_auc(labels, scores, positions)
    return Metrics(
        row_count=len(labels),
        click_count=int(np.count_nonzero(labels)),
        auc=auc,
        auc_standard_error=auc_standard_error,
        user_auc=user_auc,
        user_auc_coverage=user_auc_coverage,
        logloss=compute_logloss(labels, scores),
        constant_logloss=compute_logloss(labels, click_rate),
        accuracy=compute_accuracy(labels, scores),
        majority_accuracy=max(click_rate, 1 - click_rate),
        f1=compute_f1(labels, scores, 0.5),
        best_f1=compute_f1(labels, scores, threshold),
        calibration=float(scores.mean(dtype=np.float64) / click_rate) if click_rate else None,
        request_auc=ranking.auc if ranking else None,
        ndcg=ranking.ndcg if ranking else None,
        mrr=ranking.mrr if ranking else None,
        request_coverage=ranking.coverage if ranking else 0.0,
        fixed_position_auc=stratified.auc if stratified else None,
    )


def split_by_age_group(examples: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return all rows under `ALL`, then each non-empty age group, the standard ones by age."""
    groups = dict(list(examples.groupby("age_group", observed=True)))
    if groups.keys() == {UNKNOWN_AGE}:
        return {ALL: examples}
    standard_names = [name for name in (YOUNG, MIDDLE_AGED, ELDERLY) if name in groups]
    return {ALL: examples} | {name: groups[name] for name in standard_names} | groups


def compute_metrics_by_group(
    examples: pd.DataFrame, score_column: str = "score", threshold: float = 0.5
) -> dict[str, Metrics]:
    """Compute the metrics of all users and of each age group.

    Args:
        examples: One row per impression, with `label`, `user_key`, `age_group` and `score_column`.
            The ranking metrics also need `request_id` and `position`.
        score_column: The column of predicted probabilities.
        threshold: The decision threshold for `best_f1`.
    """
    return {
        name: compute_metrics(
            rows["label"].to_numpy(),
            rows[score_column].to_numpy(),
            rows["user_key"].to_numpy(),
            threshold,
            rows["request_id"].to_numpy() if "request_id" in rows else None,
            rows["position"].to_numpy() if "position" in rows else None,
        )
        for name, rows in split_by_age_group(examples).items()
    }
