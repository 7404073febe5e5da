"""Sampling the first rows of files whose columns are not configured yet."""

import datetime
import glob
import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath

import pandas as pd
import pyarrow as pa

from assets.config.tables import get_header_key
from assets.readers import json_lines, parquet
from assets.readers.delimited import SEPARATORS, split_line
from assets.readers.errors import build_encoding_error
from assets.readers.files import FileFormat, InputFile
from assets.readers.lines import read_first_lines
from assets.readers.path_dates import find_path_date
from assets.readers.values import TextColumns
from ml.encoding.normalization import normalize_missing

_MAX_SAMPLE_ROWS = 120_000
# A sample can be this much shorter than requested, because of headers and malformed lines.
_SKIPPED_LINE_ALLOWANCE = 100
_PREVIEW_ROWS = 200
_MAX_HEADER_SEARCH_LINES = 20
_MIN_CONSISTENT_FRACTION = 0.8
_TABLE_PLACEHOLDER = "<table>"
_EXTENSIONS = re.compile(r"(\.[A-Za-z][A-Za-z0-9]*)+$")
# A UUID, or numbers with the separators between them.
_VARIABLE_TEXT = re.compile(r"([-_./T]?([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d+))+")


@dataclass
class Sample:
    """Files with the same columns, and their first rows as text."""

    files: list[InputFile]
    rows: pd.DataFrame
    encoding: str
    separator: str | None = None
    row_dates: list[datetime.date | None] = field(default_factory=list)
    """For each row, the date in the path of its file."""

    @property
    def file_dates(self) -> set[datetime.date | None]:
        """The dates in the paths of `files`, with None if a path has no date."""
        return {find_path_date(file.name) for file in self.files}

    @property
    def title(self) -> str:
        first_file, *other_files = self.files
        return f"{first_file.name} and {len(other_files)} more" if other_files else first_file.name

    @property
    def is_complete(self) -> bool:
        """Whether `rows` is below the size limit, and so is taken to hold every row."""
        return len(self.rows) < _MAX_SAMPLE_ROWS - _SKIPPED_LINE_ALLOWANCE

    @cached_property
    def decimal(self) -> str:
        """The decimal mark. Exactly three digits after a mark may be a thousands group."""
        texts = self.rows.head(1000).stack()
        has_decimal_comma = texts.str.fullmatch(r"-?\d+,(\d{1,2}|\d{4,})").any()
        has_decimal_point = texts.str.fullmatch(r"-?\d+\.(\d{1,2}|\d{4,})").any()
        has_number_list = texts.str.fullmatch(r"-?\d+(,\d+){2,}").any()
        return "," if has_decimal_comma and not has_decimal_point and not has_number_list else "."

    def get_dialect(self) -> dict[str, str]:
        dialect = {"encoding": self.encoding, "separator": self.separator, "decimal": self.decimal}
        return {key: value for key, value in dialect.items() if value}

    def derive_patterns(self, all_files: list[InputFile]) -> list[str]:
        """Return globs that also match later dates, and few of the other files in `all_files`."""
        other_files = set(all_files) - set(self.files)
        return sorted(
            {
                min(
                    patterns, key=lambda pattern: sum(file.matches(pattern) for file in other_files)
                )
                for patterns in set(map(_list_patterns, self.files))
            }
        )


def sample_tables(files: list[InputFile], encoding: str, messages: list[str]) -> list[Sample]:
    """Return a sample for each distinct set of columns. Skipped files go to `messages`."""
    samples: dict[frozenset[str], Sample] = {}
    for file in files:
        preview = _sample_file(file, encoding, _PREVIEW_ROWS)
        if preview is None:
            messages.append(f"Skipped {file.name}: it is not a table with a header and rows.")
            continue
        sample = samples.setdefault(
            frozenset(map(get_header_key, preview.rows)),
            Sample([], preview.rows[:0], encoding, preview.separator),
        )
        sample.files.append(file)
        if not sample.is_complete:
            continue
        if addition := _sample_file(file, encoding, _MAX_SAMPLE_ROWS - len(sample.rows)):
            names_by_key = {get_header_key(name): name for name in sample.rows}
            names = [names_by_key.get(get_header_key(name), name) for name in addition.rows]
            rows = addition.rows.set_axis(names, axis=1)
            sample.rows = pd.concat([sample.rows, rows], ignore_index=True)
            sample.row_dates += [find_path_date(file.name)] * len(rows)
    return list(samples.values())


