import datetime as dt

import pytest

from assets.features.records import DataSplit
from assets.promotion.comparison import is_newer

MAY_9 = DataSplit(parts={}, day=dt.date(2017, 5, 9), test_from=900)


@pytest.mark.parametrize(
    ("day", "test_from", "split", "expected"),
    [
        ("None", 0, MAY_9, False),
        ("2017-05-08", 800, MAY_9, False),
        ("2017-05-09", 900, MAY_9, False),
        ("2017-05-09", 950, MAY_9, True),
        ("2017-05-10", 900, MAY_9, True),
        ("2017-05-10", 1000, DataSplit(parts={}), False),
    ],
)
def test_champion_is_newer_only_if_both_have_times(day, test_from, split, expected):
    assert is_newer({"day": day, "test_from": str(test_from)}, split) == expected
