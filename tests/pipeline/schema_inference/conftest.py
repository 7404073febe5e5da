import numpy as np
import pandas as pd
import pytest

ITEM_COUNT = 150
USER_COUNT = 300
REQUEST_COUNT = 4000
REQUEST_SIZE = 4


@pytest.fixture
def items():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "item_id": range(ITEM_COUNT),
            "price": rng.integers(500, 9000, ITEM_COUNT),
            "appeal": rng.normal(size=ITEM_COUNT).round(3),
        }
    )


@pytest.fixture
def impressions(items):
    """Four days of requests, in which an item's `appeal` and `price` determine its click rate."""
    rng = np.random.default_rng(1)
    item_ids = np.concatenate(
        [rng.choice(ITEM_COUNT, REQUEST_SIZE, replace=False) for _ in range(REQUEST_COUNT)]
    )
    logits = (items["appeal"] - items["price"] / 6000 - 1).to_numpy()[item_ids]
    times = pd.date_range("2025-03-01", "2025-03-04 23:00", periods=REQUEST_COUNT).floor("s")
    return pd.DataFrame(
        {
            "user_id": rng.integers(USER_COUNT, size=REQUEST_COUNT).repeat(REQUEST_SIZE),
            "item_id": item_ids,
            "time": times.repeat(REQUEST_SIZE),
            "clicked": (rng.logistic(size=len(logits)) < logits).astype(int),
        }
    )
