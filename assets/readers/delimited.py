"""The reader of CSV, TSV and other delimited text."""

import csv
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ml.errors import InputError

from .columns import TableColumns
from .files import InputFile
from .lines import read_blocks, read_first_lines
from .quoting import QuoteEscaper
from .values import MALFORMED, TextColumns, normalize_column

SEPARATORS = ",;\t|"
_MAX_HEADER_SEARCH_LINES = 50


class Header(NamedTuple):
    separator: str
    names: list[str]
    line_count: int
    """The number of lines before the first data row."""


def split_line(line: str, separator: str) -> list[str]:
    """Split one line into fields. In a tab-separated line, an unpaired quote is literal."""
    if separator == "\t" and line.count('"') % 2:
        return line.split(separator)
    return next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator), [])


def find_header(file: InputFile, columns: TableColumns) -> Header:
    """Return the line and separator that name the most of `columns`, or the configured header."""
    table = columns.table
    lines = read_first_lines(file, table.encoding, columns.name, _MAX_HEADER_SEARCH_LINES)
    candidates = [
        Header(separator, split_line(line, separator), line_number)
        for separator in dict.fromkeys(table.separator + SEPARATORS)
        for line_number, line in enumerate(lines, 1)
        if line.strip()
    ]
    best = max(candidates, key=lambda header: len(columns.find_indices(header.names)))
    column_indices = columns.find_indices(best.names)
    if table.header and not columns.required <= column_indices.keys():
        for first_row in candidates:
            if len(first_row.names) == len(table.header):
                return Header(first_row.separator, table.header, first_row.line_count - 1)
        raise InputError(
            f"{file} does not have the {len(table.header)} columns {', '.join(table.header)}. "
            f"Correct {columns.name}.header, or move the file if it belongs to another data set."
        )
    return best if column_indices else max(candidates, key=lambda header: len(header.names))


def read_columns(file: InputFile, columns: TableColumns) -> Iterator[TextColumns]:
    """Yield the normalized raw columns of each block, then the block's malformed rows."""
    header = find_header(file, columns)
    column_indices = columns.require_indices(file, header.names)
    escaper = QuoteEscaper(file, header.separator, len(header.names))
    blocks = read_blocks(file, columns.table.encoding, header.line_count)
    for block in escaper.escape_blocks(blocks):
        if not block:
            continue
        table, malformed_rows = _parse_block(block, header)
        for batch in table.to_batches():
            batch = _drop_repeated_headers(batch, header.names)
            yield {
                name: normalize_column(name, batch[index], columns)
                for name, index in column_indices.items()
            }
        if malformed_rows:
            yield {MALFORMED: pa.array(malformed_rows)}


def _parse_block(block: bytes, header: Header) -> tuple[pa.Table, list[str]]:
    """Return the rows that have the header's number of fields, and the text of the others."""
    malformed_rows = []

    def collect_malformed_row(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(f" \t\r\n\x1a{header.separator}"):
            malformed_rows.append(row.text)
        return "skip"

    names = [str(index) for index in range(len(header.names))]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(block),
        pyarrow.csv.ReadOptions(column_names=names, block_size=len(block) + 1, use_threads=False),
        pyarrow.csv.ParseOptions(
            delimiter=header.separator,
            newlines_in_values=True,
            invalid_row_handler=collect_malformed_row,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), check_utf8=False
        ),
    )
    return table, malformed_rows


def _drop_repeated_headers(batch: pa.RecordBatch, names: list[str]) -> pa.RecordBatch:
    is_header = pa.scalar(True)
    for values, name in zip(batch.columns, names, strict=True):
        is_header = pc.and_(is_header, pc.equal(values, name))
        if not is_header.true_count:
            return batch
    return batch.filter(pc.invert(is_header))
