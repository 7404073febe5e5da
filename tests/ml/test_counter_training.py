"""Training on counters, in a log whose items are all newer than the training split."""

import numpy as np
import pyarrow as pa
import pytest

from ml.encoding import lists
from ml.encoding.counters import build_counter_column, compute_counters
from ml.evaluation.importance import compute_importances
from ml.evaluation.metrics import compute_auc
from ml.schema import CounterSpec, Schema
from ml.serving.served_model import ServedModel
from tests.support.synthetic_requests import START_TIME, SyntheticDataset, select_split

ROW_COUNT, SOURCES = 6000, ["impressions", "clicks"]
SPECS = [
    CounterSpec(key=["user"], sources=SOURCES, windows=[86_400]),
    CounterSpec(key=["candidate__item"], sources=SOURCES, windows=[86_400], refresh_seconds=600),
]
SCHEMA = Schema(candidate={"item": "id"}, counters=SPECS)


def generate_requests(item_click_rates):
    """Each item is shown for a few hours, with one of `item_click_rates`."""
    rng, indices = np.random.default_rng(0), np.arange(ROW_COUNT)
    items = indices // 200 * 4 + rng.integers(4, size=ROW_COUNT)
    labels = (rng.random(ROW_COUNT) < rng.choice(item_click_rates, items.max() + 1)[items]).astype(
        np.int8
    )
    users, ones = rng.integers(200, size=ROW_COUNT), np.ones(ROW_COUNT, int)
    log = pa.table(
        {"time": START_TIME + 60 * indices, "user": users, "candidate__item": items.astype(str)}
        | {"impressions": ones, "clicks": labels}
    )
    user_counters, item_counters = (compute_counters(log, log, spec, "UTC") for spec in SPECS)
    return pa.record_batch(
        {
            "request_id": indices,
            "user_key": users,
            "fold": users % 10,
            "age_group": ["unknown"] * ROW_COUNT,
            "split": np.repeat(["train", "validation", "test"], [3600, 1200, 1200]),
            "time": log["time"].to_numpy(),
            "label": lists.build_list_array(labels, ones),
            "baseline": lists.build_list_array(pa.nulls(ROW_COUNT, pa.float64()), ones),
            "candidate__item": lists.build_list_array(items.astype(str), ones),
            SPECS[0].column: build_counter_column(user_counters),
            SPECS[1].column: build_counter_column(item_counters, ones),
        }
    )


@pytest.mark.parametrize(
    ("item_click_rates", "settings", "min_auc", "max_auc"),
    [
        pytest.param([0.1, 0.6], {}, 0.65, 1, id="counters rank new items"),
        pytest.param([0.3], {}, 0.45, 0.55, id="clicks that are noise"),
        pytest.param([0.1, 0.6], {"counters": False}, 0, 0.62, id="without counters"),
    ],
)
def test_auc_on_new_items(tmp_path, item_click_rates, settings, min_auc, max_auc):
    dataset = SyntheticDataset.create(tmp_path, generate_requests(item_click_rates), SCHEMA)
    scorer = dataset.train_model("logistic", model=settings)
    scorer.save(tmp_path / "scorer")
    assert ("item" in scorer.encoder.vocabularies) == bool(settings)

    features = next(dataset.store.read_tables("validation"))
    importances = compute_importances(scorer.score_arrays, scorer.layout, features)
    assert min_auc < 0.6 or importances[0].name == "counters: item"

    test = select_split(dataset.requests, "test")
    labels, served = lists.flatten_floats(test["label"]), ServedModel(tmp_path / "scorer")
    for requests in (test, test.drop_columns(SPECS[0].column)):
        assert min_auc < compute_auc(labels, lists.flatten_floats(served.score(requests))) < max_auc
