"""Model comparison: paired t-tests over repeats, and bootstrap intervals clustered by user."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

REPLICATE_COUNT = 400


class AucDifference(NamedTuple):
    """The AUC of `first_model` minus that of `second_model`, with a 95% interval."""

    first_model: str
    second_model: str
    mean: float
    lower_bound: float
    upper_bound: float
    p_value: float
    """Bonferroni-corrected."""


def bootstrap_aucs(
    predictions: Mapping[str, Sequence[pd.DataFrame]], seed: int = 0
) -> dict[str, np.ndarray]:
    """Bootstrap each model's AUC by resampling users.

    Args:
        predictions: For each model, one frame of `user_key`, `label` and `score` per repeat.
        seed: Seeds the resamples. All models use the same ones, so their replicates are paired.

    Returns:
        For each model, `REPLICATE_COUNT` replicates of its mean AUC over the repeats.
    """
    user_keys = np.unique(
        np.concatenate([frame["user_key"] for frames in predictions.values() for frame in frames])
    )
    replicates = {}
    for model_name, frames in predictions.items():
        aucs = [_bootstrap_repeat(frame, user_keys, seed) for frame in frames]
        replicates[model_name] = np.ma.masked_invalid(aucs).mean(axis=0).filled(np.nan)
    return replicates


def _bootstrap_repeat(examples: pd.DataFrame, user_keys: np.ndarray, seed: int) -> list[float]:
    """Return the AUC of each resample of `user_keys`, with NaN if it has only one class."""
    rng = np.random.default_rng(seed)
    examples = examples.sort_values("score")
    user_indices = np.searchsorted(user_keys, examples["user_key"])
    scores, is_positive = examples["score"].to_numpy(), examples["label"].to_numpy() == 1
    positive_users, negative_users = user_indices[is_positive], user_indices[~is_positive]
    tie_starts = np.searchsorted(scores[~is_positive], scores[is_positive], "left")
    tie_ends = np.searchsorted(scores[~is_positive], scores[is_positive], "right")

    user_count = len(user_keys)
    aucs = []
    for _ in range(REPLICATE_COUNT):
        user_weights = np.bincount(rng.integers(user_count, size=user_count), minlength=user_count)
        positive_weights = user_weights[positive_users]
        negatives_below = np.concatenate([[0], np.cumsum(user_weights[negative_users])])
        pair_count = positive_weights.sum() * negatives_below[-1]
        u_statistic = (
            positive_weights @ (negatives_below[tie_starts] + negatives_below[tie_ends]) / 2
        )
        aucs.append(float(u_statistic / pair_count) if pair_count else np.nan)
    return aucs


def compute_percentile_interval(replicates: np.ndarray) -> tuple[float, float]:
    """Return the 95% interval of the finite `replicates`, or NaNs if there are none."""
    finite_replicates = replicates[np.isfinite(replicates)]
    if not len(finite_replicates):
        return np.nan, np.nan
    lower_bound, upper_bound = np.quantile(finite_replicates, [0.025, 0.975])
    return float(lower_bound), float(upper_bound)


def compare_models(
    aucs: Mapping[str, np.ndarray],
    replicates: Mapping[str, np.ndarray],
    pairs: Sequence[tuple[str, str]] | None = None,
) -> list[AucDifference]:
    """Test the AUC difference of each pair of models.

    Args:
        aucs: Each model's AUC in each repeat, with NaN where it is undefined.
        replicates: The output of `bootstrap_aucs`.
        pairs: The pairs of model names to compare. Defaults to all pairs.
    """
    if pairs is None:
        pairs = list(combinations(aucs, 2))
    results = []
    for first_model, second_model in pairs:
        differences = aucs[first_model] - aucs[second_model]
        differences = differences[np.isfinite(differences)]
        mean = float(differences.mean()) if len(differences) else np.nan
        p_value = np.nan
        if len(differences) > 1 and differences.std():
            p_value = float(np.minimum(stats.ttest_1samp(differences, 0).pvalue * len(pairs), 1))
        interval = compute_percentile_interval(replicates[first_model] - replicates[second_model])
        results.append(AucDifference(first_model, second_model, mean, *interval, p_value))
    return results
