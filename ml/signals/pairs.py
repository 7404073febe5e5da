"""Affinities between each candidate of a batch and each event in its request's history."""

import itertools
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ..data.request_arrays import InputLayout, RequestArrays
from ..encoding import lists
from ..encoding.encoder import MEAN_IMPUTED_INDEX, PADDING_INDEX, RESERVED_INDEX_COUNT
from ..schema import CANDIDATE

RECENCY_DECAY = 0.75
MAX_EVENT_TYPES = 8
_AVERAGE_COUNT = 3  # The mean, the recency-weighted mean and the last value.


def encode_event_types(layout: InputLayout, history_name: str, ids: np.ndarray) -> np.ndarray:
    """One-hot encode the most frequent event types: `(..., fields)` to `(..., event_types)`.

    The last axis is empty if the history has no `event` field.
    """
    fields = layout.list_vocabularies(history_name)
    if "event" not in fields:
        return np.empty((*ids.shape[:-1], 0), np.float32)
    vocabulary = layout.encoder.vocabularies["event"]
    type_count = min(len(vocabulary.values), MAX_EVENT_TYPES)
    vectors = np.eye(vocabulary.size, type_count, -RESERVED_INDEX_COUNT, np.float32)
    vectors[MEAN_IMPUTED_INDEX] = vocabulary.frequencies[:type_count] or 0
    return vectors[ids[..., fields.index("event")]]


class CandidateEventPairs:
    """Computes and pools affinities, which are arrays of shape `(candidates, seq_length)`.

    Args:
        requests: The requests that the batch is drawn from.
        layout: The input columns.
        history_name: The history whose events are paired with the candidates.
        request_indices: The requests in the batch.
        click_rates: One row per event of this history in all of `requests`, with 0 or 1 columns.
    """

    def __init__(
        self,
        requests: RequestArrays,
        layout: InputLayout,
        history_name: str,
        request_indices: np.ndarray,
        click_rates: np.ndarray,
    ) -> None:
        self.layout, self.history_name = layout, history_name
        history, candidates = requests.blocks[history_name], requests.candidates
        self._event_ids = history.gather_padded(request_indices, history.ids)
        self._lengths = history.row_counts[request_indices]
        self._click_rates = history.gather_padded(request_indices, click_rates)
        self._candidate_ids = candidates.ids[candidates.get_row_indices(request_indices)]
        candidate_counts = candidates.row_counts[request_indices]
        self.request_index = lists.compute_segment_ids(candidate_counts)
        self.slot = lists.compute_positions(candidate_counts)
        self._candidate_fields = layout.list_vocabularies(CANDIDATE)
        self._event_fields = layout.list_vocabularies(history_name)
        self.shared_fields = [name for name in self._candidate_fields if name in self._event_fields]

    def get_candidate_ids(self, field: str) -> np.ndarray:
        return self._candidate_ids[:, self._candidate_fields.index(field)]

    def get_event_ids(self, field: str) -> np.ndarray:
        """Return ids of shape `(requests, seq_length)`, right-padded with `PADDING_INDEX`."""
        return self._event_ids[..., self._event_fields.index(field)]

    def compute_matches(self, field: str) -> np.ndarray:
        """Return 1 where the event and the candidate have the same in-vocabulary id, else 0."""
        candidate_ids = self.get_candidate_ids(field)[:, None]
        is_equal = self.get_event_ids(field)[self.request_index] == candidate_ids
        return (is_equal & (candidate_ids >= RESERVED_INDEX_COUNT)).astype(np.float32)

    def compute_cosines(
        self, field: str, vectors: np.ndarray, ranks: list[int]
    ) -> Iterator[np.ndarray]:
        """Yield the cosine similarities of `vectors` truncated to each of the ascending `ranks`.

        An id beyond the last row of `vectors` has a similarity of 0.
        """

        def lookup_vectors(ids: np.ndarray) -> np.ndarray:
            return vectors[np.where(ids < len(vectors), ids, PADDING_INDEX), : ranks[-1]]

        candidates = lookup_vectors(self.get_candidate_ids(field))
        events = lookup_vectors(self.get_event_ids(field))
        padded_candidates = np.zeros((len(events), self.slot.max() + 1, ranks[-1]), np.float32)
        padded_candidates[self.request_index, self.slot] = candidates
        dot_products = candidate_squares = event_squares = np.float32(0)
        for start, end in itertools.pairwise([0, *ranks]):
            candidate_slice, event_slice = candidates[:, start:end], events[..., start:end]
            products = padded_candidates[..., start:end] @ event_slice.transpose(0, 2, 1)
            dot_products += products[self.request_index, self.slot]
            candidate_squares += np.vecdot(candidate_slice, candidate_slice)[:, None]
            event_squares += np.vecdot(event_slice, event_slice)[self.request_index]
            yield dot_products / np.sqrt(candidate_squares * event_squares + 1e-12)

    def pool_affinities(self, affinities: list[np.ndarray]) -> np.ndarray:
        """Pool each affinity over the timesteps.

        Returns:
            An array of shape `(candidates, features)`. For each affinity it has the mean, the
            recency-weighted mean, the last value, the affinity-weighted means of the centered
            event types and click rates, and the maximum.
        """
        candidate_count = len(self.request_index)
        if not affinities:
            return np.empty((candidate_count, 0), np.float32)
        stacked = np.stack(affinities, axis=1)
        pooled = stacked @ self._pooling_weights[self.request_index]
        pooled[..., _AVERAGE_COUNT:] /= np.abs(stacked).sum(axis=2, keepdims=True) + 1
        maxima = stacked.max(axis=2, keepdims=True, initial=0)
        return np.concatenate([pooled, maxima], axis=2).reshape(candidate_count, -1)

    @cached_property
    def _pooling_weights(self) -> np.ndarray:
        """Shape `(requests, seq_length, _AVERAGE_COUNT + event_features)`."""
        lags = self._lengths[:, None] - 1 - np.arange(self._event_ids.shape[1])
        mask = lags >= 0
        average_weights = np.stack([mask, mask * RECENCY_DECAY ** lags.clip(0), lags == 0], axis=-1)
        average_weights /= average_weights.sum(axis=1, keepdims=True).clip(1)
        event_features = encode_event_types(self.layout, self.history_name, self._event_ids)
        if event_features.shape[-1]:
            event_features = np.concatenate([event_features, self._click_rates], axis=-1)
        means = (event_features * average_weights[..., :1]).sum(axis=1, keepdims=True)
        centered_features = (event_features - means) * mask[..., None]
        return np.concatenate([average_weights, centered_features], axis=-1, dtype=np.float32)
