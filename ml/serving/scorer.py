"""The inference path that evaluation and serving share: encoder, signals, network, calibration."""

from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from ..data.counter_scaler import CounterScaler
from ..data.request_arrays import InputLayout, RequestArrays
from ..encoding.encoder import Encoder
from ..evaluation.calibration import Calibration
from ..records import Record
from ..settings import ModelConfig
from ..signals import Signals
from .network import CompiledNetwork


class ModelMetadata(Record):
    config: ModelConfig
    dense_dims: dict[str, int]
    """The number of dense columns in each group, including signals."""
    calibration: Calibration
    best_epoch: int


class Scorer:
    """A trained model. `weights` is in the order of the Keras model's `get_weights()`."""

    def __init__(
        self,
        metadata: ModelMetadata,
        encoder: Encoder,
        signals: Signals,
        counter_scaler: CounterScaler,
        weights: list[np.ndarray],
    ) -> None:
        self.metadata, self.encoder, self.signals = metadata, encoder, signals
        self.counter_scaler = counter_scaler
        self.layout = InputLayout(encoder, metadata.config.model.inputs)
        self.network = CompiledNetwork(self.layout, metadata.config, metadata.dense_dims)
        self.network.model.set_weights(weights)

    def score_arrays(self, requests: RequestArrays) -> np.ndarray:
        """Return the click probability of each candidate, in the order of `requests`."""
        logits = self.network.predict_logits(
            self.counter_scaler.transform(self.signals.transform(requests))
        )
        return self.metadata.calibration.compute_probabilities(logits)

    def score_requests(self, requests: pa.RecordBatch) -> np.ndarray:
        """Encode and score rows that have the columns and types of the `requests` table."""
        encoded = self.encoder.encode(requests)
        return self.score_arrays(RequestArrays.from_encoded(encoded, self.layout))

    def save(self, directory: Path) -> None:
        """Write JSON and NumPy files, so that loading does not use pickle."""
        self.metadata.save(directory / "metadata.json")
        self.encoder.save(directory / "encoder.json")
        np.savez(directory / "signals.npz", allow_pickle=False, **self.signals.arrays)
        np.savez(directory / "counters.npz", allow_pickle=False, **self.counter_scaler.arrays)
        np.savez(directory / "weights.npz", *self.network.model.get_weights())

    @classmethod
    def load(cls, directory: Path) -> Self:
        metadata = ModelMetadata.load(directory / "metadata.json")
        encoder = Encoder.load(directory / "encoder.json")
        settings = metadata.config.model
        with np.load(directory / "signals.npz") as arrays:
            signals = Signals(InputLayout(encoder, settings.inputs), settings.signals, dict(arrays))
        with np.load(directory / "counters.npz") as arrays:
            counter_scaler = CounterScaler(encoder.requests.counters, dict(arrays))
        with np.load(directory / "weights.npz") as weights:
            return cls(metadata, encoder, signals, counter_scaler, list(weights.values()))
