"""Distinguishing literal quotes from quoted fields in delimited text.

A CSV parser treats a quote at the start of a field as opening a quoted field. If the quote is
literal, as in `"Best socks`, the parser merges all rows up to the next quote. This module escapes
such quotes before Arrow parses the text.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import accumulate

import pyarrow as pa
import pyarrow.compute as pc

from ml.errors import InputError

from .files import InputFile
from .lines import MAX_LINE_LENGTH

_MAX_EXCERPT_LENGTH = 80


class QuoteEscaper:
    """Escapes the literal quotes of one file whose rows have `column_count` fields."""

    def __init__(self, file: InputFile, separator: str, column_count: int) -> None:
        self._file = file
        self._separator = separator.encode()
        self._column_count = column_count
        delimiter = rf"\x{ord(separator):02x}"
        padding = "" if separator == " " else " *"
        quoted = rf'"[^"]*(?:""[^"]*)*"{padding}'
        field = rf'(?:{quoted}|[^"{delimiter}\r\n][^{delimiter}\r\n]*|)'
        record = rf"{field}(?:{delimiter}{field})*"
        self._valid_line_pattern = rf"^{record}[\r\n]*$"
        self._valid_record = re.compile(rf"{record}(?:\r\n?|\n|\Z)".encode())
        # Matches every field: one that is not validly quoted ends at the next separator.
        self._field = re.compile(
            rf"{delimiter}(?:({quoted})(?={delimiter}|\Z)|([^{delimiter}]*))".encode()
        )

    def escape_blocks(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        """Turn blocks of whole lines into blocks of whole, validly quoted records."""
        remainder = b""
        for block in blocks:
            escaped, remainder = self._escape_block(remainder + block, is_last=False)
            yield escaped
        yield self._escape_block(remainder, is_last=True)[0]

    def _escape_block(self, block: bytes, is_last: bool) -> tuple[bytes, bytes]:
        """Return the escaped records, and the remainder that depends on the next block."""
        if b'"' not in block:
            return block, b""
        lines = block.splitlines(keepends=True)
        is_valid = pc.match_substring_regex(pa.array(lines, pa.binary()), self._valid_line_pattern)
        if not is_valid.false_count:
            return block, b""
        offsets = [0, *accumulate(map(len, lines))]
        record_end = 0
        for index in pc.indices_nonzero(pc.invert(is_valid)).to_pylist():
            start = offsets[index]
            if start < record_end:
                continue
            match = self._valid_record.match(block, start)
            if match is None and not is_last and len(block) - start <= MAX_LINE_LENGTH:
                return b"".join(lines[:index]), block[start:]
            if match and self._is_multiline_record(match[0]):
                record_end = match.end()
            else:
                lines[index] = self._escape_line(lines[index])
        return b"".join(lines), b""

    def _is_multiline_record(self, text: bytes) -> bool:
        """Test whether validly quoted `text` is one row, and not several with literal quotes."""
        if not self._is_complete_row(text):
            return False
        lines = [line for line in text.splitlines() if line.strip(b" ")]
        row_count = sum(self._is_complete_row(line) for line in lines)
        if row_count < 2 or row_count <= len(lines) / 2:
            return True
        # Both readings are valid. Tabs are rare inside a value, but commas are not.
        if self._separator == b"\t":
            return False
        excerpt = lines[0].decode()[:_MAX_EXCERPT_LENGTH]
        raise InputError(
            f"{self._file} has a quote that joins {len(lines)} lines which are also valid as "
            f"separate rows, starting at {excerpt!r}. If they are separate rows, remove or escape "
            "the quote. If they are one row, export the file as JSON lines or Parquet."
        )

    def _is_complete_row(self, text: bytes) -> bool:
        return len(self._split_fields(text)) == self._column_count

    def _split_fields(self, text: bytes) -> list[tuple[bytes, bytes]]:
        """Return `(quoted, unquoted)` for each field. At least one of the two is empty."""
        return self._field.findall(self._separator + text.rstrip(b"\r\n"))

    def _escape_line(self, line: bytes) -> bytes:
        fields = []
        for quoted, unquoted in self._split_fields(line):
            if unquoted.startswith(b'"'):
                fields.append(b'"' + unquoted.replace(b'"', b'""') + b'"')
            else:
                fields.append(quoted or unquoted)
        return self._separator.join(fields) + b"\n"
