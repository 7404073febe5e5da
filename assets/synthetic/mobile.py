"""The `taobao-mobile` layout: a training file and a test file, with both histories inline.

The production `score` depends on the candidate's position and on whether its age level matches
the user's. It ignores the user's preferred price level, which their click history reveals and
which has the largest effect for elderly users.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import expit

from ml.encoding import lists

from .ground_truth import GroundTruth, LabelSampler, Signal
from .writing import append_rows, write_dataset, write_header

CARDINALITIES = {"pos": 51, "pagenum": 51, "sex": 5, "price_level": 9, "age_level": 8, "bc_type": 3}
HISTORY_LENGTHS = {"exp": 50, "ipv": 30}
_AGE_FRACTIONS = np.array([3, 6, 9.5, 21, 21, 17, 12, 7, 3.5]) / 100
_TEST_USER_FRACTION = 0.27
_USERS_PER_CHUNK = 20_000
_HEADER = [
    *(f"user_{name}" for name in ("id", "os", "gender", "age_level", "purchase_level", "hour")),
    *(f"cand_item_{field}" for field in CARDINALITIES),
    *(f"{history}_item_{field}_seq" for history in HISTORY_LENGTHS for field in CARDINALITIES),
    "label",
    "score",
]


def generate_logs(
    output_directory: Path, user_count: int, seed: int = 0, *, signal: Signal = "full"
) -> GroundTruth:
    """Write the two files and `truth.json`. The same arguments give the same bytes.

    Args:
        output_directory: The destination. Only generated files are overwritten.
        user_count: The number of users in both files together.
        seed: The random seed.
        signal: The inputs that the click probability depends on.
    """

    def write_logs(directory: Path) -> GroundTruth:
        rng = np.random.default_rng(seed)
        sampler = LabelSampler(rng)
        test_user_count = int(user_count * _TEST_USER_FRACTION)
        user_ranges = {"train": (test_user_count, user_count), "test": (0, test_user_count)}
        for split, (start, stop) in user_ranges.items():
            path = directory / f"Part1-taobao_open_mcc_{split}.csv"
            write_header(path, ",".join(_HEADER))
            for chunk_start in range(start, stop, _USERS_PER_CHUNK):
                ids = np.arange(chunk_start, min(chunk_start + _USERS_PER_CHUNK, stop)) + 1
                _write_rows(path, split, ids, signal, sampler, rng)
        return sampler.compute_ground_truth(test_partition="test")

    return write_dataset(output_directory, write_logs)


def _write_rows(
    path: Path,
    split: str,
    ids: np.ndarray,
    signal: Signal,
    sampler: LabelSampler,
    rng: np.random.Generator,
) -> None:
    user_count = len(ids)
    age_levels = rng.choice(9, user_count, p=_AGE_FRACTIONS)
    preferred_prices = rng.integers(1, 9, user_count)
    operating_systems, genders = rng.integers(3, size=(2, user_count))
    purchase_levels = rng.integers(9, size=user_count)
    hours = rng.integers(25, size=user_count)
    user_columns = [ids, operating_systems, genders, age_levels, purchase_levels, hours]
    history_columns = [
        *_sample_history(preferred_prices, HISTORY_LENGTHS["exp"], 0.0, rng),
        *_sample_history(preferred_prices, HISTORY_LENGTHS["ipv"], 0.7, rng),
    ]

    user_indices = lists.compute_segment_ids(rng.geometric(1 / 1.7, user_count))
    row_count = len(user_indices)
    row_ages, row_preferences = age_levels[user_indices], preferred_prices[user_indices]
    candidate = {field: rng.integers(size, size=row_count) for field, size in CARDINALITIES.items()}
    candidate["price_level"] = np.where(
        rng.random(row_count) < 0.25, row_preferences, candidate["price_level"]
    )

    is_age_match = abs(candidate["age_level"] - row_ages) <= 1
    production_logits = -2.6 - 0.02 * candidate["pos"] + 0.6 * is_age_match
    is_preferred = candidate["price_level"] == row_preferences
    preference_logits = is_preferred * np.where(row_ages >= 6, 2.0, 1.5)
    if signal == "none":
        logits = np.full(row_count, -2.4)
    elif signal == "history":
        logits = preference_logits - 3
    else:
        logits = production_logits + preference_logits
    labels = sampler.sample_labels(logits, np.full(row_count, split))
    scores = expit(production_logits + 0.7 + rng.normal(0, 0.1, row_count)).round(6)
    append_rows(
        path,
        *(values[user_indices] for values in user_columns),
        *candidate.values(),
        *(values.take(user_indices) for values in history_columns),
        labels,
        scores,
    )


def _sample_history(
    preferred_prices: np.ndarray, length: int, preferred_fraction: float, rng: np.random.Generator
) -> list[pa.Array]:
    """Return a column per field, with each user's events as a quoted, zero-padded list."""
    user_count = len(preferred_prices)
    shape = (user_count, length)
    mask = np.arange(length) < rng.integers(length + 1, size=(user_count, 1))
    events = {field: rng.integers(size, size=shape) for field, size in CARDINALITIES.items()}
    events["price_level"] = np.where(
        rng.random(shape) < preferred_fraction, preferred_prices[:, None], rng.integers(1, 9, shape)
    )
    columns = []
    for values in events.values():
        texts = pa.array(np.where(mask, values, 0).ravel()).cast(pa.string())
        joined = pc.binary_join(lists.build_list_array(texts, np.full(user_count, length)), ",")
        columns.append(pc.binary_join_element_wise('"', joined, '"', ""))
    return columns
