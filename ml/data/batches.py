"""Length bucketing, batch construction and negative down-sampling."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..encoding import lists
from ..schema import CANDIDATE, CONTEXT
from .request_arrays import RaggedBlock, RequestArrays

Batch = dict[str, Any]

_HISTORY_LENGTH_BOUNDARIES = [2, 4, 8, 16, 24, 32, 40, 64, 96, 128, 256, 512]
_CANDIDATE_COUNT_BOUNDARIES = [8, 16, 32, 64, 512]


def bucket_requests(
    requests: RequestArrays,
    batch_size: int,
    request_indices: np.ndarray | None = None,
    rng: np.random.Generator | None = None,
) -> list[np.ndarray]:
    """Split requests into batches of similar history length and candidate count.

    Args:
        requests: The requests to split. Those without candidates are skipped.
        batch_size: The approximate number of candidates per batch.
        request_indices: The subset of `requests` to use. Defaults to all.
        rng: If given, shuffles the requests within each bucket, and the batches.

    Returns:
        The request indices of each batch.
    """
    order = np.arange(len(requests)) if request_indices is None else request_indices
    if rng is not None:
        order = rng.permutation(order)
    candidate_counts = requests.candidates.row_counts
    order = order[candidate_counts[order] > 0]
    if not len(order):
        return []

    length_buckets = np.searchsorted(_HISTORY_LENGTH_BOUNDARIES, requests.count_events())
    count_buckets = np.searchsorted(_CANDIDATE_COUNT_BOUNDARIES, candidate_counts)
    order = order[np.lexsort((length_buckets[order], count_buckets[order]))]
    batch_indices = (np.cumsum(candidate_counts[order]) - candidate_counts[order]) // batch_size
    is_boundary = (np.diff(batch_indices) != 0) | (np.diff(count_buckets[order]) != 0)
    batches = np.split(order, np.flatnonzero(is_boundary) + 1)
    if rng is not None:
        batches = [batches[index] for index in rng.permutation(len(batches))]
    return batches


def build_batch(requests: RequestArrays, request_indices: np.ndarray) -> Batch:
    """Build the model input for the requests at `request_indices`.

    Candidates are flattened: `request_index` is each one's request in the batch, and `slot` is its
    index within that request. Histories are right-padded.
    """
    context, candidates = requests.blocks[CONTEXT], requests.candidates
    row_indices = candidates.get_row_indices(request_indices)
    candidate_counts = candidates.row_counts[request_indices]
    return {
        CONTEXT: {"ids": context.ids[request_indices], "dense": context.dense[request_indices]},
        CANDIDATE: {"ids": candidates.ids[row_indices], "dense": candidates.dense[row_indices]},
        "request_index": lists.compute_segment_ids(candidate_counts).astype(np.int32),
        "slot": lists.compute_positions(candidate_counts).astype(np.int32),
        "histories": [
            {
                "ids": history.gather_padded(request_indices, history.ids),
                "dense": history.gather_padded(request_indices, history.dense),
                "length": history.row_counts[request_indices].astype(np.int32),
            }
            for history in requests.histories
        ],
    }


def downsample_negatives(
    requests: RequestArrays, keep_fraction: float, rng: np.random.Generator
) -> RequestArrays:
    """Keep every clicked candidate, and each other candidate with probability `keep_fraction`."""
    candidates = requests.candidates
    keep_mask = (requests.labels == 1) | (rng.random(len(requests.labels)) < keep_fraction)
    row_counts = np.bincount(candidates.segment_ids[keep_mask], minlength=len(requests))
    sampled_block = RaggedBlock(row_counts, candidates.ids[keep_mask], candidates.dense[keep_mask])
    return replace(
        requests,
        blocks=requests.blocks | {CANDIDATE: sampled_block},
        labels=requests.labels[keep_mask],
    )
