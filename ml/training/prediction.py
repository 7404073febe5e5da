"""Batch prediction on a split of the `features` table, and feature importance."""

import numpy as np
import pandas as pd

from ..data.feature_store import FeatureStore, Split
from ..evaluation.importance import FeatureImportance, compute_importances
from ..serving.scorer import Scorer


def predict_split(scorer: Scorer, store: FeatureStore, split: Split) -> pd.DataFrame:
    """Return `store.read_examples(split)` with the click probabilities in a `score` column."""
    scores = [scorer.score_arrays(shard) for shard in store.read_arrays(split, scorer.layout)]
    examples = store.read_examples(split, scorer.encoder.position_feature)
    return examples.assign(score=np.concatenate(scores))


def compute_validation_importances(scorer: Scorer, store: FeatureStore) -> list[FeatureImportance]:
    """Sample from the first validation shard, which holds a random subset of the users."""
    shard = next(store.read_tables("validation"))
    return compute_importances(scorer.score_arrays, scorer.layout, shard)
