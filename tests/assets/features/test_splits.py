import datetime as dt

import pyarrow as pa
import pytest

from assets.config.dataset import DatasetConfig
from assets.features.days import choose_test_day
from assets.features.encoding import fit_request_encoder
from assets.features.splits import compute_split
from ml.errors import InputError
from ml.settings import EncoderSettings
from tests.support import synthetic_requests
from tests.support.projects import DAY, IMPRESSIONS, MAY_6

DAILY_COUNTS = {dt.date(2017, 5, day): 100 for day in (6, 7, 8, 10, 11)}


def build_config(**split):
    return DatasetConfig.model_validate(
        {"name": "shop", "impressions": IMPRESSIONS, "split": split}
    )


def split_days(spark, daily_counts, day=None, **settings):
    """Return the split of one-impression requests, and each part's first day, last day and size."""
    rows = [
        {"day": date, "time": MAY_6 + (date.day - 6) * DAY + index, "age_group": "young"}
        for date, count in daily_counts.items()
        for index in range(count)
    ]
    labels = pa.array([[index % 2] for index in range(len(rows))], pa.list_(pa.int8()))
    requests = spark.createDataFrame(pa.Table.from_pylist(rows).append_column("label", labels))
    config = build_config(**settings)
    test_day = choose_test_day(daily_counts, config, day and dt.date(2017, 5, day))
    split = compute_split(requests, config, daily_counts, test_day)
    parts = split.parts.values()
    return split, [(part.first_day.day, part.last_day.day, part.impression_count) for part in parts]


@pytest.mark.parametrize(
    ("day", "settings", "expected"),
    [
        (None, {}, [(6, 8, 300), (10, 10, 100), (11, 11, 100)]),
        (10, {"window_days": 1}, [(7, 7, 100), (8, 8, 100), (10, 10, 100)]),
        (
            None,
            {"validation_from": "2017-05-07", "test_from": "2017-05-08"},
            [(6, 6, 100), (7, 7, 100), (8, 11, 300)],
        ),
        (None, {"test_share": 0.1}, [(6, 11, 405), (11, 11, 45), (11, 11, 50)]),
    ],
)
def test_the_split_follows_its_settings(spark, day, settings, expected):
    assert split_days(spark, DAILY_COUNTS, day, **settings)[1] == expected


def test_a_day_with_a_stray_row_is_skipped_with_a_note(spark):
    daily_counts = {dt.date(2017, 5, day): 1 if day in (9, 11) else 100 for day in range(6, 12)}
    split, parts = split_days(spark, daily_counts)
    assert parts == [(6, 7, 200), (8, 8, 100), (10, 10, 100)]
    assert [note[:21] for note in split.notes] == ["2017-05-09 is skipped", "2017-05-11 is skipped"]


@pytest.mark.parametrize(
    ("day", "message"),
    [(6, r"one day.*too little to train on"), (9, "no impressions on 2017-05-09")],
)
def test_an_unusable_day_is_refused(spark, day, message):
    with pytest.raises(InputError, match=message):
        split_days(spark, DAILY_COUNTS, day)


def test_an_unattended_run_waits_for_the_day_to_end(monkeypatch):
    monkeypatch.setattr(DatasetConfig, "get_today", lambda self: dt.date(2017, 5, 11))
    assert choose_test_day(DAILY_COUNTS, build_config(), ended_only=True) == dt.date(2017, 5, 10)


def test_the_encoder_is_the_same_for_any_number_of_partitions(spark):
    batch = synthetic_requests.generate_requests(300)
    frame, expected = (
        spark.createDataFrame(pa.table(batch)),
        synthetic_requests.build_encoder(batch),
    )
    for partition_count in (1, 7):
        partitioned = frame.repartition(partition_count)
        assert (
            fit_request_encoder(partitioned, synthetic_requests.SCHEMA, EncoderSettings())
            == expected
        )
