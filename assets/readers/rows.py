"""Reading a file of any supported format as batches of text, under the raw column names.

Arrow does the parsing, because Spark's CSV reader maps columns by position, hides malformed rows
and cannot open archives. Spark calls `read_rows` in its workers.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from . import delimited, json_lines, parquet
from .columns import TableColumns
from .errors import build_empty_file_error, build_encoding_error, build_parse_error
from .files import FileFormat, InputFile
from .values import MALFORMED, PASSTHROUGH_PREFIX, TextColumns

__all__ = [
    "MALFORMED",
    "PASSTHROUGH_PREFIX",
    "READER_VERSION",
    "get_raw_schema",
    "read_header",
    "read_rows",
]

READER_VERSION = 2
"""Increment this whenever the same file and settings can give different rows."""

_READERS = {
    FileFormat.DELIMITED: delimited.read_columns,
    FileFormat.JSON_LINES: json_lines.read_columns,
    FileFormat.PARQUET: parquet.read_columns,
}


def get_raw_schema(columns: TableColumns) -> pa.Schema:
    """Return the schema of `read_rows`: the 1-based `row`, the raw columns and `MALFORMED`."""
    return pa.schema(
        {"row": pa.int64()} | dict.fromkeys([*columns.sources, MALFORMED], pa.string())
    )


def read_header(file: InputFile, columns: TableColumns) -> list[str]:
    """Return the file's own column names, including those that `columns` does not use."""
    if file.format is FileFormat.PARQUET:
        return parquet.read_column_names(file)
    if file.format is FileFormat.DELIMITED:
        return delimited.find_header(file, columns).names
    try:
        return json_lines.read_keys(file, columns.table.encoding)
    except UnicodeError:
        raise build_encoding_error(file, columns.table.encoding, columns.name) from None


def read_rows(file: InputFile, columns: TableColumns) -> Iterator[pa.RecordBatch]:
    """Yield the normalized rows of `file`, without empty rows and repeated headers.

    Raises:
        InputError: The file is empty, corrupt or in another encoding, or lacks a required column.
    """
    schema = get_raw_schema(columns)
    total_row_count = 0
    try:
        for text_columns in _READERS[file.format](file, columns):
            text_columns, row_count = _drop_empty_rows(text_columns)
            if not row_count:
                continue
            text_columns["row"] = pa.array(np.arange(row_count) + total_row_count + 1)
            total_row_count += row_count
            nulls = pa.nulls(row_count, pa.string())
            yield pa.record_batch([text_columns.get(name, nulls) for name in schema.names], schema)
    except UnicodeError:
        raise build_encoding_error(file, columns.table.encoding, columns.name) from None
    except pa.ArrowInvalid as error:
        raise build_parse_error(file, error) from None
    if not total_row_count:
        raise build_empty_file_error(file)


def _drop_empty_rows(text_columns: TextColumns) -> tuple[TextColumns, int]:
    """Return the rows that have at least one non-empty value, and their number."""
    lengths = [pc.binary_length(values).fill_null(0).to_numpy() for values in text_columns.values()]
    has_value = np.any(lengths, axis=0)
    if not has_value.all():
        text_columns = {name: values.filter(has_value) for name, values in text_columns.items()}
    return text_columns, int(has_value.sum())
