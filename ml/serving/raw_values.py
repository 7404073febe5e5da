"""Validates a caller's requests and casts them to the types of the `requests` table.

An omitted feature or time is a missing value, and an omitted history is empty.
"""

import difflib
import math
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..encoding import lists
from ..encoding.counters import build_counter_column, read_counter_column
from ..encoding.normalization import normalize_tokens
from ..errors import InputError
from ..schema import CANDIDATE, CONTEXT, CounterSpec, FeatureType, Schema, format_column_name

MAX_CANDIDATES = 100_000
MAX_UNIX_SECONDS = 1e11

ColumnType = FeatureType | Literal["time"]


def parse_requests(requests: pd.DataFrame | pa.RecordBatch, schema: Schema) -> pa.RecordBatch:
    """Convert `requests` to the input of `Encoder.encode`.

    Args:
        requests: One row per request. Columns that are not in `schema` are ignored.
        schema: The columns that the model reads.

    Returns:
        A batch with every column of `schema`. Histories are truncated to their latest events.

    Raises:
        InputError: If a value has the wrong type, the lists of a group differ in length, or the
            candidates are omitted or exceed `MAX_CANDIDATES`.
    """
    column_types: dict[str, ColumnType] = {
        feature.column: feature.feature_type for feature in schema.list_features()
    }
    for name in schema.list_time_columns():
        column_types[name] = "time"
    input_names = requests.schema.names if isinstance(requests, pa.RecordBatch) else list(requests)
    inputs = {name: requests[name] for name in column_types if name in input_names}
    row_count = len(requests)

    columns = {}
    for name, column_type in column_types.items():
        if name == "time" or name.startswith(format_column_name(CONTEXT, "")):
            columns[name] = _cast_values(name, inputs.get(name, pa.nulls(row_count)), column_type)
    for group in [CANDIDATE, *schema.histories]:
        prefix = format_column_name(group, "")
        group_types = {name: column_types[name] for name in column_types if name.startswith(prefix)}
        columns |= _parse_list_group(group, group_types, inputs, row_count, schema)
    for spec in schema.counters:
        lengths = None
        if spec.group == CANDIDATE:
            lengths = lists.get_lengths(columns[format_column_name(CANDIDATE, "item")])
        values = requests[spec.column] if spec.column in input_names else pa.nulls(row_count)
        columns[spec.column] = _parse_counters(values, spec, lengths)
    # A batch without columns would lose its row count.
    return pa.record_batch(columns or {"request": pa.nulls(row_count)})


def reject_misspelled_columns(input_columns: list[str], expected_columns: list[str]) -> None:
    """Raise InputError if an unknown input column resembles an omitted expected column.

    Other unknown columns are allowed, so clients survive a rollback to a model with fewer features.
    """
    column_by_spelling = {}
    for name in expected_columns:
        if name not in input_columns:
            field = name.rpartition("__")[2]
            column_by_spelling[field.casefold()] = name
            column_by_spelling[name.casefold()] = name
    for name in input_columns:
        if name in expected_columns or "___" in str(name):  # The latter is a counter.
            continue
        if matches := difflib.get_close_matches(str(name).casefold(), column_by_spelling, 1, 0.9):
            suggestion = column_by_spelling[matches[0]]
            raise InputError(f"The model has no column {name}. Did you mean {suggestion}?")


def _parse_list_group(
    group: str,
    column_types: dict[str, ColumnType],
    inputs: dict[str, pd.Series | pa.Array],
    row_count: int,
    schema: Schema,
) -> dict[str, pa.Array]:
    """Parse the list columns of the candidates or of one history."""
    lengths_by_column, values_by_column = {}, {}
    for name in column_types:
        if name in inputs:
            lengths_by_column[name], values_by_column[name] = _flatten_lists(name, inputs[name])
    lengths = _compute_group_lengths(group, lengths_by_column, row_count)

    if group == CANDIDATE:
        if column_types and not values_by_column:
            raise InputError(
                f"A request needs candidates: provide at least one of {list(column_types)}."
            )
        if lengths.max(initial=0) > MAX_CANDIDATES:
            raise InputError(
                f"A request can have at most {MAX_CANDIDATES:,} candidates; received "
                f"{lengths.max():,}. Split it into several requests."
            )
        output_lengths = lengths
    else:
        output_lengths = lengths.clip(max=schema.histories[group].length)
    output_indices = lists.concatenate_ranges(np.cumsum(lengths) - output_lengths, output_lengths)

    columns = {}
    for name, column_type in column_types.items():
        values = _cast_values(name, values_by_column.get(name, pa.nulls(0)), column_type)
        # A request that omits this column gets nulls, from null indices.
        column_lengths = lengths_by_column.get(name, np.zeros(row_count, int))
        is_present = np.repeat(column_lengths > 0, lengths)
        value_indices = pa.array(np.cumsum(is_present) - 1, mask=~is_present).take(output_indices)
        columns[name] = lists.build_list_array(values.take(value_indices), output_lengths)
    return columns


