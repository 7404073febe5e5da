from dataclasses import replace
from typing import get_args

import numpy as np
import pytest

from ml.evaluation.metrics import compute_auc
from ml.settings import Signal
from ml.signals import Signals
from ml.signals.pairs import CandidateEventPairs
from tests.support.synthetic_requests import select_split

ALL_SIGNALS = list(get_args(Signal))


def compute_unscaled_signals(shards, layout, enabled_signals):
    """Return the first shard with out-of-fold signals, skipping the fitted standardization."""
    signals = Signals.fit(lambda: shards, layout, enabled_signals)
    for name, array in signals.arrays.items():
        if name.startswith("scale/"):
            array[:, 0], array[:, 1] = 0, 1
    return signals.transform_out_of_fold(shards[0])


def flip_fold_labels(shard, fold):
    is_in_fold = shard.folds[shard.candidates.segment_ids] == fold
    return replace(shard, labels=np.where(is_in_fold, 1 - shard.labels, shard.labels))


@pytest.mark.parametrize("signal", ALL_SIGNALS)
def test_training_signals_do_not_depend_on_labels_of_the_same_fold(dataset, signal):
    fold, shards = 3, list(dataset.read_train_shards())
    flipped_shards = [flip_fold_labels(shard, fold) for shard in shards]
    enabled_signals = [signal, "counts"] if signal == "summaries" else [signal]

    original = compute_unscaled_signals(shards, dataset.layout, enabled_signals)
    flipped = compute_unscaled_signals(flipped_shards, dataset.layout, enabled_signals)

    for group, block in original.blocks.items():
        is_in_fold = original.folds[block.segment_ids] == fold
        assert (block.dense[is_in_fold] == flipped.blocks[group].dense[is_in_fold]).all()
    other_folds_changed = (original.candidates.dense != flipped.candidates.dense).any()
    assert other_folds_changed == (signal != "matches")


def test_signals_do_not_depend_on_other_requests_in_the_batch(dataset):
    requests = select_split(dataset.requests, "test")
    signals = Signals.fit(dataset.read_train_shards, dataset.layout, ALL_SIGNALS)
    signals.drop_fold_statistics()
    all_arrays = signals.transform(dataset.encode_arrays(requests))
    for index in range(12):
        request_arrays = signals.transform(dataset.encode_arrays(requests[index : index + 1]))
        for group, block in all_arrays.blocks.items():
            expected = block.dense[block.get_row_indices(np.array([index]))]
            assert request_arrays.blocks[group].dense == pytest.approx(expected, abs=1e-4)


def test_mean_match_is_the_fraction_of_events_with_the_candidate_id(dataset):
    requests = dataset.requests[:200]
    arrays = dataset.encode_arrays(requests)
    click_rates = np.zeros((arrays.count_events().sum(), 0))
    pairs = CandidateEventPairs(arrays, dataset.layout, "events", np.arange(200), click_rates)
    expected = [
        row["events__item"].count(item) / max(len(row["events__item"]), 1)
        for row in requests.to_pylist()
        for item in row["candidate__item"]
    ]
    pooled = pairs.pool_affinities([pairs.compute_matches("item")])
    assert pooled[:, 0] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("signal", ["cooccurrence", "similarity"])
def test_affinities_identify_items_with_the_users_parity(dataset, signal):
    requests = select_split(dataset.requests, "test")
    arrays = dataset.encode_arrays(requests)
    signals = Signals.fit(dataset.read_train_shards, dataset.layout, [signal])
    first_signal_column = arrays.candidates.dense.shape[1]
    mean_affinity = signals.transform(arrays).candidates.dense[:, first_signal_column]
    has_same_parity = [
        int(item) % 2 == row["user_key"] % 2
        for row in requests.to_pylist()
        for item in row["candidate__item"]
    ]
    assert compute_auc(np.array(has_same_parity, int), mean_affinity) > 0.85
