"""The random requests of the model speed benchmarks, with full-length histories.

The peers' environment imports this module, so it depends only on NumPy.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

FULL_ITEM_COUNT = 846_811
"""The number of ads in the published `taobao-ads` log."""
CATEGORY_COUNT = 1000
SEQ_LENGTH = 50
BATCH_SIZE = 256
EMBEDDING_DIM = 64
CLICK_RATE = 0.05


@dataclass(frozen=True)
class Workload:
    histories: np.ndarray  # (request_count, SEQ_LENGTH) item ids
    candidates: np.ndarray  # (request_count, request_size) item ids
    labels: np.ndarray  # (request_count, request_size)

    @classmethod
    def generate(cls, item_count: int, request_size: int, impression_count: int) -> Self:
        rng, request_count = np.random.default_rng(0), impression_count // request_size
        histories = rng.integers(1, item_count, size=(request_count, SEQ_LENGTH))
        candidates = rng.integers(1, item_count, size=(request_count, request_size))
        labels = rng.random(candidates.shape) < CLICK_RATE
        return cls(histories, candidates, labels.astype(np.int8))

    def to_impressions(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return `(histories, candidates, labels)` with one row per impression, for the peers."""
        histories = np.repeat(self.histories, self.labels.shape[1], axis=0)
        return histories, self.candidates.ravel(), self.labels.ravel().astype(np.float32)


def get_categories(item_ids: np.ndarray) -> np.ndarray:
    return item_ids % (CATEGORY_COUNT - 1) + 1


def measure_seconds(function: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def measure_median_seconds(function: Callable[[], object], repeat_count: int) -> float:
    """Return the median duration of `repeat_count` calls that follow one warm-up call."""
    function()
    return float(np.median([measure_seconds(function) for _ in range(repeat_count)]))
