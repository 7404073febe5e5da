"""Exports a feature set for the peers, with one row per impression.

python -m benchmarks.export DATASET HOME OUTPUT.npz

The feature set is that of the data set's newest test day. Array names are `<split>/<column>`.
`dense` holds gati's numeric features and signals, for LightGBM. The id columns are for
DeepCTR-Torch, which requires the names `hist_<field>` and `seq_length`.
"""

import sys
from pathlib import Path
from typing import get_args

import numpy as np

from assets.features.feature_sets import load_encoder
from assets.features.records import FeatureSet
from assets.orchestration.io_manager import find_newest_partition
from assets.storage.delta import FEATURES
from ml.data.batches import build_batch
from ml.data.feature_store import FeatureStore, Split
from ml.data.request_arrays import InputLayout, RequestArrays
from ml.schema import CANDIDATE, CONTEXT
from ml.signals import Signals
from pipeline.cli.options import select_existing_dataset


def flatten_requests(requests: RequestArrays, layout: InputLayout) -> dict[str, np.ndarray]:
    """Return the columns of `requests`, with the context and history repeated per candidate."""
    batch = build_batch(requests, np.arange(len(requests)))
    context, candidates, request_index = batch[CONTEXT], batch[CANDIDATE], batch["request_index"]
    history, history_name = batch["histories"][0], layout.history_names[0]
    columns = {
        "label": requests.labels,
        "seq_length": history["length"][request_index],
        "dense": np.hstack([context["dense"][request_index], candidates["dense"]]),
    }
    for group, ids in ((CONTEXT, context["ids"][request_index]), (CANDIDATE, candidates["ids"])):
        columns.update(zip(layout.list_vocabularies(group), ids.T, strict=True))
    max_seq_length = layout.encoder.requests.histories[history_name].length
    for index, field in enumerate(layout.list_vocabularies(history_name)):
        ids = history["ids"][request_index, :, index]
        columns[f"hist_{field}"] = np.pad(ids, [(0, 0), (0, max_seq_length - ids.shape[1])])
    return columns


def export_features(dataset: str, home: Path, output_path: Path) -> None:
    selection = select_existing_dataset(dataset, home)
    outputs = selection.directory.outputs
    feature_set = FeatureSet.load(outputs / find_newest_partition(outputs) / f"{FEATURES}.json")
    store = FeatureStore(selection.store.get_uri(FEATURES), feature_set.id)
    layout = InputLayout(load_encoder(selection.directory, feature_set))
    signals = Signals.fit(
        lambda: store.read_arrays("train", layout), layout, selection.config.model.signals
    )
    arrays = {}
    for split in get_args(Split):
        transform = signals.transform_out_of_fold if split == "train" else signals.transform
        shards = [
            flatten_requests(transform(shard), layout) for shard in store.read_arrays(split, layout)
        ]
        for column in shards[0]:
            arrays[f"{split}/{column}"] = np.concatenate([shard[column] for shard in shards])
    np.savez(output_path, allow_pickle=False, **arrays)


if __name__ == "__main__":
    export_features(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
