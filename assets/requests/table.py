"""Keeping the `requests` table consistent with the clean tables, rebuilding the fewest days."""

import datetime as dt
from collections.abc import Callable, Mapping, Set

from pyspark.sql import SparkSession

from assets.config.dataset import DatasetConfig
from assets.config.request_schema import build_request_schema
from assets.ingestion.changed_days import get_changed_days
from assets.ingestion.manifest import SNAPSHOT_KEYS, Manifest, ManifestStore, Status
from assets.ingestion.snapshots import list_snapshot_ids
from assets.storage.delta import REQUESTS, DeltaStore, TableState, format_in_condition
from ml.errors import InputError
from ml.records import compute_hash

from .attributes import find_affected_days
from .clean_tables import CleanTables
from .shapes import SHAPES, impressions

BUILDER_VERSION = 4
"""Part of the content hash. Raise it when a change in this package changes any row."""


def select_ingested_tables(config: DatasetConfig, manifest: Manifest) -> DatasetConfig:
    """Return `config` without the optional tables that have no rows."""
    required_names = {name for name, table in config.tables.items() if not table.optional}
    return config.select_tables(required_names | (manifest.list_tables() & config.tables.keys()))


def read_clean_tables(
    spark: SparkSession, store: DeltaStore, manifest: Manifest, config: DatasetConfig
) -> CleanTables:
    config = select_ingested_tables(config, manifest)
    _get_clean_states(store, config)
    tables = {name: store.read(spark, f"clean_{name}") for name in config.tables}
    sources = manifest.select_sources(Status.ACCEPTED)
    return CleanTables(config, tables, sum(source.statistics.row_count for source in sources))


def update_requests(
    get_spark: Callable[[], SparkSession],
    store: DeltaStore,
    manifests: ManifestStore,
    config: DatasetConfig,
) -> set[dt.date] | None:
    """Return the days that were rebuilt, or None if the whole table was."""
    manifest = manifests.load()
    config = select_ingested_tables(config, manifest)
    clean_states = _get_clean_states(store, config)
    config_hash = compute_hash(
        BUILDER_VERSION,
        build_request_schema(config),
        {name: state.config_hash for name, state in clean_states.items()},
        [config.history_configs, config.ages.groups, config.ages.labels],
        [config.sequences, config.sessions],
    )
    input_hashes = {f"clean_{name}": state.content_hash for name, state in clean_states.items()}
    state = TableState(
        content_hash=compute_hash(config_hash, input_hashes),
        config_hash=config_hash,
        revisions={name: state.revisions.get(name, 0) for name, state in clean_states.items()},
        input_hashes=input_hashes,
    )
    previous = store.get_state(REQUESTS)
    if previous and (previous.config_hash != config_hash or config.ingest.rebuild):
        previous = None
    if previous and previous.input_hashes == input_hashes:
        return set()

    tables = read_clean_tables(get_spark(), store, manifest, config)
    revisions = {
        name: (manifests.load(previous.revisions[name]), manifests.load(state.revisions[name]))
        for name in config.tables
        if previous
    }
    snapshot_ids = {
        name: [list_snapshot_ids(revision, config, name) for revision in revisions[name]]
        for name in revisions.keys() & SNAPSHOT_KEYS.keys()
    }
    has_lost_snapshot = any(before - after for before, after in snapshot_ids.values())
    if previous is None or config.shape != "impressions" or has_lost_snapshot:
        store.write(SHAPES[config.shape].build_requests(tables), REQUESTS, state)
        return None
    changed_days = {
        name: get_changed_days(*pair, name)
        for name, pair in revisions.items()
        if name not in SNAPSHOT_KEYS
    }
    new_snapshot_ids = {name: after - before for name, (before, after) in snapshot_ids.items()}
    for name, days in find_affected_days(tables.tables, new_snapshot_ids).items():
        changed_days[name] |= days
    previous_days, current_days = (
        revision.get_days("impressions") for revision in revisions["impressions"]
    )
    if days := find_stale_days(changed_days, previous_days | current_days, config):
        store.write(
            impressions.build_requests(tables, days),
            REQUESTS,
            state,
            append=days.isdisjoint(previous_days),
            replace_where=format_in_condition("day", days),
        )
    return days


def find_stale_days(
    changed_days: Mapping[str, Set[dt.date]], request_days: Set[dt.date], config: DatasetConfig
) -> set[dt.date]:
    """Return the days with changed impressions, and those whose features reach a changed day."""
    stale_days = set(changed_days["impressions"])
    for table, lookback_days in impressions.get_lookback_days(config).items():
        stale_days.update(
            day
            for day in request_days
            for changed_day in changed_days[table]
            if 0 <= (day - changed_day).days <= lookback_days
        )
    return stale_days


def _get_clean_states(store: DeltaStore, config: DatasetConfig) -> dict[str, TableState]:
    states = {}
    for name in config.tables:
        if (state := store.get_state(f"clean_{name}")) is None:
            raise InputError(f"{config.name} has no clean {name}. Run `gati ingest {config.name}`.")
        states[name] = state
    return states
