"""Measures single steps with Spark already started, at two input sizes that differ by ten times.

python -m benchmarks.steps
"""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from assets.ingestion.clean import update_clean_table
from assets.ingestion.ingest import Ingestor
from assets.ingestion.inventory import scan_input
from assets.ingestion.manifest import ManifestStore
from assets.requests.table import update_requests
from assets.storage.spark import get_spark_session
from assets.synthetic import ads, mobile
from expectations.gate_metrics import compute_group_metrics
from pipeline.cli.options import Selection, select_dataset

from .gate_simulation import AGE_GROUPS, generate_examples
from .measurement import print_header, print_row
from .scale import ROWS_PER_MOBILE_USER, SECONDS_PER_DAY
from .workload import measure_seconds

START_TIME = 1_511_539_200  # 2017-11-25 00:00 UTC+8
INGEST_ROW_COUNT, GATE_ROW_COUNT = 30_000, 300_000
IMPRESSIONS_PER_ADS_USER = 23


def generate_events(row_count: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    users = rng.integers(row_count // 20, size=row_count)
    items = rng.integers(row_count // 50, size=row_count)
    times = START_TIME + rng.integers(8 * SECONDS_PER_DAY, size=row_count)
    return pd.DataFrame({"user": users, "item": items, "category": items // 10, "time": times})


def write_taobao_ads(directory: Path, row_count: int) -> None:
    ads.generate_logs(directory, row_count // IMPRESSIONS_PER_ADS_USER, events_per_user=20)


def write_taobao_mobile(directory: Path, row_count: int) -> None:
    mobile.generate_logs(directory, round(row_count / ROWS_PER_MOBILE_USER))


def write_amazon(directory: Path, row_count: int) -> None:
    events = generate_events(row_count).assign(rating=5.0)[["item", "user", "rating", "time"]]
    events.to_csv(directory / "Toys.csv", header=False, index=False)


def write_tmall(directory: Path, row_count: int) -> None:
    columns = ["user_id", "item_id", "cat_id", "time_stamp"]
    events = generate_events(row_count).set_axis(columns, axis=1)
    days = pd.to_datetime(events["time_stamp"], unit="s").dt.strftime("%m%d")
    events = events.assign(seller_id=1, brand_id=1, time_stamp=days, action_type=0)
    events.to_csv(directory / "user_log_format1.csv", index=False)


def write_taobao_behavior(directory: Path, row_count: int) -> None:
    columns = ["user", "item", "category", "event", "time"]
    events = generate_events(row_count).assign(event="pv")[columns]
    events.to_csv(directory / "UserBehavior.csv", header=False, index=False)


def write_clickstream(directory: Path, row_count: int) -> None:
    events = generate_events(row_count).rename(columns={"user": "session_id", "item": "url"})
    events["event_type"] = np.where(events.index % 50, "page view", "recommendation click")
    events.to_csv(directory / "sessions.csv", index=False)


WRITERS_BY_PRESET = {
    "taobao-ads": write_taobao_ads,
    "taobao-mobile": write_taobao_mobile,
    "amazon": write_amazon,
    "tmall": write_tmall,
    "taobao-behavior": write_taobao_behavior,
    "clickstream": write_clickstream,
}


def build_requests(selection: Selection) -> None:
    """Build the tables up to `requests`, without Dagster and without the expectation suites."""
    config, store, directory = selection.config, selection.store, selection.directory
    get_spark = partial(get_spark_session, selection.home.platform)
    manifests = ManifestStore(directory.manifest)
    Ingestor(get_spark, store, manifests, config).ingest(scan_input(config, directory.file_cache))
    for table in config.tables:
        update_clean_table(get_spark, store, manifests, config, table)
    update_requests(get_spark, store, manifests, config)


def measure_ingest(preset: str, row_count: int) -> float:
    with tempfile.TemporaryDirectory() as directory:
        input_directory = Path(directory, "logs")
        input_directory.mkdir()
        WRITERS_BY_PRESET[preset](input_directory, row_count)
        selection = select_dataset(preset, Path(directory, "home"), str(input_directory))
        selection.register()
        return measure_seconds(partial(build_requests, selection))


def measure_gate_metrics(row_count: int) -> float:
    examples = generate_examples(row_count, 0.0, np.random.default_rng(0))
    group_codes = examples["user_key"] % len(AGE_GROUPS)
    examples["age_group"] = pd.Categorical.from_codes(group_codes, AGE_GROUPS)
    return measure_seconds(partial(compute_group_metrics, examples))


def compare_sizes(title: str, measure_step: Callable[[int], float], row_count: int) -> None:
    small_seconds, large_seconds = measure_step(row_count), measure_step(10 * row_count)
    print_row(
        f"{title}, {row_count:,} rows",
        f"{small_seconds:.1f} s",
        f"{large_seconds:.1f} s",
        f"{large_seconds / small_seconds:.1f}×",
    )


def main() -> None:
    measure_ingest("amazon", INGEST_ROW_COUNT)  # Starts Spark and warms up the JVM.
    print_header("Task", "1× input", "10× input", "Ratio")
    for preset in WRITERS_BY_PRESET:
        compare_sizes(
            f"`{preset}` to `requests`", partial(measure_ingest, preset), INGEST_ROW_COUNT
        )
    compare_sizes("The gate's confidence intervals", measure_gate_metrics, GATE_ROW_COUNT)


if __name__ == "__main__":
    main()
