import datetime

import pytest

from assets.readers.path_dates import find_path_date


@pytest.mark.parametrize(
    "name",
    [
        "catalogue_2027-01-03.csv",
        "items-20270103.csv.gz",
        "items20270103.csv",
        "items_2027_01_03.csv",
        "items.2027.1.3.csv",
        "items_20270103T235959Z.csv",
        "items_20270103235959.csv",
        "items_2027-01-03T10-00-00.csv",
        "商品2027年1月3日.csv",
        "2027/01/03/items.csv",
        "2027-01/03/items.csv",
        "dt=2027-01-03/part-0.parquet",
        "items/year=2027/month=1/day=3/part-0.parquet",
        "export_2027-02-01/items_2027-01-03.csv",
        "dt=20270103/part-00000-20240512-1a2b-4c3d-8e4f-0123456789ab-c000.parquet",
    ],
)
def test_date_is_found(name: str) -> None:
    assert find_path_date(name) == datetime.date(2027, 1, 3)


@pytest.mark.parametrize(
    "name",
    [
        "items.csv",
        "items_2027-01.csv",
        "items_2027-02-30.csv",
        "items_03-01-2027.csv",
        "items_920270103.csv",
        "items_2027010399887766.csv",
        "items_1798934400.csv",
        "part-20270103.parquet",
        "shop_id=20270103/items.csv",
        "20270103-1a2b-4c3d-8e4f-0123456789ab.parquet",
        "items_ab20270103cdef01.csv",
    ],
)
def test_other_digits_are_not_a_date(name: str) -> None:
    assert find_path_date(name) is None
