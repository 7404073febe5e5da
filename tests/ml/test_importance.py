import numpy as np
import pyarrow as pa
import pytest

from ml.encoding.encoder import RESERVED_INDEX_COUNT
from ml.evaluation.importance import compute_importances, get_feature_group
from ml.schema import Feature


@pytest.mark.parametrize(
    ("group", "field", "expected"),
    [
        ("candidate", "price", "candidate__price"),
        ("events", "_age", "history: events"),
        ("context", "_events_last_day", "history: events"),
        ("context", "_hour_sin", "hour and weekday"),
    ],
)
def test_related_features_share_a_group(group, field, expected):
    assert get_feature_group(Feature(group, field, "numeric"), ["events"]) == expected


def test_only_the_groups_that_the_model_reads_are_important(dataset):
    parities = np.array([int(item) % 2 for item in dataset.encoder.vocabularies["item"].values])

    def score_arrays(requests):
        history, candidates = requests.histories[0], requests.candidates
        first_items = history.gather_padded(np.arange(len(requests)), history.ids)[:, 0, 0]
        user_parities, item_parities = (
            parities[ids - RESERVED_INDEX_COUNT] for ids in (first_items, candidates.ids[:, 0])
        )
        return (user_parities[candidates.segment_ids] == item_parities).astype(float)

    features = pa.concat_tables(dataset.store.read_tables("train"))
    importances = compute_importances(score_arrays, dataset.layout, features)
    assert {entry.name for entry in importances[:2]} == {"history: events", "candidate__item"}
    assert all(entry.auc_loss - entry.margin > 0.1 for entry in importances[:2])
    assert [entry.auc_loss for entry in importances[2:]] == [0, 0, 0]
