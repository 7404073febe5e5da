"""LightGBM on point-in-time counters, computed with pandas from a data set's CSV files.

python -m benchmarks.peers.lightgbm_counters DATA_DIRECTORY REFRESH_SECONDS

The cutoff of a user counter is the time of the request. The cutoff of an item counter is that time
rounded down to a multiple of REFRESH_SECONDS. Only rows strictly before the cutoff are counted, so
neither the label nor the other candidates of a request affect its features.
"""

import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import lightgbm
import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import roc_auc_score

HOUR, DAY = 3_600, 86_400
WINDOW_SECONDS = [600, HOUR, 6 * HOUR, DAY, 7 * DAY]
SMOOTHING_IMPRESSION_COUNT = 20
MAX_CONTEXT_CARDINALITY = 32
BUCKET_COUNT = 6
ROLE_COLUMNS = ["user_id", "item_id", "time", "clicked"]
# Chosen on the validation splits of ebnerd and kuairand.
MAX_NEGATIVES_PER_CLICK = 2.5
ENSEMBLE_PARAMETERS: list[dict[str, object]] = [
    {"num_leaves": 48, "extra_trees": True},
    {"num_leaves": 48, "subsample": 0.7, "subsample_freq": 1},
    {"num_leaves": 15, "subsample": 0.7, "subsample_freq": 1},
]
COMMON_PARAMETERS = {
    "objective": "binary",
    "metric": "auc",
    "learning_rate": 0.06,
    "min_child_samples": 50,
    "colsample_bytree": 0.2,
    "reg_lambda": 50,
    "max_bin": 63,
    "force_col_wise": True,
    "deterministic": True,
    "n_jobs": 1,
    "verbose": -1,
}

Features = dict[str, pd.Series]


@dataclass(frozen=True)
class ClickLog:
    """`impressions` is sorted by time. It and `events` are joined with the items' attributes."""

    impressions: pd.DataFrame
    events: pd.DataFrame | None
    item_keys: list[str]
    context_keys: list[str]
    validation_start: float
    test_start: float

    @classmethod
    def from_directory(cls, directory: Path) -> Self:
        tables = {path.stem: pd.read_csv(path) for path in directory.glob("*.csv")}
        impressions, events = tables["impressions"], tables.get("events")
        context_keys = [
            column
            for column in impressions.columns.drop(ROLE_COLUMNS)
            if impressions[column].nunique() <= MAX_CONTEXT_CARDINALITY
        ]
        item_keys = ["item_id"]
        if (items := tables.get("items")) is not None:
            for column in items.select_dtypes("number"):
                if not column.endswith("_id"):
                    buckets = pd.qcut(items[column], BUCKET_COUNT, labels=False, duplicates="drop")
                    items[f"{column}_bucket_id"] = buckets
            item_keys = [
                column
                for column in items
                if column.endswith("_id") or pd.api.types.is_string_dtype(items[column])
            ]
            impressions = impressions.join(items.set_index("item_id"), on="item_id")
            if events is not None:
                events = events.join(items.set_index("item_id"), on="item_id")
        if (users := tables.get("users")) is not None:
            impressions = impressions.join(users.set_index("user_id"), on="user_id")
        split = json.loads((directory / "split.json").read_text())
        return cls(
            impressions.sort_values("time", kind="stable", ignore_index=True),
            events,
            item_keys,
            context_keys,
            validation_start=pd.Timestamp(split["validation_from"], tz="UTC").timestamp(),
            test_start=pd.Timestamp(split["test_from"], tz="UTC").timestamp(),
        )

    def get_mask(self, split: Literal["train", "validation", "test"]) -> pd.Series:
        """Return whether each impression is in `split`."""
        start, end = {
            "train": (-np.inf, self.validation_start),
            "validation": (self.validation_start, self.test_start),
            "test": (self.test_start, np.inf),
        }[split]
        return self.impressions["time"].between(start, end, inclusive="left")


class Timeline:
    """Running totals of impressions, clicks and events for each value of `key_columns`."""

    def __init__(self, log: ClickLog, key_columns: list[str]) -> None:
        columns = [*key_columns, "time"]
        rows = log.impressions[columns].assign(impressions=1, clicks=log.impressions["clicked"])
        self.sources = ["impressions", "clicks"]
        if log.events is not None and all(column in log.events for column in key_columns):
            rows = pd.concat([rows, log.events[columns].assign(events=1)], ignore_index=True)
            self.sources.append("events")
        rows["key"] = rows.groupby(key_columns, dropna=False, sort=False).ngroup()
        self._impression_keys = rows["key"].iloc[: len(log.impressions)]

        rows = rows.sort_values("time", kind="stable")
        increments = rows[self.sources].fillna(0)
        times = pd.DataFrame(
            {name: rows["time"].where(increments[name] > 0) for name in increments}
        )
        last_times = times.groupby(rows["key"]).ffill()
        first_times = times.groupby(rows["key"]).transform("min").where(last_times.notna())
        self._states = pd.concat(
            [
                rows[["key", "time"]],
                increments.groupby(rows["key"]).cumsum(),
                first_times.add_prefix("first_"),
                last_times.add_prefix("last_"),
            ],
            axis=1,
        ).drop_duplicates(["key", "time"], keep="last")

    def get_states(self, cutoffs: pd.Series) -> pd.DataFrame:
        """Return the state of each impression's key strictly before its entry in `cutoffs`."""
        queries = pd.DataFrame({"key": self._impression_keys, "time": cutoffs})
        states = pd.merge_asof(
            queries, self._states, on="time", by="key", allow_exact_matches=False
        )
        return states.fillna(dict.fromkeys(self.sources, 0))


