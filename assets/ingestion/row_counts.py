"""What became of the rows that were read. Quick to import."""

from assets.storage.delta import DeltaStore
from ml.records import Record

from .manifest import Manifest, ManifestStore, Status


class RowCounts(Record):
    """`read = kept + duplicates + quarantined`. Replaced rows are in none of them."""

    read: int
    kept: int
    duplicates: int
    quarantined: int


def count_rows(store: DeltaStore, manifest: Manifest, table: str) -> RowCounts:
    sources = manifest.select_sources(Status.ACCEPTED, table)
    read = sum(source.statistics.row_count for source in sources)
    quarantined = sum(source.statistics.bad_row_count for source in sources)
    kept = store.count_rows(f"clean_{table}")
    # A snapshot that returns after another is read once, but can be kept as two versions.
    kept = min(kept, read - quarantined)
    duplicates = read - quarantined - kept
    return RowCounts(read=read, kept=kept, duplicates=duplicates, quarantined=quarantined)


def count_all_rows(store: DeltaStore, manifests: ManifestStore) -> dict[str, RowCounts]:
    """Count the rows of each clean table, as of the manifest revision that it reflects."""
    counts = {}
    for table in sorted(manifests.load().list_tables()):
        if state := store.get_state(f"clean_{table}"):
            counts[table] = count_rows(store, manifests.load(state.revisions.get(table, 1)), table)
    return counts
