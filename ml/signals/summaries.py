"""Summary statistics of a history: its length, and averages of its events' features."""

import numpy as np
from scipy import sparse

from ..data.request_arrays import InputLayout, RaggedBlock
from ..encoding import lists
from .pairs import RECENCY_DECAY, encode_event_types


def summarize_history(
    layout: InputLayout, history_name: str, history: RaggedBlock, count_features: np.ndarray
) -> np.ndarray:
    """Summarize one history of each request.

    Args:
        layout: The input columns.
        history_name: The name of `history`.
        history: The events.
        count_features: The count features of each event, shape `(events, features)`.

    Returns:
        One row per request: log(1 + length), then the mean, the recency-weighted mean and the last
        value of the dense features, the count features and the one-hot event types.
    """
    event_types = encode_event_types(layout, history_name, history.ids)
    event_features = np.hstack([history.dense, count_features, event_types])
    offsets, segment_ids = lists.compute_offsets(history.row_counts), history.segment_ids
    request_count, event_count = len(history.row_counts), len(segment_ids)
    event_indices = np.arange(event_count)
    lags = offsets[1:][segment_ids] - 1 - event_indices
    columns = [np.log1p(history.row_counts)[:, None]]
    for weights in (np.ones(event_count), RECENCY_DECAY**lags, lags == 0):
        normalized_weights = weights / np.bincount(segment_ids, weights)[segment_ids]
        pooling_matrix = sparse.csr_array(
            (normalized_weights.astype(np.float32), event_indices, offsets),
            (request_count, event_count),
        )
        columns.append(pooling_matrix @ event_features)
    return np.hstack(columns, dtype=np.float32)