def _list_patterns(file: InputFile) -> tuple[str, str]:
    """Return a glob of the name up to its first digit, and one with a wildcard for each number."""
    path = PurePosixPath(file.name)
    directory = "" if file.member or not path.parent.name else f"{path.parent}/"
    name = directory + path.name.partition(".")[0]
    prefix = re.split(r"\d", name)[0].rstrip("-_ ")
    words = re.findall(r"[^\W\d_]{2,}", name)
    short_pattern = f"{glob.escape(prefix)}*" if prefix or not words else f"*{max(words, key=len)}*"
    stem = glob.escape(directory + _EXTENSIONS.sub("", path.name))
    return short_pattern, _VARIABLE_TEXT.sub("*", stem).rstrip("*") + "*"


def _sample_file(file: InputFile, encoding: str, row_count: int) -> Sample | None:
    """Return about `row_count` rows of `file`, or None if it is not a table."""
    separator = None
    if file.format is FileFormat.PARQUET:
        columns = parquet.read_first_rows(file, row_count)
    elif file.format is FileFormat.JSON_LINES:
        columns = _sample_json_lines(file, encoding)
    elif file.path.stat().st_size:
        lines = read_first_lines(file, encoding, _TABLE_PLACEHOLDER, row_count)
        separator, columns = _parse_delimited(lines)
    else:
        return None
    rows = pd.DataFrame(
        {name: normalize_missing(values).to_pylist() for name, values in columns.items()},
        dtype=object,
    )
    return None if rows.empty else Sample([file], rows, encoding, separator)


def _sample_json_lines(file: InputFile, encoding: str) -> TextColumns:
    # This raises for a wrong encoding or an empty file.
    read_first_lines(file, encoding, _TABLE_PLACEHOLDER, _PREVIEW_ROWS)
    try:
        records, malformed_rows = next(json_lines.read_records(file, encoding), ([], []))
    except UnicodeError:
        raise build_encoding_error(file, encoding, _TABLE_PLACEHOLDER) from None
    if len(records) <= max(len(malformed_rows), 1):
        return {}
    return {
        key: json_lines.format_json_values([record.get(key) for record in records])
        for key in json_lines.list_keys(records)
    }


def _score_separator(lines: list[str], separator: str) -> tuple[int, int]:
    """Return `(line_count, field_count)` for the most common field count above 1.

    `csv.Sniffer` is not used, because it mistakes a decimal comma in every row for the separator.
    """
    line_counts = Counter(len(split_line(line, separator)) for line in lines)
    del line_counts[1]
    return max(((count, field_count) for field_count, count in line_counts.items()), default=(0, 0))


def _parse_delimited(lines: list[str]) -> tuple[str, TextColumns]:
    """Return the separator and the named columns. There are none if `lines` is not a table."""
    lines = [line for line in lines if line.strip(f" {SEPARATORS}")]
    separator = max(SEPARATORS, key=lambda mark: _score_separator(lines[:_PREVIEW_ROWS], mark))
    if not lines:
        return separator, {}
    rows = [split_line(line, separator) for line in lines]
    field_counts = [len(row) for row in rows]
    [(column_count, consistent_count)] = Counter(field_counts).most_common(1)
    title_line_count = field_counts.index(column_count)
    if consistent_count < _MIN_CONSISTENT_FRACTION * (len(rows) - title_line_count):
        return separator, {}
    rows = [row for row in rows if len(row) == column_count]
    header_index = _find_header_index(rows[:_MAX_HEADER_SEARCH_LINES])
    header = rows[header_index]
    if any(re.fullmatch(r"[-\d.]+", name) for name in header):  # A data row, not a header.
        return separator, {}
    rows = [row for row in rows[header_index:] if row != header]
    keys = [get_header_key(name) for name in header]
    return separator, {
        header[index].strip(): pa.array([row[index] for row in rows], pa.string())
        for index, key in enumerate(keys)
        if key and key not in keys[:index]
    }


def _find_header_index(rows: list[list[str]]) -> int:
    """Return the index of the first nearly full row. Title rows have mostly empty fields."""
    value_counts = [sum(map(bool, row)) for row in rows]
    min_value_count = max(max(value_counts) - 1, min(2, len(rows[0])))
    return next((index for index, count in enumerate(value_counts) if count >= min_value_count), 0)
