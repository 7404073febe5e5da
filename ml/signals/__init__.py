"""Signals: features computed from statistics of the training split, and saved with the model.

Training rows get out-of-fold values, computed without their user's fold, to prevent label leakage.
The first axis of each fitted array is therefore a `fold_index`: index i excludes fold i, and
`ALL_FOLDS`, the last, covers the whole training split. Only that last entry is saved. An array
that does not depend on the fold has a first axis of size 1.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..data.batches import bucket_requests
from ..data.request_arrays import InputLayout, RequestArrays
from ..schema import CANDIDATE, CONTEXT, FOLD_COUNT
from ..settings import Signal
from . import cooccurrence, counts, similarity, summaries
from .folds import ALL_FOLDS
from .pairs import CandidateEventPairs
from .sequences import InteractionSample, select_affinity_fields

_BATCH_SIZE = 1024


@dataclass
class Signals:
    """Appends the enabled signals to the dense features of requests."""

    layout: InputLayout
    enabled_signals: list[Signal]
    arrays: dict[str, np.ndarray]

    @classmethod
    def fit(
        cls,
        read_shards: Callable[[], Iterable[RequestArrays]],
        layout: InputLayout,
        enabled_signals: list[Signal],
    ) -> Self:
        """Fit the statistics, and their standardization on the first shard.

        Args:
            read_shards: Returns the training shards. It is called once per pass.
            layout: The input columns and the vocabulary sizes.
            enabled_signals: The value of `model.signals`.
        """
        signals = cls(layout, enabled_signals, {})
        if not enabled_signals:
            return signals
        if "counts" in enabled_signals:
            signals.arrays |= counts.fit_counts(read_shards(), layout)
        if "cooccurrence" in enabled_signals or "similarity" in enabled_signals:
            for field in select_affinity_fields(layout):
                sample = InteractionSample.from_shards(read_shards(), layout, field)
                if "cooccurrence" in enabled_signals:
                    signals.arrays |= cooccurrence.fit_cooccurrence(sample)
                if "similarity" in enabled_signals:
                    signals.arrays |= similarity.fit_vectors(sample)
        first_shard = next(iter(read_shards()))
        for group, values in signals._compute_features(first_shard, first_shard.folds).items():
            signals.arrays[f"scale/{group}"] = _fit_standardization(values)
        return signals

    def transform(self, requests: RequestArrays) -> RequestArrays:
        """Append signals from the whole training split, for validation, test and serving."""
        return self._append_features(requests, np.full(len(requests), ALL_FOLDS))

    def transform_out_of_fold(self, requests: RequestArrays) -> RequestArrays:
        """Append signals that exclude each request's own fold, for training."""
        return self._append_features(requests, requests.folds)

    def drop_fold_statistics(self) -> None:
        """Free the out-of-fold statistics. Only `transform` can be called afterwards."""
        self.arrays = {name: array[ALL_FOLDS:].copy() for name, array in self.arrays.items()}

    def _append_features(self, requests: RequestArrays, fold_indices: np.ndarray) -> RequestArrays:
        if not self.enabled_signals:
            return requests
        blocks = dict(requests.blocks)
        for group, values in self._compute_features(requests, fold_indices).items():
            mean, inverse_std = self.arrays[f"scale/{group}"][ALL_FOLDS]
            # arcsinh is nearly linear around 0, and compresses the long tails of sparse signals.
            block = blocks[group].append_dense_columns(np.arcsinh((values - mean) * inverse_std))
            ids = counts.mask_rare_ids(self.arrays, self.layout, group, block.ids)
            blocks[group] = replace(block, ids=ids)
        return replace(requests, blocks=blocks)

    def _compute_features(
        self, requests: RequestArrays, fold_indices: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Return the unstandardized signals of each group, with one row per row of its block."""
        layout = self.layout
        features = {}
        for group, block in requests.blocks.items():
            if "counts" in self.enabled_signals and group != CONTEXT:
                features[group] = counts.lookup_features(
                    self.arrays, layout, group, block.ids, fold_indices[block.segment_ids]
                )
            else:
                features[group] = np.empty((len(block.ids), 0), np.float32)
        if "summaries" in self.enabled_signals:
            history_summaries = [
                summaries.summarize_history(layout, name, requests.blocks[name], features[name])
                for name in layout.history_names
            ]
            features[CONTEXT] = np.hstack([features[CONTEXT], *history_summaries])
        affinity_features = self._compute_affinity_features(requests, fold_indices, features)
        features[CANDIDATE] = np.hstack([features[CANDIDATE], affinity_features])
        return features

    def _compute_affinity_features(
        self,
        requests: RequestArrays,
        fold_indices: np.ndarray,
        count_features: dict[str, np.ndarray],
    ) -> np.ndarray:
        """Return each candidate's pooled affinities to each history, `(candidates, features)`."""
        row_indices, batch_features = [], []
        for fold_index in np.unique(fold_indices):
            fold_arrays = {
                name: array[fold_index if len(array) > FOLD_COUNT else ALL_FOLDS]
                for name, array in self.arrays.items()
            }
            fold_requests = np.flatnonzero(fold_indices == fold_index)
            for request_indices in bucket_requests(requests, _BATCH_SIZE, fold_requests):
                batch_rows = requests.candidates.get_row_indices(request_indices)
                columns = [np.empty((len(batch_rows), 0), np.float32)]
                for name in self.layout.history_names:
                    click_rates = count_features[name][:, :1]
                    pairs = CandidateEventPairs(
                        requests, self.layout, name, request_indices, click_rates
                    )
                    affinities = list(self._compute_affinities(pairs, fold_arrays))
                    columns.append(pairs.pool_affinities(affinities))
                row_indices.append(batch_rows)
                batch_features.append(np.hstack(columns))
        return np.vstack(batch_features)[np.argsort(np.concatenate(row_indices))]

    def _compute_affinities(
        self, pairs: CandidateEventPairs, fold_arrays: dict[str, np.ndarray]
    ) -> Iterator[np.ndarray]:
        for field in pairs.shared_fields:
            if "matches" in self.enabled_signals:
                yield pairs.compute_matches(field)
            yield from cooccurrence.compute_affinities(pairs, field, fold_arrays)
            yield from similarity.compute_affinities(pairs, field, fold_arrays)


def _fit_standardization(values: np.ndarray) -> np.ndarray:
    """Return `[[mean, inverse_std]]` per column. A constant column gets an `inverse_std` of 0."""
    if not len(values):
        return np.zeros((1, 2, values.shape[1]), np.float32)
    mean = values.sum(axis=0, dtype=np.float64) / len(values)
    std = values.std(axis=0, dtype=np.float64)
    inverse_std = np.divide(1, std, out=np.zeros_like(std), where=std > 1e-6)
    return np.array([[mean, inverse_std]], np.float32)
