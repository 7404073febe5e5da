"""How often the candidate and a history event co-occur in other users' sequences."""

from collections.abc import Iterator

import numpy as np

from ..encoding.encoder import RESERVED_INDEX_COUNT
from .pairs import CandidateEventPairs
from .sequences import InteractionSample


def fit_cooccurrence(sample: InteractionSample) -> dict[str, np.ndarray]:
    pair_keys, weights = sample.cooccurrences
    return {
        f"cooccurrence/keys/{sample.field}": pair_keys[None],
        f"cooccurrence/weights/{sample.field}": np.sqrt(weights),
    }


def compute_affinities(
    pairs: CandidateEventPairs, field: str, fold_arrays: dict[str, np.ndarray]
) -> Iterator[np.ndarray]:
    """Yield the weight of each pair, `(candidates, seq_length)`, if `field` was fitted."""
    pair_keys = fold_arrays.get(f"cooccurrence/keys/{field}")
    if pair_keys is None:
        return
    weights = fold_arrays[f"cooccurrence/weights/{field}"]
    event_ids = pairs.get_event_ids(field)[pairs.request_index]
    candidate_ids = pairs.get_candidate_ids(field)[:, None].astype(np.int64)
    is_in_vocabulary = event_ids >= RESERVED_INDEX_COUNT
    vocabulary_size = pairs.layout.get_vocabulary_size(field)
    query_keys = (candidate_ids * vocabulary_size + event_ids)[is_in_vocabulary]
    key_indices = np.searchsorted(pair_keys, query_keys).clip(max=len(pair_keys) - 1)
    affinity = np.zeros(event_ids.shape, np.float32)
    affinity[is_in_vocabulary] = weights[key_indices] * (pair_keys[key_indices] == query_keys)
    yield affinity
