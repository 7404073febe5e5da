"""A data set's Delta tables.

Each commit carries a `TableState`. The rows and the state change atomically, so a run that is
killed at any point leaves nothing to repair.
"""

import copy
import datetime as dt
import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deltalake import DeltaTable
from pydantic import ConfigDict

from ml.records import Record

if TYPE_CHECKING:
    import pyarrow as pa
    from pyspark.sql import DataFrame, SparkSession

QUARANTINE, REQUESTS, FEATURES, SCORES = "quarantine", "requests", "features", "scores"


class TableState(Record):
    """What a table was built from. Metadata of another format reads as the empty state."""

    model_config = ConfigDict(extra="ignore")

    content_hash: str = ""
    """Identifies the rows. Unlike `version`, it is unchanged by compaction."""
    config_hash: str = ""
    """Of the settings and the code version that built the table."""
    revisions: dict[str, int] = {}
    """For each input table, the manifest revision that this table reflects."""
    input_hashes: dict[str, str] = {}
    """The content hashes of the tables that this one was built from."""
    version: int = -1

    def to_commit_metadata(self) -> str:
        return self.model_dump_json(exclude={"version"}, exclude_defaults=True)


@dataclass(frozen=True)
class DeltaStore:
    root: str

    def __post_init__(self) -> None:
        # deltalake rejects a plain HTTP endpoint without this. Subprocesses inherit it.
        if os.environ.get("AWS_ENDPOINT_URL", "").startswith("http://"):
            os.environ.setdefault("AWS_ALLOW_HTTP", "true")

    def get_uri(self, table: str) -> str:
        return f"{self.root}/{table}"

    def has_table(self, table: str) -> bool:
        return DeltaTable.is_deltatable(self.get_uri(table))

    def open_table(self, table: str) -> DeltaTable:
        return DeltaTable(self.get_uri(table))

    def get_state(self, table: str) -> TableState | None:
        """Return None if the table does not exist."""
        if not self.has_table(table):
            return None
        delta_table = self.open_table(table)
        state = TableState.model_validate_json(get_commit_metadata(delta_table) or "{}")
        return copy.replace(state, version=delta_table.version())

    def count_rows(self, table: str) -> int:
        return self.open_table(table).count()

    def scan(
        self, table: str, columns: list[str] | None = None, condition: str | None = None
    ) -> pa.RecordBatchReader:
        """Stream rows without the JVM, in no particular order."""
        import pyarrow as pa

        return pa.RecordBatchReader.from_stream(self.open_table(table).scan(columns, condition))

    def read(self, spark: SparkSession, table: str) -> DataFrame:
        return spark.read.format("delta").load(self.get_uri(table))

    def write(
        self,
        frame: DataFrame,
        table: str,
        state: TableState | None = None,
        *,
        append: bool = False,
        replace_where: str | None = None,
        partition_by: Iterable[str] = (),
    ) -> None:
        """Append `frame`, else replace the rows matching `replace_where`, else replace them all."""
        writer = frame.write.format("delta").mode("append" if append else "overwrite")
        writer = writer.option("userMetadata", (state or TableState()).to_commit_metadata())
        writer = writer.option(
            "mergeSchema" if append or replace_where else "overwriteSchema", True
        )
        if replace_where and not append:
            writer = writer.option("replaceWhere", replace_where)
        writer.partitionBy(*partition_by).save(self.get_uri(table))


def get_commit_metadata(table: DeltaTable) -> str | None:
    """Return the `userMetadata` of the newest commit that has any."""
    for commit in _read_commits(table):
        if metadata := commit.get("userMetadata"):
            return metadata
    return None


def _read_commits(table: DeltaTable) -> Iterator[dict[str, Any]]:
    """Yield the `commitInfo` of each commit that is still in the log, newest first."""
    if not table.table_uri.startswith("file:"):
        yield from table.history()
        return
    # `history` is empty, without an error, if the table's resolved path contains `#` or `?`.
    log_directory = Path.from_uri(table.table_uri) / "_delta_log"
    for version in range(table.version(), -1, -1):
        path = log_directory / f"{version:020}.json"
        if not path.exists():
            return
        with path.open("rb") as lines:
            actions = map(json.loads, lines)
            yield next((action["commitInfo"] for action in actions if "commitInfo" in action), {})


def format_in_condition(column: str, values: Iterable[str | dt.date]) -> str:
    """Return `column IN (...)` for Spark and deltalake. `values` are hashes or dates, unescaped."""
    literals = [
        f"DATE '{value}'" if isinstance(value, dt.date) else f"'{value}'" for value in values
    ]
    return f"{column} IN ({', '.join(sorted(literals))})" if literals else "false"
