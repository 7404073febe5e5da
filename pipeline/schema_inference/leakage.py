"""Detecting impression columns whose values are determined by the label."""

import numpy as np
import pandas as pd

from ml.evaluation.metrics import compute_auc

_LEAKAGE_AUC = 0.95
_LEAKAGE_LOG_PROBABILITY = -16.0
"""A group's uniform labels are significant if they are less likely than this under independence."""
_MIN_CLICK_COVERAGE = 0.05
_MIN_SKIP_COVERAGE = 0.1


def leaks_label(texts: pd.Series, numbers: pd.Series, labels: pd.Series) -> bool:
    """Test whether the column ranks the labels almost perfectly, or determines many of them."""
    groupings = [texts.fillna(""), texts.isna(), numbers.fillna(0) == 0]
    if numbers.nunique() > 1:
        groupings.append(pd.qcut(numbers, 20, labels=False, duplicates="drop").fillna(-1))
    return is_set_by_click(texts, numbers, labels) or any(
        _determines_many_labels(groups, labels)
        or _compute_holdout_auc(groups, labels) > _LEAKAGE_AUC
        for groups in groupings
    )


def is_set_by_click(texts: pd.Series, numbers: pd.Series, labels: pd.Series) -> bool:
    """Test whether only clicked rows, however few, differ from the column's default value."""
    defaults = texts[labels == 0].fillna("").mode()
    if defaults.empty:
        return False
    is_empty = texts.isna() | (numbers == 0)
    return any(
        _is_all_clicks(is_set.sum(), labels[is_set].mean(), labels.mean())
        for is_set in (texts.fillna("") != defaults.iloc[0], ~is_empty)
    )


def _is_all_clicks(sizes: pd.Series, rates: pd.Series, click_rate: float) -> pd.Series:
    return (rates > 0.98) & (sizes * np.log(click_rate) < _LEAKAGE_LOG_PROBABILITY)


def _determines_many_labels(groups: pd.Series, labels: pd.Series) -> bool:
    """Test whether the groups with uniform labels hold much of either class.

    A valid feature can have small uniform groups, such as a placement that plays automatically.
    """
    click_rate = labels.mean()
    statistics = labels.groupby(groups).agg(["size", "mean"])
    sizes, rates = statistics["size"], statistics["mean"]
    # A group without clicks is weaker evidence, so it needs twice the log probability.
    is_all_skips = (rates == 0) & (sizes * np.log1p(-click_rate) / 2 < _LEAKAGE_LOG_PROBABILITY)
    click_coverage = sizes[_is_all_clicks(sizes, rates, click_rate)].sum() / (labels == 1).sum()
    skip_coverage = sizes[is_all_skips].sum() / (labels == 0).sum()
    return click_coverage >= _MIN_CLICK_COVERAGE or skip_coverage >= _MIN_SKIP_COVERAGE


def _compute_holdout_auc(groups: pd.Series, labels: pd.Series) -> float:
    """Return the AUC on the odd rows of each group's click rate on the even rows."""
    is_training = np.arange(len(labels)) % 2 == 0
    click_rates = labels[is_training].groupby(groups[is_training]).mean()
    predictions = groups[~is_training].map(click_rates).astype(float).fillna(labels.mean())
    return compute_auc(labels[~is_training].to_numpy(), predictions.to_numpy()) or 0.0
