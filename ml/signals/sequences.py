"""Each user's interactions, event sequence and impressions in the training split."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from ..data.request_arrays import InputLayout, RequestArrays
from ..encoding.encoder import RESERVED_INDEX_COUNT
from ..schema import CANDIDATE, FOLD_COUNT
from .folds import compute_out_of_fold_sums

MAX_AFFINITY_FIELDS = 2
MIN_VOCABULARY_SIZE = 32
MAX_SAMPLE_ROWS = 1_000_000
"""Affinities are fitted on a random sample of users with about this many (user, id) pairs."""
COOCCURRENCE_WINDOW = 10
MAX_COOCCURRENCE_EVENTS = 400_000


def select_affinity_fields(layout: InputLayout) -> list[str]:
    """Return the highest-cardinality fields that the candidates share with a history."""
    history_fields = {
        field for name in layout.history_names for field in layout.list_vocabularies(name)
    }
    fields = [
        field
        for field in layout.list_vocabularies(CANDIDATE)
        if field in history_fields and layout.get_vocabulary_size(field) >= MIN_VOCABULARY_SIZE
    ]
    return sorted(fields, key=layout.get_vocabulary_size, reverse=True)[:MAX_AFFINITY_FIELDS]


def find_latest_requests(requests: RequestArrays) -> np.ndarray:
    """Return the index of each user's latest request. Ties go to the longest history."""
    order = np.lexsort((requests.count_events(), requests.times, requests.user_keys))
    return order[np.append(np.diff(requests.user_keys[order]) != 0, True)]


def collect_unique_interactions(
    requests: RequestArrays, layout: InputLayout, field: str
) -> pd.DataFrame:
    """Return the distinct (user, fold, id) rows of the history events and clicked candidates."""
    interactions = _collect_interactions(requests, layout, field, np.arange(len(requests)))
    return interactions.drop_duplicates(["user", "id"])


def _collect_interactions(
    requests: RequestArrays, layout: InputLayout, field: str, request_indices: np.ndarray
) -> pd.DataFrame:
    """Return the history events of `request_indices`, oldest first, followed by their clicks."""
    frames = []
    for group in [*layout.history_names, CANDIDATE]:
        fields = layout.list_vocabularies(group)
        if field not in fields:
            continue
        block = requests.blocks[group]
        row_indices = block.get_row_indices(request_indices)
        segment_ids = np.repeat(request_indices, block.row_counts[request_indices])
        ids = block.ids[row_indices, fields.index(field)]
        mask = ids >= RESERVED_INDEX_COUNT
        if group == CANDIDATE:
            mask &= requests.labels[row_indices] == 1
        frames.append(_build_frame(requests, segment_ids[mask], ids[mask]))
    return pd.concat(frames, ignore_index=True)


def _build_frame(requests: RequestArrays, segment_ids: np.ndarray, ids: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(
        {"user": requests.user_keys[segment_ids], "fold": requests.folds[segment_ids], "id": ids}
    )


@dataclass(frozen=True)
class InteractionSample:
    """The training data of a sample of users for one field, as frames of (user, fold, id).

    Attributes:
        interactions: The output of `collect_unique_interactions`.
        sequences: The history events and clicks of each user's latest request, in order.
        impressions: Every impression, with an additional `label` column.
    """

    field: str
    vocabulary_size: int
    interactions: pd.DataFrame
    sequences: pd.DataFrame
    impressions: pd.DataFrame

    @classmethod
    def from_shards(cls, shards: Iterable[RequestArrays], layout: InputLayout, field: str) -> Self:
        """Read `shards` until the sample has at least `MAX_SAMPLE_ROWS` rows."""
        interactions, sequences, impressions = [], [], []
        for shard in shards:
            interactions.append(collect_unique_interactions(shard, layout, field))
            latest_events = _collect_interactions(shard, layout, field, find_latest_requests(shard))
            sequences.append(latest_events.sort_values("user", kind="stable"))
            ids = shard.candidates.ids[:, layout.list_vocabularies(CANDIDATE).index(field)]
            frame = _build_frame(shard, shard.candidates.segment_ids, ids)
            impressions.append(frame.assign(label=shard.labels)[ids >= RESERVED_INDEX_COUNT])
            if max(sum(map(len, interactions)), sum(map(len, impressions))) >= MAX_SAMPLE_ROWS:
                break
        return cls(
            field,
            layout.get_vocabulary_size(field),
            pd.concat(interactions, ignore_index=True),
            pd.concat(sequences, ignore_index=True),
            pd.concat(impressions, ignore_index=True),
        )

    @cached_property
    def cooccurrences(self) -> tuple[np.ndarray, np.ndarray]:
        """`(pair_keys, weights)` for the pairs of ids within `COOCCURRENCE_WINDOW` timesteps.

        `pair_keys` holds `first_id * vocabulary_size + second_id`, sorted. `weights` has shape
        `(FOLD_COUNT + 1, pairs)`: the sum of 1 / distance, normalized by both ids' totals.
        """
        events = self.sequences.head(MAX_COOCCURRENCE_EVENTS)
        users, folds = events["user"].to_numpy(), events["fold"].to_numpy()
        ids, size = events["id"].to_numpy().astype(np.int64), self.vocabulary_size
        # A sentinel pair with weight 0 keeps the result non-empty.
        keys, key_folds, increments = (
            [np.zeros(1, np.int64)],
            [np.zeros(1, np.int64)],
            [np.zeros(1)],
        )
        for distance in range(1, COOCCURRENCE_WINDOW + 1):
            indices = np.flatnonzero(users[distance:] == users[:-distance])
            earlier_ids, later_ids = ids[indices], ids[indices + distance]
            for first_ids, second_ids in [(later_ids, earlier_ids), (earlier_ids, later_ids)]:
                keys.append(first_ids * size + second_ids)
                key_folds.append(folds[indices])
                increments.append(np.full(len(indices), 1 / distance))
        pair_keys, pair_indices = np.unique(np.concatenate(keys), return_inverse=True)
        fold_sums = np.zeros((FOLD_COUNT, len(pair_keys)), np.float32)
        np.add.at(
            fold_sums,
            (np.concatenate(key_folds), pair_indices),
            np.concatenate(increments, dtype=np.float32),
        )

        weights = compute_out_of_fold_sums(fold_sums)
        first_ids, second_ids = np.divmod(pair_keys, size)
        for fold_weights in weights:
            normalization = (np.bincount(first_ids, fold_weights, minlength=size) + 3) ** -0.42
            fold_weights *= normalization[first_ids] * normalization[second_ids]
        return pair_keys, weights
