import datetime as dt
import gzip
import json
from compression import zstd
from dataclasses import replace
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from assets.readers.files import InputFile
from assets.readers.rows import MALFORMED, PASSTHROUGH_PREFIX, read_header
from ml.errors import InputError
from tests.support.file_formats import (
    CSV,
    DEFAULT_DIALECT_FILES,
    EXPECTED_ROWS,
    LOG,
    build_columns,
    parse_rows,
    read_table,
    to_csv,
)

HEADER = b"user,item,time,clicked,price\n"
TIME = dt.datetime(2024, 5, 13, 0, 1, 0, 400_000)
INVALID_FILES = {
    "missing_column.csv": (to_csv(LOG.drop(columns="clicked")), "no column 'clicked'.*rename it"),
    "unrelated.csv": (b"city,rain\nLinz,3\n", "another data set"),
    "duplicate_column.csv": (CSV.replace(b"price", b"price,User"), "two columns named"),
    "gb18030.csv": (CSV.decode().encode("gb18030"), "is not utf-8 text.*impressions.encoding"),
    "utf16.csv": (CSV.decode().encode("utf-16-le"), "is not utf-8 text"),
    "late_cp1252.csv": (HEADER + b"1,2,3,0,5\n" * 9999 + b"\xe9,2,3,0,5\n", "is not utf-8 text"),
    "empty.csv": (b"", "is empty"),
    "header_only.csv": (HEADER, "is empty"),
    "blank_rows.csv": (HEADER + b"\n\n", "is empty"),
    "long_line.csv": (CSV + b"x" * 3_000_000, "limit of 1 MiB"),
    "late_long_line.csv": (CSV + b"1,2,3,0,5\n" * 99 + b"x" * 1_100_000, "limit of 1 MiB"),
    "truncated.csv.gz": (gzip.compress(CSV)[:-20], "truncated"),
    "truncated.csv.zst": (zstd.compress(CSV)[:-20], "truncated"),
    "uncompressed.csv.zst": (CSV, "cannot be read"),
    "text.zip": (CSV, "cannot be read"),
    "text.parquet": (CSV, "cannot be read"),
    "array.json": (json.dumps(LOG.to_dict("records"), indent=1).encode(), "one object on each"),
}


def write_file(path, content):
    path.write_bytes(content)
    return path


def write_parquet(directory, int96=False, **columns):
    """Write `columns` together with constant values for the other required columns."""
    row_count = len(next(iter(columns.values())))
    defaults = {name: [1] * row_count for name in LOG}
    path = directory / "log.parquet"
    pq.write_table(pa.table(defaults | columns), path, use_deprecated_int96_timestamps=int96)
    return path


def read_column(path, name, **table_settings):
    return read_table(path, build_columns(**table_settings))[name].to_pylist()


@pytest.mark.parametrize("name", DEFAULT_DIALECT_FILES)
def test_every_format_gives_the_same_rows(tmp_path, name):
    table = read_table(write_file(tmp_path / name, DEFAULT_DIALECT_FILES[name]), build_columns())
    assert parse_rows(table) == EXPECTED_ROWS
    assert table["row"].to_pylist() == [1, 2, 3, 4]


@pytest.mark.parametrize("name", INVALID_FILES)
def test_invalid_file_error_names_the_file_and_remedy(tmp_path, name):
    content, message = INVALID_FILES[name]
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_table(write_file(tmp_path / name, content), build_columns())


@pytest.mark.parametrize("name", ["title.csv", "lines.jsonl", "table.parquet"])
def test_read_header_includes_unconfigured_columns(tmp_path, name):
    file = InputFile(write_file(tmp_path / name, DEFAULT_DIALECT_FILES[name]), name)
    assert read_header(file, build_columns(features={})) == list(LOG)


def test_values_are_trimmed_and_integral_floats_stay_text(tmp_path):
    path = write_file(tmp_path / "log.csv", HEADER + b" 7.0 ,a,1,0,5\n NULL ,a,1,0,5\n")
    assert read_column(path, "user") == ["7.0", None]


