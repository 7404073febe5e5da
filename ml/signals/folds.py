"""Out-of-fold aggregation."""

import numpy as np

from ..schema import FOLD_COUNT

ALL_FOLDS = -1
"""The `fold_index` of the statistics that exclude no fold."""


def compute_out_of_fold_sums(fold_sums: np.ndarray) -> np.ndarray:
    """Sum over all folds but one, for each fold.

    Args:
        fold_sums: Shape `(FOLD_COUNT, ...)`.

    Returns:
        An array of shape `(FOLD_COUNT + 1, ...)`. Entry i excludes fold i and is rescaled to the
        size of the whole training split. Entry `ALL_FOLDS` is the total.
    """
    sums = np.empty((FOLD_COUNT + 1, *fold_sums.shape[1:]), np.float32)
    folds = np.expand_dims(np.arange(FOLD_COUNT), tuple(range(1, fold_sums.ndim)))
    for fold_index in range(FOLD_COUNT):
        # Subtracting the fold from the total would leak its labels through rounding error.
        other_folds_sum = fold_sums.sum(axis=0, where=folds != fold_index)
        sums[fold_index] = other_folds_sum * FOLD_COUNT / (FOLD_COUNT - 1)
    sums[ALL_FOLDS] = fold_sums.sum(axis=0)
    return sums
