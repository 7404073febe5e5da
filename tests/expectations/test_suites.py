"""Every expectation passes on a valid table and fails on a table that violates it."""

import subprocess
import sys
from typing import NamedTuple

import pyarrow as pa
import pytest
from pyspark.sql import functions as F

from expectations import suites
from expectations.settings import CheckSettings
from expectations.validation import SuiteExecutionError, validate_table
from tests.support.synthetic_requests import SCHEMA, build_encoder, generate_requests

REQUESTS = generate_requests(60)
ENCODER = build_encoder(REQUESTS)
LABELS = pa.array(REQUESTS["label"], pa.list_(pa.int8()))
SPLITS = ["train", "validation", "test"]
REQUIRED_COLUMNS = ["user", "item", "time", "label"]


class SuiteCase(NamedTuple):
    suite: suites.Suite
    valid_rows: pa.Table
    invalid_columns: dict[str, str]
    failures_when_invalid: set[str]
    failures_when_empty: set[str]


CASES = {
    "clean": SuiteCase(
        suite=suites.build_clean_suite(REQUIRED_COLUMNS, 3, CheckSettings()),
        valid_rows=pa.table(
            [["a", "b"], ["x", "y"], [1, 2], [0, 1], [1, 2]], [*REQUIRED_COLUMNS, "copies"]
        ),
        invalid_columns=dict.fromkeys(["user", "item", "time"], "string(null)")
        | {"label": "if(label = 1, 7, null)", "copies": "1"},
        failures_when_invalid={
            "Rows read = kept + duplicates + quarantined",
            *(f"Column {name} is never null" for name in REQUIRED_COLUMNS),
            "Labels are 0 or 1",
            "The click rate is within its bounds",
        },
        failures_when_empty={"The table has rows"},
    ),
    "requests": SuiteCase(
        suite=suites.build_requests_suite(SCHEMA, len(LABELS.flatten()), allow_equal_times=False),
        valid_rows=pa.table(REQUESTS).append_column("user", REQUESTS["user_key"]),
        invalid_columns={
            "label": "array_append(label, 0)",
            "age_group": "string(null)",
            "events__time": "array_append(events__time, time)",
        },
        failures_when_invalid={
            "Each clean impression is in one request",
            "Every request has a user and an age group",
            "Every candidate has a label",
            "History events is within its maximum length",
            "Every event in history events is before its request's time",
        },
        failures_when_empty={"The table has rows"},
    ),
    "features": SuiteCase(
        suite=suites.build_features_suite(ENCODER, len(REQUESTS), CheckSettings()),
        valid_rows=pa.table(
            {"split": REQUESTS["split"], "label": LABELS} | ENCODER.encode(REQUESTS)
        ),
        invalid_columns={
            "label": "array(0Y)",
            "candidate__price__z": "array(float('nan'))",
            "context__city__index": "99",
        },
        failures_when_invalid={
            *(f"The click rate of {split} requests is within its bounds" for split in SPLITS),
            "Numeric features are finite",
            "Indices are within their vocabularies",
        },
        failures_when_empty={
            "Each request in the window is encoded once",
            *(f"The {split} split has rows" for split in SPLITS),
        },
    ),
}
for_each_table = pytest.mark.parametrize("table", CASES)


def find_failed_expectations(frame, table, site_directory):
    result = validate_table(frame, CASES[table].suite, table, 0, site_directory)
    return {failure.split('"')[1] for failure in result.failures}


@for_each_table
def test_valid_table_passes_and_is_published(spark, tmp_path, table):
    case = CASES[table]
    result = validate_table(spark.createDataFrame(case.valid_rows), case.suite, table, 4, tmp_path)
    assert result.failures == []
    assert result.expectation_count == len(case.suite.expectations)
    assert result.suite_hash == case.suite.compute_hash()
    assert "Delta version 4" in (tmp_path / result.page_path).read_text()


@for_each_table
def test_invalid_table_fails(spark, tmp_path, table):
    case = CASES[table]
    columns = {name: F.expr(expression) for name, expression in case.invalid_columns.items()}
    frame = spark.createDataFrame(case.valid_rows).withColumns(columns)
    assert find_failed_expectations(frame, table, tmp_path) == case.failures_when_invalid


@for_each_table
def test_empty_table_fails(spark, tmp_path, table):
    frame = spark.createDataFrame(CASES[table].valid_rows).limit(0)
    assert find_failed_expectations(frame, table, tmp_path) >= CASES[table].failures_when_empty


@for_each_table
def test_every_expectation_has_a_failing_case(table):
    case = CASES[table]
    descriptions = {expectation.description for expectation in case.suite.expectations}
    assert descriptions == case.failures_when_invalid | case.failures_when_empty


def test_spark_error_raises_instead_of_failing_an_expectation(spark, tmp_path):
    suite = suites.Suite()
    suite.expect_sum("Ids are positive", "if(id = 1, raise_error('read failed'), id)", 0, None)
    with pytest.raises(SuiteExecutionError, match=r"(?s)version 4 of requests.*read failed"):
        validate_table(spark.range(2), suite, "requests", 4, tmp_path)
    assert not (tmp_path / "index.html").exists()


def test_suites_import_in_a_process_without_a_main_file():
    """Dagster's run worker is such a process."""
    program = "import expectations.suites; print('loaded')"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "loaded\n"
