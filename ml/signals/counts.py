"""Count features of each candidate id: impressions, clicks, users, click rate and event types."""

from collections.abc import Iterable
from enum import IntEnum

import numpy as np
import pandas as pd
from scipy.special import logit

from ..data.request_arrays import InputLayout, RequestArrays
from ..encoding.encoder import MEAN_IMPUTED_INDEX, RESERVED_INDEX_COUNT, UNKNOWN_INDEX
from ..schema import CANDIDATE, FOLD_COUNT
from .folds import ALL_FOLDS, compute_out_of_fold_sums
from .pairs import encode_event_types
from .sequences import collect_unique_interactions

PRIOR_CLICK_COUNT = 3
PRIOR_EVENT_COUNT = 10
RECENT_FRACTION = 0.25
MIN_EMBEDDING_IMPRESSIONS = 200
"""An id with fewer training impressions is embedded as unknown."""

# The last columns of a feature table are for candidates only. They start with log(1 + impressions).
_CANDIDATE_ONLY_COLUMN_COUNT = 4
_LOG_IMPRESSIONS_COLUMN = -_CANDIDATE_ONLY_COLUMN_COUNT


class _Counter(IntEnum):
    IMPRESSIONS = 0
    CLICKS = 1
    RECENT_IMPRESSIONS = 2
    RECENT_CLICKS = 3
    USERS = 4


def fit_counts(shards: Iterable[RequestArrays], layout: InputLayout) -> dict[str, np.ndarray]:
    """Return a table `(FOLD_COUNT + 1, vocabulary_size, features)` for each candidate field."""
    fields = layout.list_vocabularies(CANDIDATE)
    counters = {
        field: np.zeros((FOLD_COUNT, layout.get_vocabulary_size(field), len(_Counter)), np.float32)
        for field in fields
    }
    event_counts: dict[str, np.ndarray] = {}
    recent_start_time = None
    for shard in shards:
        segment_ids = shard.candidates.segment_ids
        if recent_start_time is None:
            recent_start_time = np.quantile(shard.times[segment_ids], 1 - RECENT_FRACTION)
        is_recent = shard.times[segment_ids] >= recent_start_time
        increments = {
            _Counter.IMPRESSIONS: np.ones_like(shard.labels),
            _Counter.CLICKS: shard.labels,
            _Counter.RECENT_IMPRESSIONS: is_recent,
            _Counter.RECENT_CLICKS: is_recent * shard.labels,
        }
        for column_index, field in enumerate(fields):
            indices = (shard.folds[segment_ids], shard.candidates.ids[:, column_index])
            for counter, increment in increments.items():
                np.add.at(counters[field][..., counter], indices, increment.astype(np.float32))
            interactions = collect_unique_interactions(shard, layout, field)
            user_counts = counters[field][..., _Counter.USERS]
            np.add.at(user_counts, (interactions["fold"], interactions["id"]), np.float32(1))
            _accumulate_event_counts(event_counts, shard, layout, field)
    return {
        f"counts/{field}": _build_feature_table(counters[field], event_counts.get(field))
        for field in fields
    }


def lookup_features(
    arrays: dict[str, np.ndarray],
    layout: InputLayout,
    group: str,
    ids: np.ndarray,
    fold_indices: np.ndarray,
) -> np.ndarray:
    """Look up the count features of each row of `ids`.

    Args:
        arrays: The output of `fit_counts`.
        layout: The input columns.
        group: `CANDIDATE` or a history. Histories get fewer features, for token fields only.
        ids: The group's ids, shape `(rows, fields)`.
        fold_indices: The fold to exclude for each row, or `ALL_FOLDS`.

    Returns:
        An array of shape `(rows, features)`. Its first column, if any, is a click rate.
    """
    columns = [np.empty((len(ids), 0), np.float32)]
    for column_index, field in enumerate(layout.list_vocabularies(group)):
        table = arrays.get(f"counts/{field}")
        if table is None:
            continue
        if group == CANDIDATE:
            columns.append(table[fold_indices, ids[:, column_index]])
        elif field in layout.token_fields:
            event_table = table[..., :-_CANDIDATE_ONLY_COLUMN_COUNT]
            columns.append(event_table[fold_indices, ids[:, column_index]])
    return np.hstack(columns)


