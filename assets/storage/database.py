"""SQLite files for the append-only records: the manifest and the decision log."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path


@contextmanager
def open_transaction(path: Path, table_definition: str) -> Iterator[sqlite3.Connection]:
    """Open `path`, create its table if needed, and commit unless the block raises."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path, timeout=60)) as connection, connection:
        connection.execute(f"CREATE TABLE IF NOT EXISTS {table_definition}")
        yield connection