def _parse_counters(
    column: pd.Series | pa.Array, spec: CounterSpec, lengths: np.ndarray | None
) -> pa.Array:
    """Return the column with NaN for the requests that omit it. `lengths` count the candidates."""
    dim, vector_type = len(spec.list_statistics()), pa.list_(pa.float32())
    row_counts = np.ones(len(column), int) if lengths is None else lengths
    counters = np.full((row_counts.sum(), dim), np.nan, np.float32)
    try:
        data_type = vector_type if lengths is None else pa.list_(vector_type)
        column = pa.array(column, from_pandas=True).cast(data_type, safe=False)
        is_present = column.is_valid().to_numpy(zero_copy_only=False)
        counters[np.repeat(is_present, row_counts)] = read_counter_column(column, spec)
    except ValueError, TypeError, pa.ArrowException:
        raise InputError(
            f"Column `{spec.column}` must be omitted, or have {dim} numbers for each {spec.group}."
        ) from None
    return build_counter_column(counters, lengths)


def _flatten_lists(name: str, column: pd.Series | pa.Array) -> tuple[np.ndarray, Any]:
    """Return `(lengths, flat_values)` for the list column `name`."""
    if isinstance(column, pa.Array) and lists.is_list_array(column):
        return lists.get_lengths(column), column.flatten()
    rows: list[Any] = [[] if _is_missing(row) else row for row in column.tolist()]
    for row in rows:
        if not isinstance(row, list | tuple | np.ndarray):
            raise InputError(
                f"Column `{name}` must be a list in each request; received {row!r:.80}."
            )
    return np.array([len(row) for row in rows], int), [value for row in rows for value in row]


def _compute_group_lengths(
    group: str, lengths_by_column: dict[str, np.ndarray], row_count: int
) -> np.ndarray:
    """Return each request's list length, which all non-empty lists of `group` must share."""
    max_lengths = np.max([np.zeros(row_count, int), *lengths_by_column.values()], axis=0)
    for name, lengths in lengths_by_column.items():
        invalid_rows = np.flatnonzero((lengths != max_lengths) & (lengths > 0))
        if len(invalid_rows):
            row_index = invalid_rows[0]
            raise InputError(
                f"The lists of `{group}` must have equal lengths, with null for a missing value; "
                f"in request {row_index}, `{name}` has {lengths[row_index]} values and another "
                f"list has {max_lengths[row_index]}."
            )
    return max_lengths


def _cast_values(name: str, values: Any, column_type: ColumnType) -> pa.Array:
    try:
        array = values if isinstance(values, pa.Array) else _build_array(list(values))
        if column_type in ("categorical", "id"):
            return _cast_to_tokens(array)
        if pa.types.is_string(array.type):
            array = _cast_to_tokens(array)
        numbers = array.cast(pa.float64(), safe=False)
        if column_type == "numeric":
            return numbers
        max_magnitude = pc.max(pc.abs(numbers)).as_py() or 0
        if max_magnitude > MAX_UNIX_SECONDS:
            raise ValueError(f"received {max_magnitude:.0f}")
        return numbers.cast(pa.int64(), safe=False)
    except (ValueError, TypeError, pa.ArrowException) as error:
        descriptions = {"numeric": "numeric", "time": "Unix seconds (at most 1e11)"}
        expected_type = descriptions.get(column_type, "strings or integers")
        raise InputError(f"Column `{name}` must be {expected_type}; {error}.") from None


def _build_array(values: list[Any]) -> pa.Array:
    try:
        return pa.array(values, from_pandas=True)
    except pa.ArrowException, OverflowError:  # Mixed types, or integers wider than 64 bits.
        strings = [None if _is_missing(value) else str(value) for value in values]
        return pa.array(strings, pa.string())


def _cast_to_tokens(array: pa.Array) -> pa.Array:
    """Cast to strings and normalize them as ingestion does, once per distinct value."""
    if pa.types.is_null(array.type):
        array = array.cast(pa.string())
    encoded = array.dictionary_encode()
    distinct_values = encoded.dictionary
    if pa.types.is_floating(distinct_values.type):
        distinct_values = pa.array(
            [np.format_float_positional(value, trim="-") for value in distinct_values.to_numpy()]
        )
    return normalize_tokens(distinct_values.cast(pa.string())).take(encoded.indices)


def _is_missing(value: Any) -> bool:
    return value is None or value is pd.NA or (isinstance(value, float) and math.isnan(value))
