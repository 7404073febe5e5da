"""The days that differ between two revisions of the manifest. Pure functions."""

import datetime as dt
from collections.abc import Iterable, Set

from .manifest import Manifest, Source, Status


def get_changed_days(previous: Manifest, current: Manifest, table: str) -> set[dt.date]:
    """Return the days on which the clean rows of `table` can differ between two revisions."""
    before, after = (
        {source.id: source for source in manifest.select_sources(Status.ACCEPTED, table)}
        for manifest in (previous, current)
    )
    days: set[dt.date] = set()
    for source_id in before.keys() | after.keys():
        versions = [sources[source_id] for sources in (before, after) if source_id in sources]
        if len(versions) == 1 or versions[0].cache_key != versions[1].cache_key:
            days.update(day for source in versions for day in source.statistics.days)
    return add_shared_id_days(days, [*before.values(), *after.values()])


def add_shared_id_days(days: Set[dt.date], sources: Iterable[Source]) -> set[dt.date]:
    """Add the days that can share an `id` with `days`."""
    links = (source.statistics.shared_id_days for source in sources)
    return set(days).union(*(linked for linked in links if not days.isdisjoint(linked)))
