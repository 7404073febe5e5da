"""Synthetic requests with a known signal, and a `features` table built from them without Spark."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from deltalake import write_deltalake

from ml.data.feature_store import FeatureStore
from ml.data.request_arrays import InputLayout, RequestArrays
from ml.encoding.encoder import Encoder
from ml.encoding.value_counts import count_values, fit_encoder
from ml.schema import History, Schema
from ml.settings import EncoderSettings, ModelSettings, TrainingSettings, build_model_config

SCHEMA = Schema(
    context={"city": "categorical"},
    candidate={"item": "id", "price": "numeric"},
    histories={"events": History(fields={"item": "id", "event": "categorical"}, length=8)},
)
ITEM_COUNT = 40
START_TIME = 1_700_000_000
PRICES = [0.01, 1e8, None, 20.0, 35.0]
PRICE_PROBABILITIES = [0.02, 0.02, 0.1, 0.43, 0.43]


def generate_requests(request_count=2400, seed=0, random_labels=False):
    """Generate one request per user.

    Each user's history has only even or only odd item ids, and nothing else reveals that parity.
    Even users click more, and all users click more on items of their own parity. With
    `random_labels`, the click probability is a constant 0.25 instead.
    """
    rng = np.random.default_rng(seed)
    rows = []
    for index in range(request_count):
        parity, time = index % 2, START_TIME + index * 600
        event_count = int(rng.integers(0, 9))
        items = rng.integers(ITEM_COUNT, size=rng.integers(1, 5))
        click_probability = 0.03 + 0.25 * (parity == 0) + 0.4 * (items % 2 == parity)
        labels = rng.random(len(items)) < (0.25 if random_labels else click_probability)
        price_indices = rng.choice(len(PRICES), len(items), p=PRICE_PROBABILITIES)
        event_items = 2 * rng.integers(ITEM_COUNT // 2, size=event_count) + parity
        rows.append(
            {
                "request_id": index,
                "user_key": index,
                "fold": index // 2 % 10,
                "split": _assign_split(index, request_count),
                "age_group": ["young", "elderly"][index // 2 % 2],
                "time": time,
                "label": labels.astype(int).tolist(),
                "baseline": [0.5] * len(items),
                "context__city": [None, "Linz", "西安"][index % 3],
                "candidate__item": list(map(str, items)),
                "candidate__price": [PRICES[price_index] for price_index in price_indices],
                "events__item": list(map(str, event_items)),
                "events__event": rng.choice(["view", "cart"], event_count).tolist(),
                "events__time": sorted((time - rng.integers(1, 10**6, event_count)).tolist()),
            }
        )
    return pa.RecordBatch.from_pylist(rows)


def _assign_split(index, request_count):
    if index < 0.7 * request_count:
        return "train"
    return "validation" if index < 0.85 * request_count else "test"


def select_split(requests, split):
    return requests.filter(pc.equal(requests["split"], split))


def build_encoder(requests, schema=SCHEMA, settings=None):
    value_counts = (
        pa.Table.from_batches(count_values(requests, schema))
        .group_by(["key", "text", "number"])
        .aggregate([("count", "sum")])
        .rename_columns({"count_sum": "count"})
    )
    return fit_encoder(value_counts, requests[:0], schema, settings or EncoderSettings())


def build_test_config(name, model=None, **training):
    """Configure a small model without signals, so that the network must use the history itself."""
    model_settings = {"signals": []}
    if name != "logistic":
        model_settings |= {"embedding": 8, "units": 8, "heads": 2, "head_size": 4, "hidden": [16]}
    training_settings = {
        "epochs": 5,
        "patience": 5,
        "batch": 64,
        "learning_rate": 0.01,
        "embedding_rate": 0.2,
    }
    return build_model_config(
        name,
        "default",
        model=ModelSettings(**model_settings | (model or {})),
        training=TrainingSettings(**training_settings | training),
    )


@dataclass
class SyntheticDataset:
    directory: Path
    requests: pa.RecordBatch
    encoder: Encoder
    store: FeatureStore

    @classmethod
    def create(cls, directory, requests=None, schema=SCHEMA):
        """Fit an encoder on `requests` and write their `features` table under `directory`."""
        if requests is None:
            requests = generate_requests()
        encoder = build_encoder(select_split(requests, "train"), schema)
        columns = {name: requests[name] for name in requests.schema.names if "__" not in name}
        columns["run"] = pa.repeat("test-run", len(requests))
        columns["shard"] = pa.array(requests["user_key"].to_numpy() // 20 % 2)
        write_deltalake(
            directory / "features",
            pa.table(columns | encoder.encode(requests)),
            partition_by=["run", "split", "age_group", "shard"],
        )
        store = FeatureStore(str(directory / "features"), "test-run")
        return cls(directory, requests, encoder, store)

    @property
    def layout(self):
        return InputLayout(self.encoder)

    def read_train_shards(self):
        return self.store.read_arrays("train", self.layout)

    def encode_arrays(self, requests):
        return RequestArrays.from_encoded(self.encoder.encode(requests), self.layout)

    def train_model(
        self, name="gati-rs", on_epoch_end=None, embeddings=None, model=None, **training
    ):
        from ml.training.loop import train_model  # Only tests that train need TensorFlow.

        config = build_test_config(name, model, **training)
        return train_model(
            self.store, self.encoder, config, self.directory, embeddings, on_epoch_end
        )
