"""Measures end-to-end runs, the plain Spark peer and other commands, at two input sizes.

The sizes differ by a factor of ten. Times include Spark's start-up.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from assets.storage.delta import FEATURES, REQUESTS
from assets.storage.home import HOME_VARIABLE, Home
from assets.synthetic import ads, mobile
from pipeline.instance import open_instance

from .measurement import (
    GATI_EXECUTABLE,
    VERDICT_EXIT_CODES,
    Measurement,
    measure_command,
    measure_gati,
    measure_module,
    print_header,
    print_row,
)

SIZE_DIVISORS = (100, 10)
FULL_ADS_USER_COUNT, EVENTS_PER_ADS_USER = 1_141_729, 590
FULL_MOBILE_ROW_COUNT, ROWS_PER_MOBILE_USER = 10_000_000, 1.7
SECONDS_PER_DAY = 86_400
LAST_ADS_DAY_START = 1_494_604_800  # 2017-05-13 00:00 UTC+8

Measurements = Iterator[tuple[str, Measurement]]
"""Pairs of a row title and its measurement."""


def measure_run(
    preset: str, input_directory: Path, home: Path
) -> tuple[Measurement, dict[str, float]]:
    """Measure `gati run`, and also return the seconds from its start to the end of each step.

    It trains for one epoch, so that early stopping cannot give the sizes different epoch counts.
    """
    options = ["--input", input_directory, "--home", home, "--models", "gati-rs"]
    start_time = time.time()
    measurement = measure_gati(
        "run", preset, *options, "--set", "training.epochs=1", exit_codes=VERDICT_EXIT_CODES
    )
    with open_instance(Home.from_path(home)) as instance:
        # The command launches two Dagster runs: one to ingest, and one to train.
        step_end_seconds = {
            step.step_key.rpartition("__")[2]: step.end_time - start_time
            for run in reversed(instance.get_runs())
            for step in instance.get_run_step_stats(run.run_id)
            if step.end_time is not None
        }
    print(", ".join(f"{name} at {seconds:.0f} s" for name, seconds in step_end_seconds.items()))
    return measurement, step_end_seconds


def measure_commands(home: Path, score_row_count: int) -> Measurements:
    user_ids, item_ids = np.random.default_rng(0).integers(1, 5000, size=(2, score_row_count))
    pd.DataFrame({"user": user_ids, "adgroup_id": item_ids}).to_csv(home / "pairs.csv", index=False)
    file_options = ["--input", home / "pairs.csv", "--output", home / "scored.csv"]
    dagster = GATI_EXECUTABLE.with_name("dagster")
    list_jobs = [dagster, "job", "list", "--module-name", "pipeline.definitions"]
    environment = {HOME_VARIABLE: str(home)}

    yield "`gati --help`", measure_gati("--help")
    yield "`gati status`", measure_gati("status", "--home", home)
    yield "Loading Dagster's definitions", measure_command(*list_jobs, environment=environment)
    yield "`gati score`", measure_gati("score", "taobao-ads", *file_options, "--home", home)
    yield "`gati recommend`", measure_gati("recommend", "taobao-ads", "--user", 42, "--home", home)


def append_day(input_directory: Path) -> None:
    """Copy the last day's rows into new files, with their times shifted by one day."""
    for name in ("raw_sample", "behavior_log"):
        path = input_directory / f"{name}.csv"
        rows = pd.concat(
            chunk[(chunk["time_stamp"] - LAST_ADS_DAY_START) // SECONDS_PER_DAY == 0]
            for chunk in pd.read_csv(path, chunksize=5_000_000, keep_default_na=False)
        )
        rows["time_stamp"] += SECONDS_PER_DAY
        rows.to_csv(path.with_stem(f"{name}_0514"), index=False)


def measure_ads(size_divisor: int, input_directory: Path, home: Path) -> Measurements:
    """Use 1/`size_divisor` of the published size, including one user with very many events."""
    ads.generate_logs(
        input_directory,
        FULL_ADS_USER_COUNT // size_divisor,
        events_per_user=EVENTS_PER_ADS_USER,
        heavy_user_event_count=400_000 // size_divisor,
    )
    run, step_end_seconds = measure_run("taobao-ads", input_directory, home)
    yield "`gati run taobao-ads`", run
    peer = measure_module("peers.plain_spark", input_directory, home.with_name("plain_spark"))
    print(
        f"Speedup to `features` over plain Spark: {peer.seconds / step_end_seconds[FEATURES]:.2f}×"
    )
    yield "Plain Spark to features", peer
    yield from measure_commands(home, 1_000_000 // size_divisor)
    append_day(input_directory)
    ingest = measure_gati("ingest", "taobao-ads", "--home", home)
    speedup = step_end_seconds[REQUESTS] / ingest.seconds
    print(f"Speedup of one more day over the build of the first eight: {speedup:.2f}×")
    yield "One more day, to `requests`", ingest


def measure_mobile(size_divisor: int, input_directory: Path, home: Path) -> Measurements:
    """Use 1/`size_divisor` of `FULL_MOBILE_ROW_COUNT` rows."""
    user_count = round(FULL_MOBILE_ROW_COUNT / size_divisor / ROWS_PER_MOBILE_USER)
    mobile.generate_logs(input_directory, user_count)
    yield "`gati run taobao-mobile`", measure_run("taobao-mobile", input_directory, home)[0]


def compare_sizes(measure_preset: Callable[[int, Path, Path], Measurements]) -> None:
    """Call `measure_preset` with each of `SIZE_DIVISORS`, and print the results side by side."""
    measurements: dict[str, list[Measurement]] = {}
    for size_divisor in SIZE_DIVISORS:
        with tempfile.TemporaryDirectory() as directory:
            paths = Path(directory, "logs"), Path(directory, "home")
            for title, result in measure_preset(size_divisor, *paths):
                print(f"{title}: {result.seconds:.1f} s, {result.peak_gib:.1f} GiB", flush=True)
                measurements.setdefault(title, []).append(result)
    print_header("Task", "1× input", "10× input", "Ratio", "Peak GiB")
    for title, (small, large) in measurements.items():
        print_row(
            title,
            f"{small.seconds:.1f} s",
            f"{large.seconds:.1f} s",
            f"{large.seconds / small.seconds:.1f}×",
            f"{small.peak_gib:.1f} / {large.peak_gib:.1f}",
        )
