"""Permutation importance: the AUC that is lost when a group of features is shuffled across rows."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from ..data.request_arrays import InputLayout, RequestArrays
from ..encoding import lists
from ..encoding.time_features import WINDOW_SECONDS
from ..records import Record
from ..schema import CANDIDATE, CONTEXT, Feature, format_column_name
from .metrics import Z_95, compute_auc_influence, compute_clustered_error

# The sample is scored once per group, so it shrinks as the number of groups grows.
_SCORED_ROW_BUDGET = 20_000
_MIN_SAMPLE_SIZE, _MAX_SAMPLE_SIZE = 400, 4000
_CANDIDATE_COUNT_COLUMN = format_column_name(CANDIDATE, "_count")


class FeatureImportance(Record):
    name: str
    feature_count: int
    auc_loss: float
    margin: float | None
    """The half-width of the 95% interval of `auc_loss`, clustered by user."""


def get_feature_group(feature: Feature, history_names: list[str]) -> str:
    """Return the name of the group of related features that `feature` is shuffled with."""
    if feature.group not in (CONTEXT, CANDIDATE):
        return f"history: {feature.group}"
    if not feature.field.startswith("_"):
        return feature.column
    for name in history_names:
        if feature.field in (f"_{name}_last_{window}" for window in WINDOW_SECONDS):
            return f"history: {name}"
    if feature.field.startswith(("_hour_", "_weekday_")):
        return "hour and weekday"
    return feature.column


def compute_importances(
    score_arrays: Callable[[RequestArrays], np.ndarray],
    layout: InputLayout,
    features: pa.Table,
    seed: int = 0,
) -> list[FeatureImportance]:
    """Return the importance of each group of features, highest first.

    Args:
        score_arrays: Returns one score per candidate.
        layout: The input columns of the model.
        features: Held-out rows of the `features` table, from which a bounded sample is drawn.
        seed: Seeds the sample and the permutation.

    Returns:
        An empty list if `features` lacks clicks or non-clicks.
    """
    encoder, rng = layout.encoder, np.random.default_rng(seed)
    groups: dict[str, list[list[str]]] = defaultdict(list)
    for feature in encoder.features:
        columns = encoder.list_encoded_columns(feature)
        if feature.group in layout.history_names:
            columns.append(format_column_name(feature.group, "_count"))
        groups[get_feature_group(feature, layout.history_names)].append(columns)
    for spec in encoder.requests.counters:
        groups[f"counters: {spec.name}"] = [[spec.column]] * len(spec.list_statistics())
    sample_size = np.clip(
        _SCORED_ROW_BUDGET // (len(groups) + 1), _MIN_SAMPLE_SIZE, _MAX_SAMPLE_SIZE
    )
    sample = _sample_impressions(features, layout, int(sample_size), rng)
    labels, user_keys = sample["label"].to_numpy(), sample["user_key"].to_numpy()

    def score_columns(columns: dict[str, pa.Array]) -> np.ndarray:
        return score_arrays(RequestArrays.from_encoded(columns, layout))

    reference = compute_auc_influence(labels, score_columns(sample))
    if reference is None:
        return []
    permutation, importances = rng.permutation(len(labels)), []
    for name, members in groups.items():
        names = {column for columns in members for column in columns}
        shuffled = {column: sample[column].take(permutation) for column in names}
        if result := compute_auc_influence(labels, score_columns(sample | shuffled)):
            error = compute_clustered_error(reference.influence - result.influence, user_keys)
            importances.append(
                FeatureImportance(
                    name=name,
                    feature_count=len(members),
                    auc_loss=reference.auc - result.auc,
                    margin=None if error is None else Z_95 * error,
                )
            )
    return sorted(importances, key=lambda importance: -importance.auc_loss)


def _sample_impressions(
    features: pa.Table, layout: InputLayout, sample_size: int, rng: np.random.Generator
) -> dict[str, pa.Array]:
    """Return the encoded columns of a sample in which each impression is its own request.

    Up to half are clicks. AUC does not depend on the class ratio, and is most precise at 1:1.
    """
    labels = lists.flatten_values(features["label"]).to_numpy()
    row_indices = np.concatenate(
        [rng.permutation(np.flatnonzero(labels == label))[: sample_size // 2] for label in (0, 1)]
    )
    request_indices = lists.compute_segment_ids(lists.get_lengths(features["label"]))[row_indices]
    sample = {
        "label": pa.array(labels[row_indices]),
        _CANDIDATE_COUNT_COLUMN: pa.array(np.ones(len(row_indices), np.int32)),
    }
    request_columns = [format_column_name(name, "_count") for name in layout.history_names]
    encoder = layout.encoder
    names = [name for feature in encoder.features for name in encoder.list_encoded_columns(feature)]
    for name in [*names, *encoder.requests.list_counter_columns()]:
        if name.startswith(format_column_name(CANDIDATE, "")):
            sample[name] = features[name].combine_chunks().flatten().take(row_indices)
        else:
            request_columns.append(name)
    for name in ["user_key", *request_columns]:
        sample[name] = features[name].take(request_indices).combine_chunks()
    return sample
