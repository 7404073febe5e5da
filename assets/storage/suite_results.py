"""Running a table's expectation suite, and storing the result under the table's content hash."""

import copy
from collections.abc import Callable

from pyspark.sql import SparkSession

from expectations.gate_metrics import SuiteResult
from expectations.suites import Suite
from expectations.validation import validate_table

from .delta import DeltaStore
from .directory import DatasetDirectory


def check_table(
    get_spark: Callable[[], SparkSession],
    store: DeltaStore,
    directory: DatasetDirectory,
    table: str,
    suite: Suite,
    feature_set_id: str | None = None,
) -> SuiteResult:
    """Validate `table`, or one feature set of it. A suite that passed on it is not run again."""
    state = store.get_state(table)
    assert state is not None
    path = directory.get_suite_result_path(table, feature_set_id or state.content_hash)
    suite_hash = suite.compute_hash()
    stored = SuiteResult.load_if_exists(path)
    if stored and stored.suite_hash == suite_hash and not stored.failures:
        return stored
    frame = store.read(get_spark(), table)
    if feature_set_id:
        frame = frame.where(frame.run == feature_set_id)
    result = validate_table(frame, suite, table, state.version, directory.data_docs)
    result = copy.replace(result, suite_hash=suite_hash)
    result.save(path)
    return result
