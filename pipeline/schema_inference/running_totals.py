"""Detecting user and item columns that are computed from the log's own clicks."""

import re

import numpy as np
import pandas as pd

from assets.config.tables import normalize_name

from . import values
from .roles import InferredTable

_TOTAL_NAME = re.compile(
    r"popular|trending|hotness|engagement|lifetime|cumulative|(^|_)(views|hits|plays)(_|$)|热度"
)
_ATTRIBUTE_NAME = re.compile(r"price|cost|discount|rating|stars|quality|year|(^|_)age(_|$)|价格")
_MIN_KEY_COUNT = 15
_MIN_CORRELATION = 0.3
_MIN_Z_SCORE = 3.5


class ClickTotals:
    """The sampled log's clicks per user or item. In a log without labels, each event is a click."""

    def __init__(self, log: InferredTable, key_role: str) -> None:
        rows, role_columns = log.sample.rows, log.role_columns
        keys = rows[role_columns[key_role]]
        rng = np.random.default_rng(0)
        if "label" in role_columns:
            labels = values.parse_labels(rows[role_columns["label"]]).astype(float)
            # Each key's rows alternate between the halves, from a random first half.
            codes, _ = pd.factorize(keys)
            offsets = rng.integers(2, size=len(keys))[codes]
            halves = (keys.groupby(codes).cumcount() + offsets) % 2
        else:
            labels = pd.Series(1.0, keys.index)
            halves = pd.Series(rng.integers(2, size=len(keys)), keys.index)
        clicks = pd.DataFrame(
            {"all": labels, "even": labels.where(halves == 0), "odd": labels.where(halves == 1)}
        ).groupby(keys)
        self._counts, self._rates = clicks.sum(), clicks.mean()
        self._is_complete = log.sample.is_complete

    def is_tracked_by(self, column: str, numbers: pd.Series, keys: pd.Series) -> bool:
        """Test whether `numbers`, ordered from the oldest snapshot, follow the clicks of `keys`."""
        numbers_by_key = numbers.groupby(keys)
        latest = numbers_by_key.last().dropna()
        if (numbers_by_key.diff().dropna() >= 0).mean() > 0.99:
            increments = latest - numbers_by_key.first()
            if _compute_significant_correlation(increments, self._counts["all"]) > 0:
                return True
        return self._follows_totals(column, latest) or any(
            _explains_sampling_noise(latest, statistics)
            for statistics in (self._counts, self._rates)
        )

    def _follows_totals(self, column: str, numbers: pd.Series) -> bool:
        """Test for a total that also counts clicks outside the sample, such as earlier ones."""
        name = normalize_name(column)
        if _ATTRIBUTE_NAME.search(name):
            return False
        numbers, counts = numbers.align(self._counts, join="inner")
        rates = self._rates.loc[counts.index]
        count_correlation = abs(_compute_significant_correlation(numbers, counts["all"]))
        rate_correlation = abs(_compute_significant_correlation(numbers, rates["all"]))
        if _TOTAL_NAME.search(name):
            return bool(count_correlation or rate_correlation)
        # The square root of the reliability bounds the correlation of a noiseless attribute.
        max_correlation = np.sqrt(_compute_reliability(counts))
        if not self._is_complete and (
            count_correlation > 0.9 * max_correlation
            or rate_correlation > np.sqrt(_compute_reliability(rates))
        ):
            return True
        is_count = (numbers % 1 == 0).all() and (numbers >= counts["all"]).mean() > 0.99
        # An attribute acts on the click rate, whereas a total also grows with the impressions.
        follows_volume = numbers.nunique() > 10 and count_correlation > rate_correlation + 0.1
        return (is_count or follows_volume) and count_correlation > 0.8 * max_correlation


def _explains_sampling_noise(numbers: pd.Series, statistics: pd.DataFrame) -> bool:
    """Test whether `numbers` fit the observed clicks better than the true click rates could.

    An attribute that causes clicks, however strongly, cannot explain their sampling noise.
    """
    numbers, statistics = numbers.align(statistics, join="inner")
    unexplained_fraction = 1 - _compute_significant_correlation(numbers, statistics["all"]) ** 2
    noise_fraction = 1 - _compute_reliability(statistics)
    return unexplained_fraction < max(noise_fraction / 3, 0.001)


def _compute_reliability(statistics: pd.DataFrame) -> float:
    """Return the fraction of the variance between keys that is not noise (Spearman-Brown)."""
    correlation = max(_compute_rank_correlation(statistics["even"], statistics["odd"])[0], 0)
    return 2 * correlation / (1 + correlation)


def _compute_significant_correlation(left: pd.Series, right: pd.Series) -> float:
    """Return the rank correlation, or 0 if it is weak or could be chance."""
    correlation, key_count = _compute_rank_correlation(left, right)
    is_significant = abs(correlation) * np.sqrt(key_count) >= _MIN_Z_SCORE
    return correlation if is_significant and abs(correlation) >= _MIN_CORRELATION else 0.0


def _compute_rank_correlation(left: pd.Series, right: pd.Series) -> tuple[float, int]:
    """Return Spearman's correlation, or 0 if it is undefined, and the number of shared keys."""
    pairs = pd.concat({"left": left, "right": right}, axis=1, join="inner").dropna()
    if len(pairs) < _MIN_KEY_COUNT or pairs.nunique().min() < 2:
        return 0.0, len(pairs)
    return float(pairs["left"].rank().corr(pairs["right"].rank())), len(pairs)
