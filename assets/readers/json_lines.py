"""The reader of JSON lines."""

import json
from collections.abc import Iterator
from itertools import batched
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ml.errors import InputError

from .columns import TableColumns
from .files import InputFile
from .lines import read_lines
from .values import MALFORMED, TextColumns, normalize_column

_BATCH_SIZE = 8192

JsonObject = dict[str, Any]


class _FloatText(str):
    """The source text of a JSON number with a fraction or an exponent."""

    __slots__ = ()


def read_records(file: InputFile, encoding: str) -> Iterator[tuple[list[JsonObject], list[str]]]:
    """Yield batches of objects, with numbers as their source text, and of malformed lines."""
    decoder = json.JSONDecoder(parse_int=str, parse_float=_FloatText, parse_constant=str)
    for lines in batched(read_lines(file, encoding), _BATCH_SIZE, strict=False):
        records, malformed_rows = [], []
        for line in filter(None, map(str.strip, lines)):
            try:
                record = decoder.decode(line)
            except ValueError, RecursionError:
                record = None
            if isinstance(record, dict):
                records.append(record)
            else:
                malformed_rows.append(line)
        if records or malformed_rows:
            yield records, malformed_rows


def read_keys(file: InputFile, encoding: str) -> list[str]:
    """Return every key of the file's objects, in order of first appearance."""
    keys: dict[str, None] = {}
    for records, _ in read_records(file, encoding):
        keys |= dict.fromkeys(list_keys(records))
    return list(keys)


def read_columns(file: InputFile, columns: TableColumns) -> Iterator[TextColumns]:
    """Yield normalized raw columns. Each required key must appear in the first batch."""
    batches = read_records(file, columns.table.encoding)
    for batch_index, (records, malformed_rows) in enumerate(batches):
        keys = list_keys(records)
        if batch_index > 0:
            column_indices = columns.find_indices(keys)
        elif records:
            column_indices = columns.require_indices(file, keys)
        else:
            raise InputError(f"{file} is not JSON lines. Export it with one object on each line.")
        if column_indices:
            yield {
                name: _build_column(name, [record.get(keys[index]) for record in records], columns)
                for name, index in column_indices.items()
            }
        # A record with none of the columns would otherwise be dropped as an empty row.
        expected_keys = {keys[index] for index in column_indices.values()}
        malformed_rows += [
            json.dumps(record) for record in records if record and expected_keys.isdisjoint(record)
        ]
        if malformed_rows:
            yield {MALFORMED: pa.array(malformed_rows)}


def format_json_values(values: list[Any]) -> pa.Array:
    """Return `values` as text. A list is joined by commas, with null as an empty element."""
    return pa.array([_format_value(value) for value in values], pa.string())


def _format_value(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, list):
        return ",".join(_format_value(element) or "" for element in value)
    return json.dumps(value, default=str)


def list_keys(records: list[JsonObject]) -> list[str]:
    return list(dict.fromkeys(key for record in records for key in record))


def _build_column(name: str, values: list[Any], columns: TableColumns) -> pa.Array:
    texts = format_json_values(values)
    normalized = normalize_column(name, texts, columns)
    if name not in columns.numeric:
        return normalized
    is_float = pa.array([isinstance(value, _FloatText) for value in values], pa.bool_())
    return pc.if_else(is_float, texts, normalized)
