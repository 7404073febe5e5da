"""The counters against a brute-force reference, and their use by a model."""

import datetime as dt
from collections import Counter
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ml.encoding.counters import advance_ages, compute_counters, floor_times
from ml.errors import InputError
from ml.schema import CounterSpec, Schema
from ml.serving.raw_values import parse_requests
from ml.serving.stored_counters import StoredCounters

HOUR, DAY = 3_600, 86_400
SOURCES = ["impressions", "clicks"]
SCHEMA = pa.schema(
    {"time": pa.int64(), "user": pa.int64(), "item": pa.string()}
    | dict.fromkeys(SOURCES, pa.int64())
)
# The Unix epoch, and one day before each of Copenhagen's clock changes in 2023.
START_TIMES = [0, 1_679_702_400, 1_698_451_200]
ZONES = st.sampled_from(["UTC", "Europe/Copenhagen", "Asia/Kolkata"])
SPECS = st.builds(
    CounterSpec,
    key=st.sampled_from([["user"], ["item"], ["user", "item"]]),
    sources=st.just(SOURCES),
    windows=st.sampled_from([[HOUR], [HOUR, DAY], [2 * DAY, 1]]),
    has_first_age=st.just(True),
    refresh_seconds=st.sampled_from([None, 1, 900, HOUR, DAY]),
)


@st.composite
def generate_row(draw):
    start_time = draw(st.shared(st.sampled_from(START_TIMES), key="start_time"))
    return {
        "time": start_time + HOUR * draw(st.integers(-2, 72)) + draw(st.sampled_from([-1, 0, 1])),
        "user": draw(st.sampled_from([1, 2, None])),
        "item": draw(st.sampled_from(["a", "b", None])),
    } | {source: draw(st.sampled_from([0, 1, 5, None])) for source in SOURCES}


ROWS = st.lists(generate_row(), max_size=25)


def get_period_start(time, period_seconds, zone):
    local_time = dt.datetime.fromtimestamp(time, ZoneInfo(zone))
    if period_seconds == DAY:
        return int(local_time.replace(hour=0, minute=0, second=0, fold=0).timestamp())
    return time - (60 * local_time.minute + local_time.second) % period_seconds


def compute_reference(query, log, spec, zone):
    cutoff, values = get_period_start(query["time"], spec.refresh_seconds or 1, zone), []
    for source in spec.sources:
        weights = Counter()
        for row in log:
            time = get_period_start(row["time"], spec.resolution_seconds, zone)
            has_key = all(row[name] is not None and row[name] == query[name] for name in spec.key)
            if has_key and row[source] and row["time"] < cutoff <= time + spec.horizon_seconds:
                weights[time] += row[source]
        for window in spec.windows:
            values.append(sum(count for time, count in weights.items() if time >= cutoff - window))
        ages = [query["time"] - time for time in weights]
        values += [min(ages, default=spec.horizon_seconds), max(ages, default=0)]
    return values


def compute_rows(queries, log, spec, zone):
    return compute_counters(
        *(pa.Table.from_pylist(rows, SCHEMA) for rows in (queries, log)), spec, zone
    )


@given(ROWS, ROWS, SPECS, ZONES)
def test_counters_equal_the_reference(queries, log, spec, zone):
    expected = [compute_reference(query, log, spec, zone) for query in queries]
    assert compute_rows(queries, log, spec, zone).tolist() == expected


@given(generate_row(), ROWS, SPECS, ZONES)
def test_later_rows_and_other_queries_change_nothing(query, log, spec, zone):
    earlier_log = [row for row in log if row["time"] < query["time"]]
    alone = compute_rows([query], earlier_log, spec, zone)
    assert alone.tolist() == compute_rows([query, *log], log, spec, zone)[:1].tolist()


@given(generate_row(), ROWS, SPECS.filter(lambda spec: spec.is_shared), ZONES)
def test_shared_counters_follow_from_those_at_the_start_of_the_period(query, log, spec, zone):
    start = floor_times(np.array([query["time"]]), spec.refresh_seconds, zone)
    at_start = compute_rows([query | {"time": int(start[0])}], log, spec, zone)
    advanced = advance_ages(at_start, spec, query["time"] - start)
    assert advanced.tolist() == compute_rows([query], log, spec, zone).tolist()


def test_stored_counters_fill_only_what_a_request_lacks(tmp_path):
    spec = CounterSpec(
        key=["candidate__item"], sources=["clicks"], windows=[DAY], refresh_seconds=DAY
    )
    stored = {"key": ["candidate__item"] * 2, "value": ["a"] * 2, "time": [DAY, 2 * DAY]}
    pq.write_table(pa.table(stored | {"counters": [[3.0, 60], [4.0, 70]]}), tmp_path / "stored")
    schema = Schema(candidate={"item": "id"}, counters=[spec])
    records = [
        {"time": DAY + 5, "candidate__item": ["a", "new"]},
        {"candidate__item": ["a"]},
        {"time": 9 * DAY, "candidate__item": ["a"]},
        {"time": 9 * DAY, "candidate__item": ["a"], spec.column: [[8, 9]]},
    ]
    requests = parse_requests(pd.DataFrame(records), schema)
    filled = StoredCounters(tmp_path / "stored", [spec]).fill_missing(requests)
    assert filled[spec.column].to_pylist() == [
        [[3, 65], [0, DAY]],
        [[4, 70]],
        [[4, 70 + DAY]],
        [[8, 9]],
    ]
    with pytest.raises(InputError, match="2 numbers for each candidate"):
        parse_requests(pd.DataFrame([records[1] | {spec.column: [[1]]}]), schema)
