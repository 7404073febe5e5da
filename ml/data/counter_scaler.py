"""Raw point-in-time counters to network inputs."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import logit

from ..schema import CLICKS, EXPECTED_CLICK_SCALE, EXPECTED_CLICKS, IMPRESSIONS, CounterSpec
from .request_arrays import RequestArrays

PRIOR_CLICK_COUNT = 3
"""A click rate is smoothed as if the rarer class had this many more rows."""
PRIOR_IMPRESSION_COUNT = 0.1
"""The same for `expected_clicks`, which is an average of rates and so varies far less."""
AGE_SCALES = (120, 3_600, 21_600)
"""Each age also becomes `age / (age + scale)` for these scales, in seconds."""
MAX_Z_SCORE = 5.0


@dataclass
class CounterScaler:
    """Appends z-scores of each counter's log counts, smoothed click rates and ages to `dense`.

    The features of a key whose counters are missing are all 0. Each group's user counters come
    last, followed by a column that is 1 if they are present.
    """

    specs: list[CounterSpec]
    arrays: dict[str, np.ndarray]

    @classmethod
    def fit(cls, requests: RequestArrays, specs: list[CounterSpec]) -> Self:
        """Fit the prior click rate and the z-scores on a sample of the training split."""
        prior = (requests.labels.sum(dtype=np.float64) + 1) / (len(requests.labels) + 2)
        scaler = cls(specs, {"prior": np.array(prior)})
        for spec in specs:
            features = scaler._compute_features(spec, requests.counters[spec.name])
            std = features.std(axis=0, dtype=np.float64)
            inverse_std = np.divide(1, std, out=np.zeros_like(std), where=std > 1e-6)
            mean = features.mean(axis=0, dtype=np.float64)
            scaler.arrays[f"scale/{spec.name}"] = np.array([mean, inverse_std], np.float32)
        return scaler

    @cached_property
    def user_dims(self) -> dict[str, int]:
        """By group, the number of trailing `dense` columns that come from user counters."""
        dims: dict[str, int] = {}
        for spec in (spec for spec in self.specs if not spec.is_shared):
            dims[spec.group] = dims.get(spec.group, 1) + self.arrays[f"scale/{spec.name}"].shape[1]
        return dims

    def transform(self, requests: RequestArrays) -> RequestArrays:
        blocks = dict(requests.blocks)
        for group in dict.fromkeys(spec.group for spec in self.specs):
            specs = [spec for spec in self.specs if spec.group == group]
            columns, has_user_counters = [], np.zeros((len(blocks[group].ids), 1), bool)
            for spec in sorted(specs, key=lambda spec: not spec.is_shared):
                mean, inverse_std = self.arrays[f"scale/{spec.name}"]
                features = self._compute_features(spec, requests.counters[spec.name])
                is_present = np.isfinite(features).all(axis=1, keepdims=True)
                z_scores = ((features - mean) * inverse_std).clip(-MAX_Z_SCORE, MAX_Z_SCORE)
                columns.append(np.where(is_present, z_scores, np.float32(0)))
                if not spec.is_shared:
                    has_user_counters |= is_present
            if group in self.user_dims:
                columns.append(has_user_counters)
            blocks[group] = blocks[group].append_dense_columns(np.hstack(columns))
        return replace(requests, blocks=blocks, counters={})

    def mask_user_counters(
        self, requests: RequestArrays, fraction: float, rng: np.random.Generator
    ) -> None:
        """Encode a random `fraction` of transformed `requests` as lacking them, in place."""
        is_masked = rng.random(len(requests)) < fraction
        for group, dim in self.user_dims.items():
            block = requests.blocks[group]
            block.dense[is_masked[block.segment_ids], -dim:] = 0

    def _compute_features(self, spec: CounterSpec, counters: np.ndarray) -> np.ndarray:
        columns = dict(zip(spec.list_statistics(), counters.T, strict=True))
        prior = float(self.arrays["prior"])
        prior_weight = PRIOR_CLICK_COUNT / min(prior, 1 - prior)
        features = []
        for (source, statistic), values in columns.items():
            if not isinstance(statistic, int):
                features.append(np.log1p(values / 86_400))
                features += [values / (values + scale) for scale in AGE_SCALES]
            elif source == EXPECTED_CLICKS:
                clicks = values / EXPECTED_CLICK_SCALE + prior * PRIOR_IMPRESSION_COUNT
                impressions = columns[IMPRESSIONS, statistic] + PRIOR_IMPRESSION_COUNT
                features.append(np.log(clicks / impressions))
            else:
                features.append(np.log1p(values))
                if source == CLICKS:
                    impressions = columns[IMPRESSIONS, statistic] + prior_weight
                    rate = (values + prior * prior_weight) / impressions
                    features.append(logit(rate.clip(1e-6, 1 - 1e-6)))
        return np.stack(features, axis=1, dtype=np.float32)
