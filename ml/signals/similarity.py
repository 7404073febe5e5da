"""Cosine similarities between the candidate and history events, from three truncated SVDs.

The factorized matrices are `cooccurrence` (id × id), `interaction` (user × id) and
`click_residual` (user × id). Low ranks capture coarse similarity, and high ranks fine similarity.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from ..schema import FOLD_COUNT
from .pairs import CandidateEventPairs
from .sequences import InteractionSample

RANKS = {"cooccurrence": (6, 16, 48, 192), "interaction": (32, 128), "click_residual": (16,)}
MAX_IDS = 40_000
"""Only this many of the most frequent ids get vectors."""


def fit_vectors(sample: InteractionSample) -> dict[str, np.ndarray]:
    """Return the id vectors of each matrix, shape `(FOLD_COUNT + 1, id_count, max_rank)`."""
    id_count = min(sample.vocabulary_size, MAX_IDS)
    pair_keys, weights = sample.cooccurrences
    first_ids, second_ids = np.divmod(pair_keys, sample.vocabulary_size)
    is_in_range = (first_ids < id_count) & (second_ids < id_count)
    interactions = sample.interactions[sample.interactions["id"] < id_count]
    impressions = sample.impressions[sample.impressions["id"] < id_count]
    vectors = {
        name: np.empty((FOLD_COUNT + 1, id_count, ranks[-1]), np.float32)
        for name, ranks in RANKS.items()
    }
    # The last `fold_index` matches no fold, so it excludes nothing.
    for fold_index in range(FOLD_COUNT + 1):
        pair_mask = is_in_range & (weights[fold_index] > 0)
        fold_interactions = interactions[interactions["fold"] != fold_index]
        fold_impressions = impressions[impressions["fold"] != fold_index]
        matrices = {
            "cooccurrence": sparse.csr_array(
                (weights[fold_index, pair_mask], (first_ids[pair_mask], second_ids[pair_mask])),
                (id_count, id_count),
            ),
            "interaction": _build_user_matrix(
                fold_interactions, np.ones(len(fold_interactions)), id_count
            ),
            "click_residual": _build_user_matrix(
                fold_impressions, _compute_click_residuals(fold_impressions), id_count
            ),
        }
        for name, matrix in matrices.items():
            vectors[name][fold_index] = _factorize_matrix(matrix, RANKS[name][-1])
    return {f"similarity/{name}/{sample.field}": array for name, array in vectors.items()}


def compute_affinities(
    pairs: CandidateEventPairs, field: str, fold_arrays: dict[str, np.ndarray]
) -> Iterator[np.ndarray]:
    """Yield similarities `(candidates, seq_length)` per matrix and rank, if `field` was fitted."""
    for name, ranks in RANKS.items():
        if (vectors := fold_arrays.get(f"similarity/{name}/{field}")) is not None:
            # A rank that is not below the vocabulary size adds no information.
            usable_ranks = [rank for rank in ranks if rank == ranks[0] or rank < len(vectors)]
            yield from pairs.compute_cosines(field, vectors, usable_ranks)


def _compute_click_residuals(impressions: pd.DataFrame) -> np.ndarray:
    """Return the labels minus the global mean, the smoothed id bias and the smoothed user bias."""
    residuals = impressions["label"] - impressions["label"].mean()
    for key in ("id", "user"):
        groups = residuals.groupby(impressions[key])
        residuals = residuals - groups.transform("sum") / (groups.transform("size") + 5)
    return residuals.to_numpy()


def _build_user_matrix(rows: pd.DataFrame, values: np.ndarray, id_count: int) -> sparse.csr_array:
    """Build a user × id matrix of `values`, normalized by user activity and id popularity."""
    user_indices, ids = pd.factorize(rows["user"])[0], rows["id"].to_numpy()
    user_counts = np.bincount(user_indices, minlength=1)
    id_counts = np.bincount(ids, minlength=id_count)
    normalized_values = values / user_counts[user_indices] ** 0.25 / id_counts[ids] ** 0.35
    return sparse.csr_array(
        (normalized_values.astype(np.float32), (user_indices, ids)), (len(user_counts), id_count)
    )


def _factorize_matrix(matrix: sparse.csr_array, rank: int) -> np.ndarray:
    """Return one vector of dimension `rank` per column of `matrix`; zero for an empty column."""
    _, singular_values, components = randomized_svd(
        matrix, min(rank, *matrix.shape), n_iter=4, random_state=0
    )
    is_nonempty = abs(matrix).sum(axis=0) > 0
    vectors = np.zeros((matrix.shape[1], rank), np.float32)
    vectors[:, : len(singular_values)] = (
        components.T * np.sqrt(singular_values) * is_nonempty[:, None]
    )
    return vectors