def test_passthrough_columns_are_not_normalized(tmp_path):
    path = write_file(tmp_path / "log.csv", HEADER + b" NULL ,a,1,0,5\n")
    columns, name = build_columns(), f"{PASSTHROUGH_PREFIX}0"
    columns = replace(columns, sources=columns.sources | {name: ["user"]})
    assert read_table(path, columns)[name].to_pylist() == [" NULL "]


def test_row_with_wrong_field_count_is_malformed(tmp_path):
    path = write_file(tmp_path / "log.csv", HEADER + b"u,a,1,0,5\nu,b\n")
    assert read_column(path, MALFORMED) == [None, "u,b"]


def test_value_that_ends_with_the_header_is_not_a_repeated_header(tmp_path):
    path = write_file(tmp_path / "users.csv", b"user\nsuperuser\nuser\nu2\n")
    columns = replace(build_columns(), sources={"user": ["user"]})
    assert read_table(path, columns)["user"].to_pylist() == ["superuser", "u2"]


def test_configured_header_keeps_the_first_row(tmp_path):
    path = write_file(tmp_path / "log.csv", to_csv(LOG, header=False))
    assert parse_rows(read_table(path, build_columns(header=list(LOG)))) == EXPECTED_ROWS


@pytest.mark.parametrize(
    ("int96", "zone", "expected"),
    [
        (True, None, "2024-05-13 00:01:00.400000Z"),
        (False, "UTC", "2024-05-13 00:01:00.400000Z"),
        (False, "Asia/Shanghai", "2024-05-13 08:01:00.400000+0800"),
        (False, None, "2024-05-13 00:01:00.400000"),
    ],
)
def test_parquet_timestamp_keeps_its_instant_and_fraction(tmp_path, int96, zone, expected):
    path = write_parquet(tmp_path, int96, time=pa.array([TIME], pa.timestamp("us", zone)))
    assert read_column(path, "time") == [expected]


def test_time_format_applies_to_parquet_integers_but_not_to_dates(tmp_path):
    path = write_parquet(tmp_path, time=[20240513])
    assert read_column(path, "time", time_format="%Y%m%d") == ["2024-05-13 00:00:00"]
    path = write_parquet(tmp_path, time=[dt.date(2024, 5, 1)])
    assert read_column(path, "time", time_format="%Y-%d-%m") == ["2024-05-01"]


@pytest.mark.parametrize(
    ("text", "time_format", "expected"),
    [
        ("13.05.2024 00:01:00.4", "%d.%m.%Y %H:%M:%S.%f", "2024-05-13 00:01:00.400000"),
        ("13.05.24 08:01:00.4+0800", "%d.%m.%y %H:%M:%S.%f%z", "2024-05-13 00:01:00.400000Z"),
    ],
)
def test_time_format_keeps_fractional_seconds(tmp_path, text, time_format, expected):
    path = write_file(tmp_path / "log.csv", HEADER + f"u,a,{text},0,5\n".encode())
    assert read_column(path, "time", time_format=time_format) == [expected]


@pytest.mark.parametrize("list_type", [pa.list_, pa.large_list])
@pytest.mark.parametrize("element_type", [pa.int64(), pa.float64()])
def test_parquet_list_keeps_a_null_as_an_empty_element(tmp_path, list_type, element_type):
    items = pa.array([[1, None, 10**15], None, [], [None, 4]], list_type(element_type))
    expected = [f"1,,{10**15}", None, None, ",4"]
    assert read_column(write_parquet(tmp_path, item=items), "item") == expected


@pytest.mark.parametrize("price", [1.234, Decimal("1.234"), "1,234"])
def test_decimal_comma_applies_only_to_parquet_text(tmp_path, price):
    path = write_parquet(tmp_path, price=[price])
    assert read_column(path, "feature__price", decimal=",") == ["1.234"]


def test_decimal_comma_applies_only_to_json_strings(tmp_path):
    records = [dict.fromkeys(LOG, 1) | {"price": price} for price in (1.234, "1.234", "1,5", None)]
    path = write_file(tmp_path / "log.jsonl", "\n".join(map(json.dumps, records)).encode())
    assert read_column(path, "feature__price", decimal=",") == ["1.234", "1234", "1.5", None]