def mask_rare_ids(
    arrays: dict[str, np.ndarray], layout: InputLayout, group: str, ids: np.ndarray
) -> np.ndarray:
    """Replace rare ids with `UNKNOWN_INDEX`, so that only their count features represent them.

    This prevents label leakage. With its own embedding, a rare id's total clicks could be
    memorized, and the total minus the out-of-fold count reveals the training row's label.
    """
    ids = ids.copy()
    for column_index, field in enumerate(layout.list_vocabularies(group)):
        if (table := arrays.get(f"counts/{field}")) is not None:
            field_ids = ids[:, column_index]
            log_impressions = table[ALL_FOLDS, field_ids, _LOG_IMPRESSIONS_COLUMN]
            is_rare = log_impressions < np.log1p(MIN_EMBEDDING_IMPRESSIONS)
            field_ids[(field_ids >= RESERVED_INDEX_COUNT) & is_rare] = UNKNOWN_INDEX
    return ids


def _accumulate_event_counts(
    event_counts: dict[str, np.ndarray], shard: RequestArrays, layout: InputLayout, field: str
) -> None:
    """Add each distinct (user, id, event type) of a history to `event_counts[field]` once."""
    for name, history in zip(layout.history_names, shard.histories, strict=True):
        fields = layout.list_vocabularies(name)
        if field not in fields or "event" not in fields:
            continue
        segment_ids, ids = history.segment_ids, history.ids[:, fields.index(field)]
        events = pd.DataFrame(
            {
                "user": shard.user_keys[segment_ids],
                "id": ids,
                "event": history.ids[:, fields.index("event")],
            }
        )
        unique_rows = np.flatnonzero(~events.duplicated())
        event_types = encode_event_types(layout, name, history.ids[unique_rows])
        if field not in event_counts:
            shape = (FOLD_COUNT, layout.get_vocabulary_size(field), event_types.shape[1])
            event_counts[field] = np.zeros(shape, np.float32)
        indices = (shard.folds[segment_ids[unique_rows]], ids[unique_rows])
        np.add.at(event_counts[field], indices, event_types)


def _build_feature_table(counters: np.ndarray, event_counts: np.ndarray | None) -> np.ndarray:
    """Convert per-fold counts to out-of-fold features."""
    sums = compute_out_of_fold_sums(counters)
    # An unknown id gets the features of an id without impressions, which occur out of fold.
    sums[:, UNKNOWN_INDEX] = 0
    impressions, clicks = sums[..., _Counter.IMPRESSIONS], sums[..., _Counter.CLICKS]
    recent_impressions = sums[..., _Counter.RECENT_IMPRESSIONS]
    recent_clicks = sums[..., _Counter.RECENT_CLICKS]

    prior_rate = (clicks.sum(1, keepdims=True) + 1) / (impressions.sum(1, keepdims=True) + 2)
    prior_weight = PRIOR_CLICK_COUNT / np.minimum(prior_rate, 1 - prior_rate)
    click_rate = (clicks + prior_weight * prior_rate) / (impressions + prior_weight)
    recent_rate = (recent_clicks + prior_weight * click_rate) / (recent_impressions + prior_weight)

    shared_columns = [logit(click_rate) - logit(prior_rate), np.log1p(sums[..., _Counter.USERS])]
    if event_counts is not None:
        residuals = _compute_event_type_residuals(compute_out_of_fold_sums(event_counts))
        shared_columns.extend(np.moveaxis(residuals, -1, 0))
    candidate_only_columns = [
        np.log1p(impressions),
        np.log1p(clicks),
        np.log1p(recent_clicks),
        logit(recent_rate) - logit(click_rate),
    ]
    table = np.stack(shared_columns + candidate_only_columns, axis=-1)
    weights = impressions / impressions.sum(1, keepdims=True).clip(1)
    table[:, MEAN_IMPUTED_INDEX] = np.vecmat(weights, table)
    return table


def _compute_event_type_residuals(event_counts: np.ndarray) -> np.ndarray:
    """Return each type's smoothed fraction of an id's events, minus its fraction of all events."""
    event_counts[:, UNKNOWN_INDEX] = 0
    type_totals = event_counts.sum(1, keepdims=True)
    overall_fractions = type_totals / event_counts.sum((1, 2), keepdims=True).clip(1)
    id_totals = event_counts.sum(2, keepdims=True)
    return (event_counts - id_totals * overall_fractions) / (id_totals + PRIOR_EVENT_COUNT)
