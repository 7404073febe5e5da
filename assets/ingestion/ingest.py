"""Carrying out an ingest: stage the input's files, write their raw rows, validate, and accept.

The manifest is committed before and after each write, so an interrupted ingest can be repeated.
"""

import copy
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from delta import DeltaTable
from pyspark.sql import DataFrame, SparkSession

from assets.config.dataset import DatasetConfig
from assets.readers.columns import TableColumns
from assets.storage.delta import QUARANTINE, DeltaStore, format_in_condition
from ml.errors import InputError

from . import planning, validation
from .corrections import Overlap, do_times_overlap
from .errors import RefusedFilesError
from .inventory import InputScan, find_prefixes
from .manifest import SNAPSHOT_KEYS, Manifest, ManifestStore, Refusal, Source, Status
from .parsing import compute_parser_hash
from .preflight import check_input
from .raw import read_files
from .snapshots import date_snapshots
from .source_rows import read_source_rows
from .statistics import compute_statistics_hash, find_shared_id_days, profile_sources


@dataclass(frozen=True)
class Ingestor:
    """Updates the manifest, the raw tables and the quarantine. The caller holds the lock."""

    get_spark: Callable[[], SparkSession]
    """Called only when a table must be read or written."""
    store: DeltaStore
    manifests: ManifestStore
    config: DatasetConfig

    def ingest(self, scan: InputScan) -> Manifest:
        """Accept every valid file of `scan`, and then raise `RefusedFilesError` for the others."""
        manifest = self.manifests.load()
        if not manifest.revision and self.store.has_table(f"raw_{self.config.primary_table}"):
            raise InputError(
                f"{self.store.root} has tables, but {self.manifests.path} is missing. Restore the "
                "home from a backup, or choose another `lake` or data set name."
            )
        replaces_all_sources = check_input(manifest, scan, self.config)
        manifest = self._check_headers(planning.stage_files(manifest, scan.inventory), scan)
        manifest = self._write_raw_rows(manifest, scan)
        for table in self.config.tables:
            manifest = self._profile_table(manifest, table)
        manifest = self._check_request_sizes(manifest)
        arrivals = planning.list_arrivals(manifest)
        returned_ids = {source.id for source in arrivals if source.replacements}
        manifest = planning.accept_sources(
            manifest,
            scan.inventory,
            self._measure_overlaps(manifest, arrivals),
            self._find_prefixes(manifest, arrivals, scan),
            self.config.ingest.forget_deleted,
            replaces_all_sources,
        )
        manifest = date_snapshots(
            manifest, returned_ids, self.config.primary_table, int(time.time())
        )
        manifest = self._apply_changes(manifest)
        refused = manifest.select_sources(Status.REFUSED)
        if refused or scan.errors:
            raise RefusedFilesError(refused, scan.errors)
        return manifest

    def withdraw(self, source_ids: Iterable[str]) -> Manifest:
        """Delete the sources' rows. A file that is still in the input is not ingested again."""
        manifest = planning.remove_sources(self.manifests.load(), source_ids, Status.WITHDRAWN)
        return self._apply_changes(manifest)

    def _apply_changes(self, manifest: Manifest) -> Manifest:
        """Commit `manifest`, delete the rows of retired sources, and refresh stale statistics."""
        manifest = self._delete_retired_rows(self.manifests.commit(manifest))
        for table in self.config.tables:
            manifest = self._profile_table(manifest, table)
        return self.manifests.commit(manifest)

    def _check_headers(self, manifest: Manifest, scan: InputScan) -> Manifest:
        columns = {name: TableColumns.from_config(self.config, name) for name in self.config.tables}
        return manifest.update_sources(
            _refuse(source, refusal)
            for source in manifest.select_sources(Status.STAGED)
            if (refusal := validation.check_header(scan.files[source.id], columns[source.table]))
        )

    def _write_raw_rows(self, manifest: Manifest, scan: InputScan) -> Manifest:
        staged = manifest.select_sources(Status.STAGED)
        manifest = self.manifests.commit(
            manifest.update_sources(copy.replace(source, has_raw_rows=True) for source in staged)
        )
        for table in self.config.tables:
            if sources := [source for source in staged if source.table == table]:
                files = {source.id: scan.files[source.id] for source in sources}
                columns = TableColumns.from_config(self.config, table)
                self.store.write(
                    read_files(self.get_spark(), files, columns),
                    f"raw_{table}",
                    append=not any(source.has_raw_rows for source in sources),
                    replace_where=format_in_condition("source", files),
                )
        return manifest

    def _profile_table(self, manifest: Manifest, table: str) -> Manifest:
        """Compute missing and stale statistics, and refuse the staged sources that fail a check."""
        parser_hash = compute_parser_hash(self.config, table)
        sources = _select_live_sources(manifest, table)
        stale = [
            source
            for source in sources
            if source.statistics.config_hash != compute_statistics_hash(parser_hash, source)
        ]
        if not stale:
            return manifest
        profiles = profile_sources(self.get_spark(), self.store, self.config, table, stale)
        shared_id_days = {}
        if self.config.tables[table].id and table not in SNAPSHOT_KEYS:
            shared_id_days = find_shared_id_days(self._read_rows(table, sources), profiles)
        updated = []
        for source in stale:
            profile = profiles[source.id]
            statistics = copy.replace(
                profile.statistics, shared_id_days=shared_id_days.get(source.id, [])
            )
            source = copy.replace(source, statistics=statistics)
            if source.status == Status.STAGED:
                settings = self.config.ingest
                refusal = validation.check_profile(source.name, profile, self.config.name, settings)
                source = _refuse(source, refusal) if refusal else source
            updated.append(source)
        return manifest.update_sources(updated)

    def _check_request_sizes(self, manifest: Manifest) -> Manifest:
        table, settings = "impressions", self.config.ingest
        while staged := manifest.select_sources(Status.STAGED, table):
            days = {day for source in staged for day in source.statistics.days}
            replaceable_ids = {old_id for _, old_id in planning.list_predecessors(manifest, staged)}
            sources = [
                source
                for source in _select_live_sources(manifest, table)
                if source.id not in replaceable_ids and not days.isdisjoint(source.statistics.days)
            ]
            if sum(source.statistics.row_count for source in sources) <= settings.max_candidates:
                break
            oversized = validation.find_oversized_request(
                self._read_rows(table, sources), self.config, {source.id for source in staged}
            )
            if oversized is None:
                break
            user, source = oversized[0], manifest.sources[oversized[1]]
            refusal = validation.refuse_oversized_request(source.name, user, settings)
            manifest = manifest.update_sources([_refuse(source, refusal)])
        return manifest

    def _measure_overlaps(
        self, manifest: Manifest, arrivals: list[Source]
    ) -> dict[tuple[str, str], list[Overlap]]:
        overlaps = {}
        for new_id, old_id in planning.list_predecessors(manifest, arrivals):
            new = copy.replace(manifest.sources[new_id], replacements=[])
            old = manifest.sources[old_id]
            if new.table not in SNAPSHOT_KEYS:
                rows = self._read_rows(new.table, [new, old])
                overlaps[new_id, old_id] = validation.measure_overlap(rows, new, old)
        return overlaps

    def _find_prefixes(
        self, manifest: Manifest, arrivals: list[Source], scan: InputScan
    ) -> dict[str, list[str]]:
        absent = [old for old in manifest.select_sources(Status.ACCEPTED) if not old.is_present]
        return {
            new.id: find_prefixes(
                scan.files[new.id],
                new.size,
                (
                    old
                    for old in absent
                    if old.table == new.table and do_times_overlap(old.statistics, new.statistics)
                ),
            )
            for new in arrivals
            if new.table not in SNAPSHOT_KEYS
        }

    def _delete_retired_rows(self, manifest: Manifest) -> Manifest:
        removed = manifest.select_sources(Status.PENDING_DELETION)
        withdrawn = manifest.select_sources(Status.WITHDRAWN)
        source_ids: dict[str, list[str]] = {}
        for source in (source for source in removed + withdrawn if source.has_raw_rows):
            source_ids.setdefault(f"raw_{source.table}", []).append(source.id)
            if source.statistics.bad_row_count or not source.statistics.config_hash:
                source_ids.setdefault(QUARANTINE, []).append(source.id)
        for table, ids in source_ids.items():
            if self.store.has_table(table):
                delta_table = DeltaTable.forPath(self.get_spark(), self.store.get_uri(table))
                delta_table.delete(format_in_condition("source", ids))
        manifest = manifest.update_sources(
            copy.replace(source, has_raw_rows=False) for source in withdrawn
        )
        return planning.drop_deleted_sources(manifest)

    def _read_rows(self, table: str, sources: list[Source]) -> DataFrame:
        return read_source_rows(self.get_spark(), self.store, self.config, table, sources)


def _select_live_sources(manifest: Manifest, table: str) -> list[Source]:
    accepted = manifest.select_sources(Status.ACCEPTED, table)
    return accepted + manifest.select_sources(Status.STAGED, table)


def _refuse(source: Source, refusal: Refusal) -> Source:
    return copy.replace(source, status=Status.REFUSED, refusal=refusal)
