"""Reading text files by line, with a limit on the line length."""

import io
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import islice

from .errors import build_empty_file_error, build_encoding_error, build_line_length_error
from .files import InputFile

MAX_LINE_LENGTH = 1 << 20
BYTE_ORDER_MARK = "\ufeff"


def read_lines(file: InputFile, encoding: str) -> Generator[str]:
    """Yield each line without its line break and byte order mark."""
    with file.open() as stream:
        text = io.TextIOWrapper(stream, encoding)
        while line := text.readline(MAX_LINE_LENGTH + 1):
            if len(line) > MAX_LINE_LENGTH:
                raise build_line_length_error(file)
            yield line.removeprefix(BYTE_ORDER_MARK).rstrip("\n")


def read_first_lines(file: InputFile, encoding: str, table_name: str, line_count: int) -> list[str]:
    """Return up to `line_count` lines. Raise `InputError` for a wrong encoding or no content."""
    try:
        with closing(read_lines(file, encoding)) as all_lines:
            lines = list(islice(all_lines, line_count))
    except UnicodeError:
        raise build_encoding_error(file, encoding, table_name) from None
    if any("\0" in line for line in lines):
        raise build_encoding_error(file, encoding, table_name)
    if not any(line.strip() for line in lines):
        raise build_empty_file_error(file)
    return lines


def read_blocks(file: InputFile, encoding: str, skip_line_count: int) -> Iterator[bytes]:
    """Yield the text after `skip_line_count` lines as UTF-8 blocks of whole lines, about 1 MiB."""
    with file.open() as stream:
        text = io.TextIOWrapper(stream, encoding, newline="")
        for _ in range(skip_line_count):
            text.readline()
        while block := text.read(MAX_LINE_LENGTH):
            newline_index = block.rfind("\n")
            last_line_start = max(newline_index, block.rfind("\r", newline_index + 1)) + 1
            block += text.readline(MAX_LINE_LENGTH + 1)
            if len(block) - last_line_start > MAX_LINE_LENGTH:
                raise build_line_length_error(file)
            # Concatenated exports have a byte order mark before each header.
            block = block.removeprefix(BYTE_ORDER_MARK).replace(f"\n{BYTE_ORDER_MARK}", "\n")
            yield block.encode()
