"""The metadata and the check of an asset that is a Delta table."""

from typing import Any

import dagster as dg

from assets.storage.delta import DeltaStore
from expectations.gate_metrics import SuiteResult

from .links import link_file
from .steps import build_check_results

TABLE_KINDS = {"spark", "deltalake"}
SUITE_CHECK = {"expectations": "The table's Great Expectations suite passes."}


def describe_table(store: DeltaStore, table: str) -> dict[str, Any]:
    delta_table = store.open_table(table)
    columns = [
        dg.TableColumn(field.name, _format_type(field.type))
        for field in delta_table.schema().fields
    ]
    return {
        "dagster/row_count": delta_table.count(),
        "dagster/column_schema": dg.TableSchema(columns),
        "dagster/uri": store.get_uri(table),
        "delta version": delta_table.version(),
    }


def link_data_docs(dataset: str, result: SuiteResult) -> dg.UrlMetadataValue:
    return link_file(dataset, f"data_docs/{result.page_path or 'index.html'}")


def build_suite_check(
    dataset: str, result: SuiteResult, remediation_message: str = ""
) -> list[dg.AssetCheckResult]:
    """Build the suite's check result. If it failed, append `remediation_message`."""
    messages = (
        [*result.failures, remediation_message]
        if result.failures and remediation_message
        else result.failures
    )
    metadata = {
        "expectations": result.expectation_count,
        "data docs": link_data_docs(dataset, result),
    }
    return build_check_results({"expectations": messages}, {"expectations": metadata})


def _format_type(data_type: Any) -> str:
    if data_type.type == "array":
        return f"array<{_format_type(data_type.element_type)}>"
    return data_type.type
