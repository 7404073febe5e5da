"""Metrics that compare rows only within a group: a request, or a display position.

Tied scores count as their expectation over all orders, so the order of the rows has no effect.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import gammaln

from ..encoding import lists


class AucInfluence(NamedTuple):
    auc: float
    influence: np.ndarray
    """Each row's contribution to the estimation error. Subtract two for a paired comparison."""


class RequestMetrics(NamedTuple):
    """Means over the requests that have both a click and a non-click."""

    auc: float
    ndcg: float
    mrr: float
    coverage: float
    """The fraction of rows in those requests."""


class _Ties:
    """The sets of rows with equal group and score, ordered by group and then descending score.

    `tie_ids` has one value per row, the `group_*` arrays one per group, and the others one per tie.
    """

    def __init__(self, labels: np.ndarray, scores: np.ndarray, group_keys: np.ndarray) -> None:
        row_count = len(labels)
        score_ranks = np.unique(-scores, return_inverse=True)[1]
        sort_keys = pd.factorize(group_keys)[0].astype(np.int64) * row_count + score_ranks
        tie_keys, self.tie_ids = np.unique(sort_keys, return_inverse=True)
        self.segment_ids = tie_keys // row_count
        self.positives = np.bincount(self.tie_ids, labels)
        self.negatives = np.bincount(self.tie_ids) - self.positives
        self.group_positives = self.sum_by_group(self.positives)
        self.group_negatives = self.sum_by_group(self.negatives)
        self.positives_above = self._sum_above(self.positives, self.group_positives)
        self.negatives_above = self._sum_above(self.negatives, self.group_negatives)

    def sum_by_group(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.segment_ids, values)

    def count_concordant_pairs(self) -> np.ndarray:
        """Return, for each tie, the correctly ordered pairs that its non-clicks are in."""
        return self.negatives * (self.positives_above + self.positives / 2)

    def _sum_above(self, counts: np.ndarray, group_counts: np.ndarray) -> np.ndarray:
        group_offsets = np.cumsum(group_counts) - group_counts
        return np.cumsum(counts) - counts - group_offsets[self.segment_ids]


def compute_stratified_auc(
    labels: np.ndarray, scores: np.ndarray, strata: np.ndarray
) -> AucInfluence | None:
    """Return the AUC over the pairs of a click and a non-click that have equal `strata`.

    It is None if there is no such pair, or a score is not finite.
    """
    ties = _Ties(labels, scores, strata)
    pair_count = ties.group_positives @ ties.group_negatives
    if not pair_count or not np.isfinite(scores).all():
        return None
    auc = float(ties.count_concordant_pairs().sum() / pair_count)
    positive_counts = ties.group_positives[ties.segment_ids]
    negative_counts = ties.group_negatives[ties.segment_ids]
    # A row's influence is its concordant pairs minus the number that `auc` predicts for it.
    positive_residuals = (1 - auc) * negative_counts - ties.negatives_above - ties.negatives / 2
    negative_residuals = ties.positives_above + ties.positives / 2 - auc * positive_counts
    residuals = np.where(
        labels == 1, positive_residuals[ties.tie_ids], negative_residuals[ties.tie_ids]
    )
    return AucInfluence(auc, residuals / pair_count)


def compute_request_metrics(
    labels: np.ndarray, scores: np.ndarray, request_ids: np.ndarray
) -> RequestMetrics | None:
    """Return None if no request has both a click and a non-click, or a score is not finite."""
    request_indices = pd.factorize(request_ids)[0]
    click_rates = np.bincount(request_indices, labels) / np.bincount(request_indices)
    is_ranked = ((click_rates > 0) & (click_rates < 1))[request_indices]
    if not is_ranked.any() or not np.isfinite(scores).all():
        return None
    ties = _Ties(labels[is_ranked], scores[is_ranked], request_indices[is_ranked])
    pair_counts = ties.group_positives * ties.group_negatives
    return RequestMetrics(
        auc=float(np.mean(ties.sum_by_group(ties.count_concordant_pairs()) / pair_counts)),
        ndcg=_compute_ndcg(ties),
        mrr=_compute_mrr(ties),
        coverage=float(is_ranked.mean()),
    )


def _compute_ndcg(ties: _Ties) -> float:
    """Use binary gains, a discount of 1 / log2(1 + rank), and no cutoff."""
    starts = (ties.positives_above + ties.negatives_above).astype(np.int64)
    sizes = (ties.positives + ties.negatives).astype(np.int64)
    discounts = 1 / np.log2(np.arange((starts + sizes).max()) + 2)
    cumulative_discounts = np.concatenate([[0], np.cumsum(discounts)])
    mean_discounts = (cumulative_discounts[starts + sizes] - cumulative_discounts[starts]) / sizes
    ideal_gains = cumulative_discounts[ties.group_positives.astype(np.int64)]
    return float(np.mean(ties.sum_by_group(ties.positives * mean_discounts) / ideal_gains))


def _compute_mrr(ties: _Ties) -> float:
    """Return the mean reciprocal rank of each request's first click."""
    first_ties = np.flatnonzero((ties.positives > 0) & (ties.positives_above == 0))
    outcome_counts = ties.negatives[first_ties].astype(np.int64) + 1
    tie_ids, skipped = (
        np.repeat(first_ties, outcome_counts),
        lists.compute_positions(outcome_counts),
    )
    clicks = ties.positives[tie_ids]
    sizes = clicks + ties.negatives[tie_ids]
    # The probability that exactly `skipped` of the tie's non-clicks precede its first click.
    probabilities = np.exp(
        _compute_log_binomial(sizes - skipped - 1, clicks - 1)
        - _compute_log_binomial(sizes, clicks)
    )
    ranks = ties.negatives_above[tie_ids] + skipped + 1
    return float(np.sum(probabilities / ranks) / len(first_ties))


def _compute_log_binomial(total: np.ndarray, selected: np.ndarray) -> np.ndarray:
    return gammaln(total + 1) - gammaln(selected + 1) - gammaln(total - selected + 1)
