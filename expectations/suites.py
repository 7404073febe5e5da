"""The expectation suite of each table.

Every suite starts with a row count, because an empty table passes most other expectations.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import great_expectations.expectations as gxe
from great_expectations.expectations import Expectation

from ml.encoding.encoder import UNKNOWN_INDEX, Encoder
from ml.records import compute_hash
from ml.schema import CANDIDATE, CONTEXT, Schema, format_column_name

from .settings import CheckSettings

MAX_ABS_Z_SCORE = 1e4


@dataclass
class Suite:
    """Expectations on aggregates of derived columns, which Spark computes in one scan.

    Attributes:
        expectations: The Great Expectations objects.
        derived_columns: The Spark SQL expression of each column that they refer to.
    """

    expectations: list[Expectation] = field(default_factory=list)
    derived_columns: dict[str, str] = field(default_factory=dict)

    def expect_row_count(
        self, description: str, min_count: int, max_count: int | None = None
    ) -> None:
        self.expectations.append(
            gxe.ExpectTableRowCountToBeBetween(
                min_value=min_count, max_value=max_count, description=description
            )
        )

    def expect_aggregate(
        self,
        description: str,
        expectation_class: Callable[..., Expectation],
        expression: str,
        min_value: float,
        max_value: float | None,
    ) -> None:
        """Bound an aggregate of the SQL `expression`, such as `ExpectColumnSumToBeBetween`."""
        column_name = re.sub(r"[\W_]+", "_", description.lower()).strip("_")
        self.derived_columns[column_name] = expression
        self.expectations.append(
            expectation_class(
                column=column_name,
                min_value=min_value,
                max_value=max_value,
                description=description,
            )
        )

    def expect_sum(
        self, description: str, expression: str, min_value: float, max_value: float | None
    ) -> None:
        self.expect_aggregate(
            description, gxe.ExpectColumnSumToBeBetween, expression, min_value, max_value
        )

    def expect_all_rows(self, description: str, condition: str) -> None:
        """The observed value is the number of rows where the SQL `condition` is false or null."""
        self.expect_sum(description, f"if({condition}, 0, 1)", 0, 0)

    def compute_hash(self) -> str:
        """Return a hash that changes when an expression or a bound changes."""
        arguments = [expectation.configuration.kwargs for expectation in self.expectations]
        return compute_hash(self.derived_columns, arguments)


def build_clean_suite(
    required_columns: list[str], expected_row_count: int, settings: CheckSettings
) -> Suite:
    """Build the suite of a clean table.

    Args:
        required_columns: The columns that must not be null. `label` adds the label checks.
        expected_row_count: The rows read minus those quarantined, which `copies` must sum to.
        settings: The click rate bounds.
    """
    suite = Suite()
    suite.expect_row_count("The table has rows", 1)
    suite.expect_sum(
        "Rows read = kept + duplicates + quarantined",
        "copies",
        expected_row_count,
        expected_row_count,
    )
    for name in required_columns:
        suite.expect_all_rows(f"Column {name} is never null", f"`{name}` is not null")
    if "label" in required_columns:
        suite.expect_all_rows("Labels are 0 or 1", "label in (0, 1)")
        _expect_click_rate(suite, "The click rate is within its bounds", "label", settings)
    return suite


def build_requests_suite(
    schema: Schema, impression_count: int | None, allow_equal_times: bool
) -> Suite:
    """Build the suite of the `requests` table.

    Args:
        schema: The table's columns.
        impression_count: The row count of the clean impressions, or None to skip that comparison.
        allow_equal_times: Whether a history may contain events at its request's time, which is
            valid if the data orders events with equal timestamps.
    """
    suite = Suite()
    suite.expect_row_count("The table has rows", 1)
    if impression_count is not None:
        description = "Each clean impression is in one request"
        suite.expect_sum(description, "size(label)", impression_count, impression_count)
    suite.expect_all_rows(
        "Every request has a user and an age group", "user is not null and age_group is not null"
    )
    size_conditions = [
        f"size(`{format_column_name(CANDIDATE, name)}`) = size(label)" for name in schema.candidate
    ]
    suite.expect_all_rows(
        "Every candidate has a label", " and ".join(["size(label) > 0", *size_conditions])
    )
    operator, relation = ("<=", "at or before") if allow_equal_times else ("<", "before")
    for name, history in schema.histories.items():
        column = format_column_name(name, "time" if schema.zone else next(iter(history.fields)))
        suite.expect_aggregate(
            f"History {name} is within its maximum length",
            gxe.ExpectColumnMaxToBeBetween,
            f"size(`{column}`)",
            0,
            history.length,
        )
        if schema.zone:
            suite.expect_all_rows(
                f"Every event in history {name} is {relation} its request's time",
                f"coalesce(array_max(`{column}`) {operator} time, true)",
            )
    return suite


def build_features_suite(encoder: Encoder, request_count: int, settings: CheckSettings) -> Suite:
    """Build the suite of one run's partition of the `features` table.

    Args:
        encoder: The encoder that produced the partition.
        request_count: The number of requests in the run's three splits.
        settings: The click rate bounds.
    """
    suite = Suite()
    row_count = max(request_count, 1)
    suite.expect_row_count("Each request in the window is encoded once", row_count, row_count)
    for split in ("train", "validation", "test"):
        suite.expect_sum(f"The {split} split has rows", f"if(split = '{split}', 1, 0)", 1, None)
        _expect_click_rate(
            suite,
            f"The click rate of {split} requests is within its bounds",
            f"if(split = '{split}', size(array_remove(label, 0Y)) / size(label), null)",
            settings,
        )
    numeric_conditions, index_conditions = ["true"], ["true"]
    for feature in encoder.features:
        array = f"`{feature.encoded_column}`"
        if feature.group == CONTEXT:
            array = f"array({array})"
        if feature.feature_type == "numeric":
            condition = _format_range_condition(array, -MAX_ABS_Z_SCORE, MAX_ABS_Z_SCORE)
            numeric_conditions.append(condition)
        else:
            max_index = encoder.vocabularies[feature.vocabulary_name].size - 1
            index_conditions.append(_format_range_condition(array, UNKNOWN_INDEX, max_index))
    suite.expect_all_rows("Numeric features are finite", " and ".join(numeric_conditions))
    suite.expect_all_rows("Indices are within their vocabularies", " and ".join(index_conditions))
    return suite


def _format_range_condition(array: str, min_value: float, max_value: float) -> str:
    return (
        f"(size({array}) = 0 or "
        f"(array_min({array}) >= {min_value} and array_max({array}) <= {max_value}))"
    )


def _expect_click_rate(
    suite: Suite, description: str, expression: str, settings: CheckSettings
) -> None:
    suite.expect_aggregate(
        description,
        gxe.ExpectColumnMeanToBeBetween,
        f"double({expression})",
        settings.min_click_rate,
        settings.max_click_rate,
    )
