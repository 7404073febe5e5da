"""No sequence of deliveries loses or doubles an accepted row."""

import copy
import csv
import datetime as dt
import io
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from assets.ingestion import planning
from assets.ingestion.clean import update_clean_table
from assets.ingestion.corrections import Overlap
from assets.ingestion.errors import RefusedFilesError
from assets.ingestion.inventory import find_prefixes, scan_input
from assets.ingestion.manifest import Refusal, RefusalCause, SourceStatistics, Status
from assets.ingestion.preflight import check_input
from tests.support.deliveries import Deliveries
from tests.support.projects import DAY, Project


class InMemoryIngestor:
    """The real scan, planning and manifest, with lists in place of the Delta tables."""

    def __init__(self, project):
        self.project, self.raw_rows = project, {}

    def ingest(self, *assignments):
        config, manifests = self.project.select(*assignments).config, self.project.manifests
        scan, manifest = scan_input(config), manifests.load()
        replaces_all_sources = check_input(manifest, scan, config)
        manifest = planning.stage_files(manifest, scan.inventory)
        staged = manifest.select_sources(Status.STAGED)
        manifest = manifest.update_sources(self._read(source, scan) for source in staged)
        arrivals = planning.list_arrivals(manifest)
        absent = [old for old in manifest.select_sources(Status.ACCEPTED) if not old.is_present]
        overlaps = {
            (new_id, old_id): self._measure_overlap(
                manifest.sources[new_id], manifest.sources[old_id]
            )
            for new_id, old_id in planning.list_predecessors(manifest, arrivals)
        }
        prefixes = {new.id: find_prefixes(scan.files[new.id], new.size, absent) for new in arrivals}
        manifest = planning.accept_sources(
            manifest, scan.inventory, overlaps, prefixes, replaces_all_sources=replaces_all_sources
        )
        manifest = manifest.update_sources(
            map(self._profile, manifest.select_sources(Status.ACCEPTED))
        )
        manifests.commit(planning.drop_deleted_sources(manifest))
        if refused := manifest.select_sources(Status.REFUSED):
            raise RefusedFilesError(refused, {})

    def count_rows(self):
        sources = self.project.manifests.load().select_sources(Status.ACCEPTED)
        return Counter(row for source in sources for row in self._select_rows(source))

    def _read(self, source, scan):
        with scan.files[source.id].open() as stream:
            records = list(csv.DictReader(io.TextIOWrapper(stream)))
        if records[0]["clicked"] == "maybe":
            refusal = Refusal(cause=RefusalCause.BAD_ROWS, message=source.name)
            return copy.replace(source, status=Status.REFUSED, refusal=refusal)
        self.raw_rows[source.id] = [
            (record["user"], int(record["time"]), int(record["clicked"])) for record in records
        ]
        return self._profile(source)

    def _profile(self, source):
        times = [time for _, time, _ in self._select_rows(source)]
        statistics = SourceStatistics(
            row_count=len(times),
            days=Counter(dt.datetime.fromtimestamp(time, dt.UTC).date() for time in times),
            first_time=min(times, default=0),
            last_time=max(times, default=0),
        )
        return copy.replace(source, statistics=statistics)

    def _select_rows(self, source):
        return [
            row
            for row in self.raw_rows[source.id]
            if not any(
                entry.first_time <= row[1] <= entry.last_time for entry in source.replacements
            )
        ]

    def _measure_overlap(self, new, old):
        start = max(new.statistics.first_time, old.statistics.first_time)
        end = min(new.statistics.last_time, old.statistics.last_time)
        new_keys, old_keys = (
            {row[:2] for row in rows if start <= row[1] <= end}
            for rows in (self.raw_rows[new.id], self._select_rows(old))
        )
        overlaps = []
        for day in {time // DAY for _, time in new_keys | old_keys}:
            new_day, old_day = (
                {key for key in keys if key[1] // DAY == day} for keys in (new_keys, old_keys)
            )
            times = [time for _, time in new_day | old_day]
            counts = len(old_day), len(old_day & new_day), len(new_day)
            overlaps.append(Overlap(*counts, min(times), max(times)))
        return overlaps


class DeliveryMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.directory = tempfile.TemporaryDirectory()
        self.deliveries = Deliveries(Project(Path(self.directory.name)))
        self.ingestor = InMemoryIngestor(self.deliveries.project)
        self.deliveries.deliver()
        self.ingest()

    def teardown(self):
        self.directory.cleanup()

    def apply(self, operation, index, is_eligible=lambda file: True):
        names = sorted(name for name, file in self.deliveries.files.items() if is_eligible(file))
        if names:
            operation(names[index % len(names)])

    @rule()
    def ingest(self):
        self.deliveries.ingest(self.ingestor.ingest)

    @rule(is_bad=st.booleans())
    def deliver(self, is_bad):
        self.deliveries.deliver_bad_file() if is_bad else self.deliveries.deliver()

    @rule(index=st.integers(0, 9), has_late_row=st.booleans())
    def overwrite(self, index, has_late_row):
        self.apply(lambda name: self.deliveries.deliver(name, has_late_row), index)

    @rule(index=st.integers(0, 9))
    def overwrite_with_bad_file(self, index):
        self.apply(self.deliveries.deliver_bad_file, index)

    @rule(index=st.integers(0, 9))
    def append(self, index):
        self.apply(self.deliveries.append, index)

    @rule(index=st.integers(0, 9))
    def correct(self, index):
        self.apply(self.deliveries.correct, index, lambda file: file.is_ingested)

    @rule(index=st.integers(0, 9), is_rotation=st.booleans())
    def rename(self, index, is_rotation):
        # Under another name, nothing marks a file as a correction.
        operation = self.deliveries.rotate if is_rotation else self.deliveries.rename
        self.apply(operation, index, lambda file: not file.has_pending_correction)

    @rule(index=st.integers(0, 9))
    def archive(self, index):
        self.apply(self.deliveries.archive, index)

    @rule()
    def move_directory(self):
        self.deliveries.move_directory()

    @rule()
    def change_description(self):
        self.deliveries.toggle_feature()

    @invariant()
    def check_rows(self):
        assert self.ingestor.count_rows() == self.deliveries.count_expected_rows()


TestDeliverySequences = DeliveryMachine.TestCase
TestDeliverySequences.settings = settings(max_examples=50, stateful_step_count=30)

LOG, OTHER = "impressions.log", "impressions_other.log"
SEQUENCES = {
    "overwrite_and_rotate": [
        [("deliver", LOG)],
        [("deliver", LOG, True)],
        [("rotate", LOG)],
        [("archive", f"{LOG}.1"), ("correct", LOG), ("toggle_feature",)],
    ],
    "rename_move_and_archive": [
        [("deliver", LOG)],
        [("rename", LOG, OTHER), ("move_directory",)],
        [("archive", OTHER), ("deliver",)],
    ],
    "refuse_and_remove": [
        [("deliver", LOG)],
        [("deliver_bad_file", LOG), ("deliver", OTHER)],
        [("archive", LOG), ("archive", OTHER)],
    ],
}


@pytest.mark.parametrize("name", SEQUENCES)
def test_sequence_on_spark_and_delta(spark, tmp_path, name):
    deliveries = Deliveries(project := Project(tmp_path))
    for operations in SEQUENCES[name]:
        for operation, *arguments in operations:
            getattr(deliveries, operation)(*arguments)
        deliveries.ingest(project.ingest)
        selection = project.select()
        # A refusal stops the ingest before this step.
        update_clean_table(
            lambda: spark, selection.store, project.manifests, selection.config, "impressions"
        )
        rows = project.read_rows("clean_impressions", "user", "time", "label")
        assert Counter(tuple(row.values()) for row in rows) == deliveries.count_expected_rows()