def compute_counters(log: ClickLog, key_columns: list[str], cutoffs: pd.Series) -> Features:
    """Return counts and smoothed click rates by window, and the ages of the first and last row."""
    timeline, times = Timeline(log, key_columns), log.impressions["time"]
    prior_click_rate = log.impressions["clicked"][log.get_mask("train")].mean()
    states = timeline.get_states(cutoffs)
    totals = states[timeline.sources]
    counts_by_window = {"total": totals} | {
        f"{seconds}s": totals - timeline.get_states(cutoffs - seconds)[timeline.sources]
        for seconds in WINDOW_SECONDS
    }
    features: Features = {}
    for window, counts in counts_by_window.items():
        features |= {f"{source}_{window}": counts[source] for source in timeline.sources}
        features[f"click_rate_{window}"] = (
            counts["clicks"] + SMOOTHING_IMPRESSION_COUNT * prior_click_rate
        ) / (counts["impressions"] + SMOOTHING_IMPRESSION_COUNT)
    for source in timeline.sources:
        features[f"{source}_first_age"] = times - states[f"first_{source}"]
        features[f"{source}_last_age"] = times - states[f"last_{source}"]
    prefix = "+".join(key_columns)
    return {f"{prefix}/{name}": values.astype(np.float32) for name, values in features.items()}


def build_features(log: ClickLog, refresh_seconds: int) -> pd.DataFrame:
    """Return one row for each of `log.impressions`."""
    times = log.impressions["time"]
    features = compute_counters(log, ["user_id"], times)
    for column in log.item_keys + log.context_keys:
        features |= compute_counters(log, ["user_id", column], times)
    refresh_times = times // refresh_seconds * refresh_seconds
    for column in log.item_keys:
        features |= compute_counters(log, [column], refresh_times)
    for column in log.context_keys:
        features |= compute_counters(log, ["item_id", column], refresh_times)

    # Trees approximate the ratio of two features poorly, so these are computed explicitly.
    for column in log.item_keys + log.context_keys:
        for name in ("impressions_last_age", "impressions_total", "clicks_total"):
            pair_name = f"user_id+{column}/{name}"
            features[f"{pair_name}_ratio"] = features[pair_name] / (features[f"user_id/{name}"] + 1)

    # These grow with the length of the log, so the test split's values are out of distribution.
    for key in ("user_id", *(f"user_id+{column}" for column in log.context_keys)):
        for source in ("impressions", "clicks", "events"):
            features.pop(f"{key}/{source}_total", None)
            features.pop(f"{key}/{source}_first_age", None)

    features["hour"] = times % DAY // HOUR
    id_columns = [column for column in log.impressions if column.endswith("_id")]
    attributes = log.impressions.drop(columns=[*ROLE_COLUMNS, *id_columns])
    text_columns = attributes.select_dtypes(exclude=["number", "bool"]).columns
    return attributes.astype(dict.fromkeys(text_columns, "category")).join(pd.DataFrame(features))


def train_ensemble(log: ClickLog, features: pd.DataFrame) -> Callable[[pd.DataFrame], np.ndarray]:
    """Train each model on its own sample of the non-clicks, with early stopping on validation.

    Returns:
        A function from features to click probabilities, corrected for the sampling.
    """
    labels = log.impressions["clicked"]
    train_mask, validation_mask = log.get_mask("train"), log.get_mask("validation")
    click_rate = labels[train_mask].mean()
    keep_fraction = min(1.0, MAX_NEGATIVES_PER_CLICK * click_rate / (1 - click_rate))
    models = []
    for seed, parameters in enumerate(ENSEMBLE_PARAMETERS):
        is_sampled = np.random.default_rng(seed).random(len(labels)) < keep_fraction
        sample_mask = train_mask & (is_sampled | (labels == 1))
        train = lightgbm.Dataset(features[sample_mask], labels[sample_mask])
        model = lightgbm.train(
            COMMON_PARAMETERS | parameters | {"seed": seed},
            train,
            num_boost_round=2000,
            valid_sets=[train.create_valid(features[validation_mask], labels[validation_mask])],
            callbacks=[lightgbm.early_stopping(40, verbose=False)],
        )
        models.append(model)

    def predict_probabilities(rows: pd.DataFrame) -> np.ndarray:
        logits = np.array([model.predict(rows, raw_score=True) for model in models])
        return expit(logits.mean(axis=0) + np.log(keep_fraction))

    return predict_probabilities


def main(data_directory: Path, refresh_seconds: int) -> None:
    log = ClickLog.from_directory(data_directory)
    features, labels = build_features(log, refresh_seconds), log.impressions["clicked"]
    predict_probabilities = train_ensemble(log, features)
    validation_mask, test_mask = log.get_mask("validation"), log.get_mask("test")
    validation_scores = predict_probabilities(features[validation_mask])
    test_scores = predict_probabilities(features[test_mask])
    result = {
        "validation_auc": roc_auc_score(labels[validation_mask], validation_scores),
        "test_auc": roc_auc_score(labels[test_mask], test_scores),
        "calibration": test_scores.mean() / labels[test_mask].mean(),
        "cpu_seconds": time.process_time(),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
