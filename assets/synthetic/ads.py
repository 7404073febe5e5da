"""The `taobao-ads` layout: four files, with the irregularities of the published ones.

Each user has a few preferred categories, which only their events reveal. Ads of those categories
have a higher click rate, most of all for elderly users. A high price lowers the click rate of
elderly users and raises that of young users.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from ml.encoding import lists

from .ground_truth import GroundTruth, LabelSampler, Signal
from .writing import append_rows, write_dataset, write_header

FIRST_DAY = np.datetime64("2017-05-06")
START_TIME = 1_494_000_000  # Midnight of FIRST_DAY in Asia/Shanghai.
SECONDS_PER_DAY = 86_400
HISTORY_DAYS = 14
PREFERRED_CATEGORY_COUNT = 3
_AGE_FRACTIONS = np.array([501, 65_568, 189_617, 307_340, 261_751, 214_462, 22_529]) / 1_061_768
_PLACEMENT_IDS = pa.array(["430548_1007", "430539_1007"])
_EVENT_TYPES = pa.array(["pv", "cart", "fav", "buy"])
_ROWS_PER_CHUNK = 2_000_000
_IMPRESSIONS_PER_USER = 25
_ADS_FILE = "ad_feature.csv"
_USERS_FILE = "user_profile.csv"
_EVENTS_FILE = "behavior_log.csv"
_IMPRESSIONS_FILE = "raw_sample.csv"
_HEADERS = {
    _ADS_FILE: "adgroup_id,cate_id,campaign_id,customer,brand,price",
    _USERS_FILE: (
        "userid,cms_segid,cms_group_id,final_gender_code,age_level,pvalue_level,shopping_level,"
        "occupation,new_user_class_level "
    ),
    _EVENTS_FILE: "user,time_stamp,btag,cate,brand",
    _IMPRESSIONS_FILE: "user,time_stamp,adgroup_id,pid,nonclk,clk",
}


@dataclass(frozen=True)
class _Catalog:
    """Ad `i` is in category `i % category_count`."""

    category_count: int
    price_z_scores: np.ndarray
    logit_biases: np.ndarray


@dataclass(frozen=True)
class _Users:
    ids: np.ndarray
    age_levels: np.ndarray
    preferred_categories: np.ndarray


def generate_logs(
    output_directory: Path,
    user_count: int,
    seed: int = 0,
    *,
    day_count: int = 8,
    events_per_user: int = 100,
    signal: Signal = "full",
    heavy_user_event_count: int = 0,
) -> GroundTruth:
    """Write the four files and `truth.json`. The same arguments give the same bytes.

    Args:
        output_directory: The destination. Only generated files are overwritten.
        user_count: The number of users.
        seed: The random seed.
        day_count: The number of days with impressions.
        events_per_user: The mean number of events per user.
        signal: The inputs that the click probability depends on.
        heavy_user_event_count: If not 0, the number of events of the first user.
    """

    def write_logs(directory: Path) -> GroundTruth:
        rng = np.random.default_rng(seed)
        sampler = LabelSampler(rng)
        for name, header in _HEADERS.items():
            write_header(directory / name, header)
        catalog = _write_catalog(directory / _ADS_FILE, user_count, rng)
        chunk_size = max(_ROWS_PER_CHUNK // (events_per_user + _IMPRESSIONS_PER_USER), 1)
        for start in range(0, user_count, chunk_size):
            ids = np.arange(start, min(start + chunk_size, user_count)) + 1
            users = _write_users(directory / _USERS_FILE, ids, catalog, rng)
            event_counts = (events_per_user * rng.lognormal(-0.32, 0.8, len(ids))).astype(int) + 1
            if heavy_user_event_count and start == 0:
                event_counts[0] = heavy_user_event_count
            _write_events(directory / _EVENTS_FILE, users, event_counts, catalog, day_count, rng)
            _write_impressions(
                directory / _IMPRESSIONS_FILE, users, catalog, day_count, signal, sampler, rng
            )
        last_day = FIRST_DAY + np.timedelta64(day_count - 1, "D")
        return sampler.compute_ground_truth(test_partition=str(last_day))

    return write_dataset(output_directory, write_logs)


def _write_catalog(path: Path, user_count: int, rng: np.random.Generator) -> _Catalog:
    category_count = int(np.clip(user_count // 100, 20, 6000))
    ad_count = category_count * max(int(0.74 * user_count) // category_count, 5)
    categories = np.arange(ad_count) % category_count
    price_z_scores = rng.normal(size=ad_count)
    prices = (139 * np.exp(1.2 * price_z_scores)).round(2)
    prices[:2] = 0.01, 99_999_999  # The published extremes.
    is_brand_missing = rng.random(ad_count) < 0.29
    brands = np.where(is_brand_missing, "NULL", _sample_brands(categories, rng).astype(str))
    campaigns, customers = rng.integers(1, ad_count // np.array([[2], [3]]), size=(2, ad_count))
    append_rows(path, np.arange(ad_count) + 1, categories + 1, campaigns, customers, brands, prices)
    logit_biases = rng.normal(0, 0.3, category_count)[categories]
    return _Catalog(category_count, price_z_scores.clip(-2, 2), logit_biases)


def _write_users(
    path: Path, ids: np.ndarray, catalog: _Catalog, rng: np.random.Generator
) -> _Users:
    """Write the profiles. The 7% of users without a profile have the age level -1."""
    has_profile = rng.random(len(ids)) >= 0.07
    age_levels = np.where(has_profile, rng.choice(7, len(ids), p=_AGE_FRACTIONS), -1)
    profile_count = int(has_profile.sum())

    def sample_levels(low: int, high: int, missing_fraction: float = 0.0) -> pa.Array:
        levels = rng.integers(low, high + 1, profile_count)
        return pa.array(levels, mask=rng.random(profile_count) < missing_fraction)

    consumption_levels = sample_levels(1, 3, 0.54)
    shopping_levels = sample_levels(1, 3)
    occupations = sample_levels(0, 1)
    city_levels = sample_levels(1, 4, 0.32)
    segments = sample_levels(0, 96)
    groups = sample_levels(0, 12)
    genders = sample_levels(1, 2)
    append_rows(
        path,
        ids[has_profile],
        segments,
        groups,
        genders,
        age_levels[has_profile],
        consumption_levels,
        shopping_levels,
        occupations,
        city_levels,
    )
    preferred = rng.integers(catalog.category_count, size=(len(ids), PREFERRED_CATEGORY_COUNT))
    return _Users(ids, age_levels, preferred)


def _write_events(
    path: Path,
    users: _Users,
    event_counts: np.ndarray,
    catalog: _Catalog,
    day_count: int,
    rng: np.random.Generator,
) -> None:
    """Write shuffled events. As published, 7% are duplicated and 0.02% have a corrupt time."""
    user_indices = lists.compute_segment_ids(event_counts)
    row_count = len(user_indices)
    categories = _sample_categories(users.preferred_categories[user_indices], 0.85, catalog, rng)
    times = START_TIME + rng.integers(
        -HISTORY_DAYS * SECONDS_PER_DAY, day_count * SECONDS_PER_DAY, row_count
    )
    is_corrupt = rng.random(row_count) < 2e-4
    times = np.where(is_corrupt, rng.integers(-(2**31), 2**31 - 10**8, row_count), times)
    type_indices = rng.choice(4, row_count, p=[0.95, 0.025, 0.0125, 0.0125])
    brands = _sample_brands(categories, rng)
    copy_counts = np.where(rng.random(row_count) < 0.07, 2, 1)
    rows = rng.permutation(np.repeat(np.arange(row_count), copy_counts))
    append_rows(
        path,
        users.ids[user_indices[rows]],
        times[rows],
        _EVENT_TYPES.take(type_indices[rows]),
        categories[rows] + 1,
        brands[rows],
    )


def _write_impressions(
    path: Path,
    users: _Users,
    catalog: _Catalog,
    day_count: int,
    signal: Signal,
    sampler: LabelSampler,
    rng: np.random.Generator,
) -> None:
    request_counts = np.ceil(rng.lognormal(1.4, 0.9, len(users.ids)) * day_count / 8).astype(int)
    request_users = lists.compute_segment_ids(request_counts)
    request_count = len(request_users)
    request_indices = lists.compute_segment_ids(rng.integers(1, 7, request_count))
    seconds = rng.integers(day_count * SECONDS_PER_DAY, size=request_count)[request_indices]
    placements = rng.integers(2, size=request_count)[request_indices]
    user_indices = request_users[request_indices]
    categories = _sample_categories(users.preferred_categories[user_indices], 0.3, catalog, rng)
    ad_count = len(catalog.logit_biases)
    indices_in_category = rng.integers(ad_count // catalog.category_count, size=len(user_indices))
    ad_indices = categories + catalog.category_count * indices_in_category
    # An ad that appears twice in a request would be a duplicate row.
    _, unique_rows = np.unique(request_indices * ad_count + ad_indices, return_index=True)
    rows = rng.permutation(unique_rows)
    user_indices, placements, seconds, categories, ad_indices = (
        values[rows] for values in (user_indices, placements, seconds, categories, ad_indices)
    )

    is_preferred = (users.preferred_categories[user_indices] == categories[:, None]).any(axis=1)
    age_levels = users.age_levels[user_indices]
    # 1 for elderly, -1 for young, and 0 for middle-aged or unknown.
    age_effect = np.select([age_levels >= 5, age_levels >= 3, age_levels >= 0], [1, 0, -1], 0)
    if signal == "none":
        logits = np.full(len(rows), -2.9)
    elif signal == "history":
        logits = -4.0 + 2.0 * is_preferred
    else:
        logits = (
            -4.1
            + (1.9 + 0.3 * age_effect) * is_preferred
            - 0.4 * age_effect * catalog.price_z_scores[ad_indices]
            + catalog.logit_biases[ad_indices]
            + 0.2 * placements
        )
    days = FIRST_DAY + (seconds // SECONDS_PER_DAY).astype("timedelta64[D]")
    labels = sampler.sample_labels(logits, days)
    append_rows(
        path,
        users.ids[user_indices],
        START_TIME + seconds,
        ad_indices + 1,
        _PLACEMENT_IDS.take(placements),
        1 - labels,
        labels,
    )


def _sample_categories(
    preferred_categories: np.ndarray,
    preferred_fraction: float,
    catalog: _Catalog,
    rng: np.random.Generator,
) -> np.ndarray:
    """Sample per row a preferred category with `preferred_fraction`, or else a uniform one."""
    row_count = len(preferred_categories)
    choices = rng.integers(PREFERRED_CATEGORY_COUNT, size=row_count)
    return np.where(
        rng.random(row_count) < preferred_fraction,
        preferred_categories[np.arange(row_count), choices],
        rng.integers(catalog.category_count, size=row_count),
    )


def _sample_brands(categories: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return 1000 + categories * 10 + rng.integers(10, size=len(categories))
