"""The times of the snapshots of users and items, as pure functions of the manifest.

A snapshot's time is its `time` column, else the start of the day in its path, else the end of the
log when it was delivered.
"""

import copy
from collections.abc import Set

from assets.config.dataset import DatasetConfig
from assets.readers.path_dates import find_path_date

from .manifest import MAX_TIME, SNAPSHOT_KEYS, Manifest, Source, Status
from .parsing import get_midnight


def date_snapshots(
    manifest: Manifest, returned_ids: Set[str], log_table: str, now: int
) -> Manifest:
    """Record the time of each newly delivered snapshot.

    Args:
        manifest: After the delivery's sources were accepted.
        returned_ids: The sources that had been overwritten, and are in the input again.
        log_table: The table whose newest time is the end of the log.
        now: Unix seconds. It bounds the end of the log, which a stray row may put in the future.
    """
    last_times = [
        source.statistics.last_time
        for source in manifest.select_sources(Status.ACCEPTED, log_table)
        if source.statistics.last_time != MAX_TIME
    ]
    log_end = min(max(last_times, default=0) + 1, now)
    snapshots = [
        source
        for source in manifest.select_sources(Status.ACCEPTED)
        if source.table in SNAPSHOT_KEYS
    ]
    # A later delivery is a later snapshot, even if the log has not advanced.
    next_times = dict.fromkeys(SNAPSHOT_KEYS, log_end)
    for source in snapshots:
        next_times[source.table] = max(
            [next_times[source.table], *(time + 1 for time in source.ingestion_watermarks)]
        )
    updated = []
    for source in snapshots:
        days = {day for name in source.names if (day := find_path_date(name))}
        # Renaming an undated file to a dated name, as archiving does, is not a delivery.
        if days and not source.ingestion_watermarks:
            updated.append(
                copy.replace(source, snapshot_days=sorted(days.union(source.snapshot_days)))
            )
        elif source.id in returned_ids or not (source.ingestion_watermarks or source.snapshot_days):
            updated.append(
                copy.replace(
                    source,
                    ingestion_watermarks=sorted(
                        {*source.ingestion_watermarks, next_times[source.table]}
                    ),
                )
            )
    return manifest.update_sources(updated)


def list_snapshots(source: Source, config: DatasetConfig) -> dict[str, int]:
    """Return the source's times by snapshot id. With a `time` column, there is one dummy time."""
    times = [
        get_midnight(day, config.zone) for day in source.snapshot_days
    ] + source.ingestion_watermarks
    if config.tables[source.table].time or not times:
        times = [0]
    return {f"{source.id}-{time}": time for time in sorted(times)}


def list_snapshot_ids(manifest: Manifest, config: DatasetConfig, table: str) -> set[str]:
    sources = manifest.select_sources(Status.ACCEPTED, table)
    return {snapshot_id for source in sources for snapshot_id in list_snapshots(source, config)}
