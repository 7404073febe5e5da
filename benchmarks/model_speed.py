"""Measures gati's training throughput and ranking latency, and prints the result as JSON.

python -m benchmarks.model_speed train MODEL ITEM_COUNT REQUEST_SIZE IMPRESSION_COUNT
python -m benchmarks.model_speed rank
python -m benchmarks.model_speed flops
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any, cast

import mlflow
import numpy as np
import pandas as pd
import pyarrow as pa
import requests
import tensorflow as tf
from deltalake import write_deltalake

from assets.storage.mlflow import open_registry, open_tracker
from ml.data.feature_store import FeatureStore, ShardCache
from ml.data.request_arrays import InputLayout
from ml.encoding import lists
from ml.encoding.encoder import Encoder
from ml.evaluation.results import EpochMetrics
from ml.schema import CANDIDATE, format_column_name
from ml.serving.scorer import Scorer
from ml.settings import ModelName, ModelSettings, TrainingSettings, build_model_config
from ml.tracking.packaging import log_model
from ml.tracking.registry import CHAMPION
from ml.training.loop import train_model
from pipeline.cli.options import select_dataset

from .id_encoder import build_id_encoder
from .measurement import GATI_EXECUTABLE
from .servers import HOST, find_free_port, retry_connection, run_server
from .workload import (
    BATCH_SIZE,
    CATEGORY_COUNT,
    EMBEDDING_DIM,
    FULL_ITEM_COUNT,
    Workload,
    get_categories,
    measure_median_seconds,
    measure_seconds,
)

PRESET, FEATURE_SET_ID = "taobao-ads", "benchmark"


def to_list_array(matrix: np.ndarray, value_type: pa.DataType | None = None) -> pa.Array:
    """Return one list per row of `matrix`."""
    values = pa.array(matrix.ravel())
    lengths = np.full(len(matrix), matrix.shape[1])
    return lists.build_list_array(values.cast(value_type or values.type), lengths)


def build_raw_requests(workload: Workload) -> pa.RecordBatch:
    columns = {}
    for group, item_ids in ((CANDIDATE, workload.candidates), ("events", workload.histories)):
        for field, ids in (("item", item_ids), ("category", get_categories(item_ids))):
            columns[format_column_name(group, field)] = to_list_array(ids, pa.string())
    return pa.record_batch(columns)


def write_features(
    path: Path, workload: Workload, encoder: Encoder, train_request_count: int
) -> FeatureStore:
    """Write a `features` table. Requests after the first `train_request_count` are validation."""
    request_ids = np.arange(len(workload.labels))
    partition = {"run": FEATURE_SET_ID, "age_group": "unknown", "shard": 0}
    columns = {
        **dict.fromkeys(["request_id", "user_key", "fold", "time"], request_ids),
        **{name: np.full(len(request_ids), value) for name, value in partition.items()},
        "label": to_list_array(workload.labels),
        "baseline": to_list_array(np.zeros(workload.labels.shape)),
        "split": np.where(request_ids < train_request_count, "train", "validation"),
    }
    table = pa.table(columns | encoder.encode(build_raw_requests(workload)))
    write_deltalake(path, table, partition_by=["run", "split", "age_group", "shard"])
    return FeatureStore(str(path), FEATURE_SET_ID)


def measure_training(
    directory: Path, name: ModelName, item_count: int, request_size: int, impression_count: int
) -> tuple[Scorer, float]:
    """Return the trained model and its training throughput in impressions per second.

    The time is the median of the epochs after the first, plus one read of the split from Delta.
    """
    encoder = build_id_encoder(item_count, CATEGORY_COUNT)
    workload = Workload.generate(item_count, request_size, impression_count + BATCH_SIZE)
    store = write_features(
        directory / "features", workload, encoder, impression_count // request_size
    )
    config = build_model_config(
        name,
        "paper",
        model=ModelSettings(embedding=EMBEDDING_DIM),
        training=TrainingSettings(epochs=4, batch=BATCH_SIZE),
    )
    epochs: list[EpochMetrics] = []
    scorer = train_model(store, encoder, config, directory, on_epoch_end=epochs.append)
    read_seconds = measure_seconds(
        lambda: ShardCache(store.read_arrays("train", InputLayout(encoder)), directory).close()
    )
    epoch_seconds = float(np.median([epoch.seconds for epoch in epochs[1:]]))
    return scorer, impression_count / (read_seconds + epoch_seconds)


def register_champion(scorer_directory: Path, home_path: Path) -> str:
    """Register a saved scorer as the champion of a new home, and return the model's URI."""
    selection = select_dataset(PRESET, home_path)
    selection.register()
    tracker, registry = open_tracker(selection.home, PRESET), open_registry(selection.home, PRESET)
    run_id = tracker.get_or_create_parent_run("ranking", "ranking")
    model_uri = log_model(scorer_directory, run_id, tracker.experiment_id)
    version = registry.create_version(model_uri, run_id, {})
    registry.set_alias(CHAMPION, version)
    return registry.get_location(version)


def measure_ranking(directory: Path) -> dict[str, float]:
    """Return the median latency from raw values, through MLflow's `predict` and `gati serve`."""
    scorer, _ = measure_training(directory, "gati-rs", FULL_ITEM_COUNT, 4, BATCH_SIZE)
    scorer.save(directory / "scorer")
    model = mlflow.pyfunc.load_model(register_champion(directory / "scorer", directory / "home"))
    records, large_records = (
        build_raw_requests(Workload.generate(FULL_ITEM_COUNT, size, size)).to_pylist()
        for size in (500, 5000)
    )
    in_process_seconds = measure_median_seconds(lambda: model.predict(pd.DataFrame(records)), 100)

    port = find_free_port()
    url = f"http://{HOST}:{port}"
    command = [GATI_EXECUTABLE, "serve", "--home", directory / "home", "--port", port]
    with run_server(command), requests.Session() as session:

        def post_records(rows: list[dict[str, Any]]) -> object:
            response = session.post(f"{url}/invocations", json={"dataframe_records": rows})
            return response.json()["predictions"]

        retry_connection(lambda: session.get(f"{url}/ping").raise_for_status())
        http_seconds = measure_median_seconds(lambda: post_records(records), 100)
        large_http_seconds = measure_median_seconds(lambda: post_records(large_records), 10)
    return {
        "in_process_ms": 1000 * in_process_seconds,
        "http_ms": 1000 * http_seconds,
        "http_5000_ms": 1000 * large_http_seconds,
    }


def measure_gigaflops() -> float:
    """Return the GFLOP/s of a float32 matrix multiplication."""
    size = 2048
    matrix = tf.random.normal([size, size])
    return 2 * size**3 / measure_median_seconds(lambda: matrix @ matrix, 9) / 1e9


def run_task(directory: Path, arguments: list[str]) -> object:
    match arguments:
        case ["train", name, *counts] if len(counts) == 3:
            return measure_training(directory, cast(ModelName, name), *map(int, counts))[1]
        case ["rank"]:
            return measure_ranking(directory)
        case ["flops"]:
            return measure_gigaflops()
    sys.exit(__doc__)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        print(json.dumps(run_task(Path(temporary_directory), sys.argv[1:])))
