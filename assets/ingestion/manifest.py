"""The manifest: every file content that a data set has ingested, refused or withdrawn.

It is stored as a journal. A revision holds only the entries that changed, and any earlier
revision can be loaded, so a derived table needs only a revision number to find its stale days.
"""

import copy
import datetime as dt
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from assets.storage.database import open_transaction
from ml.records import Record

SNAPSHOT_KEYS = {"users": "user", "items": "item"}
"""The tables whose files are snapshots of attributes, with their keys. The others are logs."""
MIN_TIME, MAX_TIME = -(2**62), 2**62

_TABLE_DEFINITION = "journal (key TEXT, revision INTEGER, value TEXT, PRIMARY KEY (key, revision))"
_INPUT_KEY = "input"


class Status(StrEnum):
    STAGED = "staged"
    """Being read into the raw table, and not yet validated."""
    ACCEPTED = "accepted"
    REFUSED = "refused"
    WITHDRAWN = "withdrawn"
    """Removed by `gati withdraw`. The entry blocks the content while its file is in the input."""
    PENDING_DELETION = "pending deletion"
    """The entry is dropped once its raw rows have been deleted."""


class RefusalCause(StrEnum):
    UNREADABLE = "it cannot be read with the configured settings"
    BAD_ROWS = "it has too many bad rows"
    LIMIT_EXCEEDED = "it exceeds a limit"


class Refusal(Record):
    cause: RefusalCause
    message: str
    """May quote a row, so it is never sent to the webhook."""


class Replacement(Record):
    """The source `source_id` replaces the rows with `first_time <= time <= last_time`."""

    source_id: str
    first_time: int = MIN_TIME
    last_time: int = MAX_TIME

    @property
    def covers_all_rows(self) -> bool:
        return (self.first_time, self.last_time) == (MIN_TIME, MAX_TIME)


class SourceStatistics(Record):
    """Statistics of a source's unreplaced rows. Only the two counts include quarantined rows."""

    config_hash: str = ""
    """The hash of the parsing settings and the replacements that they were computed under."""
    row_count: int = 0
    bad_row_count: int = 0
    days: dict[dt.date, int] = {}
    first_time: int = MIN_TIME
    last_time: int = MAX_TIME
    """Unbounded if the rows have no times."""
    empty_columns: list[str] = []
    shared_id_days: list[dt.date] = []
    """The days of each `id` of this source that occurs on more than one day."""
    click_rate_outlier_days: list[dt.date] = []
    """The days on which this source's own click rate is outside the bounds in `[checks]`."""

    @property
    def good_row_count(self) -> int:
        return self.row_count - self.bad_row_count


class Source(Record):
    """One file content, as read into one table under one reader configuration."""

    id: str
    table: str
    content_hash: str
    size: int = 0
    """In bytes, after decompression."""
    names: list[str]
    """Its paths within the input when it was last there."""
    precedence: tuple[str, int] = ("", 0)
    """The sort key (file stem, arrival index). For one key and time, the greatest is used."""
    is_test: bool = False
    is_present: bool = True
    status: Status = Status.STAGED
    has_raw_rows: bool = False
    """True from just before its rows are written until they have been deleted."""
    refusal: Refusal | None = None
    failed_check: str | None = None
    """The table whose data check it failed after it was accepted."""
    statistics: SourceStatistics = SourceStatistics()
    replacements: list[Replacement] = []
    """For a snapshot, which has no time range, they only mark it as no longer current."""

    snapshot_days: list[dt.date] = []
    """For a snapshot: the dates in the paths under which it was delivered."""
    ingestion_watermarks: list[int] = []
    """For a snapshot without such a date: the log's maximum time at each of its deliveries."""

    @property
    def name(self) -> str:
        return self.names[0]

    @property
    def is_replaced(self) -> bool:
        return any(replacement.covers_all_rows for replacement in self.replacements)

    @property
    def cache_key(self) -> tuple[object, ...]:
        """The fields that determine this source's rows in the clean table."""
        return (
            self.id,
            self.statistics,
            self.replacements,
            self.snapshot_days,
            self.ingestion_watermarks,
        )


@dataclass(frozen=True)
class Manifest:
    sources: dict[str, Source] = field(default_factory=dict)
    input: str | None = None
    revision: int = 0

    def select_sources(self, status: Status, table: str | None = None) -> list[Source]:
        return [
            source
            for source in self.sources.values()
            if source.status == status and table in (None, source.table)
        ]

    def get_days(self, table: str) -> set[dt.date]:
        sources = self.select_sources(Status.ACCEPTED, table)
        return {day for source in sources for day in source.statistics.days}

    def list_tables(self) -> set[str]:
        """Return the tables that have an accepted source."""
        return {source.table for source in self.select_sources(Status.ACCEPTED)}

    def update_sources(self, sources: Iterable[Source]) -> Manifest:
        return copy.replace(self, sources=self.sources | {source.id: source for source in sources})


@dataclass(frozen=True)
class ManifestStore:
    path: Path

    def load(self, revision: int | None = None) -> Manifest:
        """Return the manifest at `revision`, by default the newest."""
        if not self.path.exists():
            return Manifest()
        with open_transaction(self.path, _TABLE_DEFINITION) as connection:
            # SQLite takes the bare column `value` from the row that has the maximum.
            rows = connection.execute(
                "SELECT key, value, max(revision) FROM journal "
                "WHERE revision <= coalesce(?, revision) GROUP BY key",
                [revision],
            ).fetchall()
        values = {key: value for key, value, _ in rows if value is not None}
        location = values.pop(_INPUT_KEY, None)
        sources = {key: Source.model_validate_json(value) for key, value in values.items()}
        return Manifest(sources, location, max((row[2] for row in rows), default=0))

    def commit(self, manifest: Manifest) -> Manifest:
        """Append the entries that differ from the newest revision, in one transaction."""
        stored = self.load()
        changes: dict[str, str | None] = dict.fromkeys(stored.sources.keys() - manifest.sources)
        for key, source in manifest.sources.items():
            if source != stored.sources.get(key):
                changes[key] = source.model_dump_json(exclude_defaults=True)
        if manifest.input != stored.input:
            changes[_INPUT_KEY] = manifest.input
        if not changes:
            return stored
        revision = stored.revision + 1
        with open_transaction(self.path, _TABLE_DEFINITION) as connection:
            connection.executemany(
                "INSERT INTO journal VALUES (?, ?, ?)",
                [(key, revision, value) for key, value in changes.items()],
            )
        return copy.replace(manifest, revision=revision)
