"""The canonical text of missing values, numbers and times, shared with `gati init`."""

import re

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ml.encoding.normalization import normalize_missing

from .columns import TableColumns

MALFORMED = "malformed"
"""The column that holds the text of a row that could not be split into its fields."""
PASSTHROUGH_PREFIX = "passthrough_"
"""Columns with this prefix are not normalized."""

TextColumns = dict[str, pa.Array]


def normalize_column(
    name: str, values: pa.Array, columns: TableColumns, is_typed: bool = False
) -> pa.Array:
    """Normalize the text of the raw column `name`. Values that do not parse stay unchanged.

    Args:
        name: A key of `columns.sources`.
        values: A string array.
        columns: The table that the column belongs to.
        is_typed: The file stores `values` as fractional numbers or timestamps, not as text. So
            the table's `decimal` and `time_format` do not apply.
    """
    if name.startswith(PASSTHROUGH_PREFIX):
        return values
    values = normalize_missing(values)
    if is_typed:
        return values
    table = columns.table
    if name in columns.numeric:
        return normalize_numbers(values, table.decimal)
    if name == "time" and table.time_format:
        encoded = values.dictionary_encode()
        texts = encoded.dictionary.to_pandas()
        iso_texts = normalize_times(texts, table.time_format, table.year).fillna(texts)
        return pa.array(iso_texts, pa.string()).take(encoded.indices)
    return values


def normalize_numbers(values: pa.Array, decimal: str) -> pa.Array:
    """Remove thousands separators, and replace the `decimal` mark with a point."""
    group_separator = r"[. '\xa0]" if decimal == "," else r"[, '\xa0]"
    integer_part = rf"[1-9]\d{{0,2}}({group_separator}\d{{3}})+|\d+"
    is_number = pc.match_substring_regex(
        values, rf"^[-+]?({integer_part})({re.escape(decimal)}\d+)?$"
    )
    ungrouped = pc.replace_substring_regex(values, group_separator, "")
    return pc.if_else(is_number, pc.replace_substring(ungrouped, decimal, "."), values)


def normalize_times(texts: pd.Series, time_format: str, year: int | None = None) -> pd.Series:
    """Return ISO 8601 text, or NaN where a text does not match `time_format`."""
    if year:
        if time_format == "%m%d":
            texts = texts.str.zfill(4)  # A spreadsheet drops the leading zero of 0829.
        texts = f"{year} " + texts
        time_format = f"%Y {time_format}"
    has_offset = "%z" in time_format.lower()
    times = pd.to_datetime(texts, format=time_format, errors="coerce", utc=has_offset)
    iso_format = "%Y-%m-%d %H:%M:%S"
    if "%f" in time_format:
        iso_format += ".%f"
    if has_offset:
        iso_format += "Z"
    return times.dt.strftime(iso_format)
