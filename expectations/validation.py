"""Runs a suite on a Spark DataFrame and publishes the result to the Data Docs."""

import copy
from datetime import UTC, datetime
from pathlib import Path

import great_expectations as gx
from great_expectations.core import ExpectationValidationResult
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
    ProgressBarsConfig,
)
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from .data_docs import ExpectationResult, ValidationReport, publish_report
from .gate_metrics import SuiteResult
from .suites import Suite


class SuiteExecutionError(RuntimeError):
    """An expectation could not be computed, so the table is neither valid nor invalid."""


def validate_table(
    frame: DataFrame, suite: Suite, table: str, version: int, site_directory: Path
) -> SuiteResult:
    """Run `suite` on `frame`, and replace the table's page in the Data Docs.

    Args:
        frame: The rows to validate.
        suite: The expectations.
        table: The table's name.
        version: The Delta version that `frame` reads.
        site_directory: The root of the data set's Data Docs site.

    Raises:
        SuiteExecutionError: If Spark fails while computing an expectation.
    """
    validation_results = _run_suite(frame, suite, table)
    for validation_result in validation_results:
        if error_message := _get_exception_message(validation_result):
            raise SuiteExecutionError(
                f"The expectations on version {version} of {table} could not be computed: "
                f"{error_message}"
            )
    descriptions = [expectation.description for expectation in suite.expectations]
    results = [_convert_result(result, suite) for result in validation_results]
    results.sort(key=lambda result: descriptions.index(result.description))
    report = ValidationReport(
        table=table, version=version, validated_at=datetime.now(UTC), results=results
    )
    return SuiteResult(
        table=table,
        version=version,
        expectation_count=len(results),
        failures=sorted(
            f'"{result.description}" failed: observed {result.observed}, '
            f"expected {result.expected}."
            for result in report.failures
        ),
        suite_hash=suite.compute_hash(),
        page_path=publish_report(report, site_directory),
    )


def _run_suite(frame: DataFrame, suite: Suite, table: str) -> list[ExpectationValidationResult]:
    config = DataContextConfig(
        store_backend_defaults=InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        analytics_enabled=False,
        progress_bars=ProgressBarsConfig(globally=False),
    )
    context = gx.get_context(project_config=config, mode="ephemeral")
    data_asset = context.data_sources.add_spark("delta", persist=False).add_dataframe_asset(table)
    # Adding an expectation to a suite mutates it, so `suite` could not be run twice without copies.
    expectations = [copy.copy(expectation) for expectation in suite.expectations]
    definition = gx.ValidationDefinition(
        name=table,
        data=data_asset.add_batch_definition_whole_dataframe("all_rows"),
        suite=context.suites.add(gx.ExpectationSuite(table, expectations=expectations)),
    )
    columns = [F.expr(expression).alias(name) for name, expression in suite.derived_columns.items()]
    batch_parameters = {"dataframe": frame.select(*columns)}
    return (
        context.validation_definitions.add(definition)
        .run(batch_parameters=batch_parameters)
        .results
    )


def _get_exception_message(result: ExpectationValidationResult) -> str | None:
    """Return the message of an exception that Great Expectations caught, if there is one."""
    # `exception_info` is either one record, or one record per failed metric.
    exception_info = result.exception_info
    records = [exception_info] if "raised_exception" in exception_info else exception_info.values()
    for record in records:
        if record["raised_exception"]:
            return record["exception_message"] or "unknown error"
    return None


def _convert_result(result: ExpectationValidationResult, suite: Suite) -> ExpectationResult:
    config = result.expectation_config
    assert config is not None
    min_value, max_value = config.kwargs.get("min_value"), config.kwargs.get("max_value")
    if max_value is None:
        expected = f"at least {_format_value(min_value)}"
    elif min_value == max_value:
        expected = _format_value(min_value)
    else:
        expected = f"{_format_value(min_value)} to {_format_value(max_value)}"
    return ExpectationResult(
        description=config.description or config.type,
        expectation_type=config.type,
        expression=suite.derived_columns.get(config.kwargs.get("column", "")),
        success=bool(result.success),
        observed=_format_value(result.result.get("observed_value")),
        expected=expected,
    )


def _format_value(value: float | None) -> str:
    if value is None:
        return "null"
    return f"{value:,.0f}" if float(value).is_integer() else f"{value:.4g}"
