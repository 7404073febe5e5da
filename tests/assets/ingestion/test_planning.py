"""The manifest, the scan and the planning functions, without Spark."""

import copy
import datetime as dt
import gzip
import os
import sqlite3
from contextlib import closing

import pytest

from assets.ingestion import planning
from assets.ingestion.changed_days import get_changed_days
from assets.ingestion.corrections import Overlap, find_corrected_range
from assets.ingestion.failed_checks import record_check_result
from assets.ingestion.inventory import scan_input
from assets.ingestion.lookup import find_sources
from assets.ingestion.manifest import (
    Manifest,
    ManifestStore,
    Replacement,
    Source,
    SourceStatistics,
    Status,
)
from assets.ingestion.preflight import check_input
from ml.errors import InputError
from tests.support.projects import HEADER, IMPRESSIONS, MAY_6, Project

MONDAY, TUESDAY, WEDNESDAY = (dt.date(2017, 5, day) for day in (8, 9, 10))


def build_source(source_id, name=None, **fields):
    fields.setdefault("status", Status.ACCEPTED)
    return Source(
        id=source_id,
        table="impressions",
        content_hash=source_id,
        names=[name or source_id],
        **fields,
    )


def build_manifest(*sources):
    return Manifest({source.id: source for source in sources}, "logs")


def accept_input(project, manifest=None, *assignments, settled_only=False):
    config = project.select(*assignments).config
    scan, manifest = scan_input(config, settled_only=settled_only), manifest or Manifest()
    replaces_all_sources = check_input(manifest, scan, config)
    manifest = planning.stage_files(manifest, scan.inventory)
    return planning.accept_sources(
        manifest, scan.inventory, {}, {}, config.ingest.forget_deleted, replaces_all_sources
    )


def list_accepted_names(manifest):
    return sorted(source.name for source in manifest.select_sources(Status.ACCEPTED))


def test_a_commit_stores_only_the_entries_that_changed(tmp_path):
    store = ManifestStore(tmp_path / "manifest.db")
    first = store.commit(build_manifest(*(build_source(f"hour{hour}") for hour in range(500))))
    second = store.commit(first.update_sources([build_source("new")]))
    assert store.commit(second).revision == second.revision == 2
    with closing(sqlite3.connect(store.path)) as connection:
        assert connection.execute("SELECT key FROM journal WHERE revision = 2").fetchall() == [
            ("new",)
        ]
    assert (store.load(1), store.load()) == (first, second)


@pytest.mark.parametrize(
    ("overlap", "expected"),
    [
        pytest.param((100, 100, 100), True, id="the same rows"),
        pytest.param((100, 10, 100), True, id="the same period with other rows"),
        pytest.param((30, 28, 30), True, id="a rolling window"),
        pytest.param((900, 0, 3), False, id="late rows"),
        pytest.param((900, 1, 2), False, id="a late row and a duplicate"),
        pytest.param((5, 0, 5), False, id="out-of-order rows at a rotation"),
    ],
)
def test_only_a_repeated_export_is_a_correction(overlap, expected):
    statistics = SourceStatistics(row_count=100, first_time=0, last_time=1000)
    new = build_source("new", statistics=statistics)
    assert bool(find_corrected_range(new, [Overlap(*overlap)])) == expected


@pytest.mark.parametrize(
    ("second_day", "expected"),
    [
        pytest.param((900, 900, 900), (10, 19), id="a rolling export"),
        pytest.param((1, 0, 900), None, id="a daily export after a stray row"),
    ],
)
def test_a_late_row_does_not_extend_a_correction_over_its_day(second_day, expected):
    new = build_source(
        "new", statistics=SourceStatistics(row_count=901, first_time=0, last_time=19)
    )
    overlaps = [Overlap(900, 0, 1, 0, 9), Overlap(*second_day, 10, 19)]
    assert find_corrected_range(new, overlaps) == expected


def test_a_file_without_times_is_a_correction_only_if_it_repeats_rows():
    new = build_source("new", statistics=SourceStatistics(row_count=100))
    assert find_corrected_range(new, [Overlap(100, 90, 100)])
    assert not find_corrected_range(new, [Overlap(100, 0, 100)])


def test_removing_a_correction_restores_rows_except_where_it_was_itself_corrected():
    manifest = build_manifest(
        build_source("first", replacements=[Replacement(source_id="second")]),
        build_source(
            "second", replacements=[Replacement(source_id="third", first_time=5, last_time=9)]
        ),
        build_source("third"),
    )
    manifest = planning.remove_sources(manifest, ["second"])
    assert manifest.sources["first"].replacements == [
        Replacement(source_id="third", first_time=5, last_time=9)
    ]
    assert not planning.remove_sources(manifest, ["third"]).sources["first"].replacements


def test_only_a_file_that_explains_a_failed_check_is_withdrawn_by_its_removal():
    no_clicks = SourceStatistics(days={MONDAY: 9}, click_rate_outlier_days=[MONDAY])
    manifest = build_manifest(
        build_source("cause", statistics=no_clicks),
        build_source("archived", statistics=no_clicks, is_present=False),
        build_source("sound", statistics=SourceStatistics(days={MONDAY: 9})),
    )
    failed = record_check_result(manifest, "impressions", "features", {MONDAY}, False)
    passed = record_check_result(failed, "impressions", "features", {MONDAY}, True)
    empty_input = planning.Inventory("logs")
    assert list_accepted_names(planning.stage_files(failed, empty_input)) == ["archived", "sound"]
    assert len(list_accepted_names(planning.stage_files(passed, empty_input))) == 3


def test_changed_days_ignore_renames_and_follow_shared_ids():
    monday = build_source("monday", statistics=SourceStatistics(days={MONDAY: 1}))
    linked = SourceStatistics(days={WEDNESDAY: 1}, shared_id_days=[MONDAY, WEDNESDAY])
    tuesday = build_source("tuesday", statistics=SourceStatistics(days={TUESDAY: 1}))
    before = build_manifest(monday, tuesday)
    renamed = build_manifest(copy.replace(monday, names=["other"], is_present=False), tuesday)
    assert get_changed_days(before, renamed, "impressions") == set()
    after = before.update_sources([build_source("wednesday", statistics=linked)])
    assert get_changed_days(before, after, "impressions") == {MONDAY, WEDNESDAY}


def test_a_moved_project_keeps_archived_days_when_only_the_users_file_is_shared(tmp_path):
    users = {"files": "users*", "user": "user"}
    project = Project.create(tmp_path, impressions=IMPRESSIONS, users=users)
    project.write("users.csv", "user", "a")
    paths = [project.write(f"impressions_{day}.csv", HEADER, f"a,x,{day},1") for day in range(3)]
    manifest = accept_input(project)
    for path in paths:
        path.unlink()
    project.write("impressions_3.csv", HEADER, "a,x,3,1")
    (tmp_path / "logs").rename(tmp_path / "moved")
    project.describe(input="moved", impressions=IMPRESSIONS, users=users)
    assert len(accept_input(project, manifest).select_sources(Status.ACCEPTED, "impressions")) == 4


def test_an_unrelated_input_is_followed_alone_only_while_the_old_files_exist(tmp_path):
    project = Project.create(tmp_path)
    old_path = project.write("impressions_old.csv", HEADER, "a,x,1,1")
    manifest = accept_input(project)
    project.write("../other/impressions_new.csv", HEADER, "b,x,2,1")
    project.write("../other/photos.zip", "damaged")
    project.describe(input="other")
    assert list_accepted_names(accept_input(project, manifest)) == ["impressions_new.csv"]

    old_path.unlink()
    with pytest.raises(InputError, match=r"keep_previous_input=true.*forget_deleted=true"):
        accept_input(project, manifest)
    kept = accept_input(project, manifest, "ingest.keep_previous_input=true")
    assert list_accepted_names(kept) == ["impressions_new.csv", "impressions_old.csv"]
    forgotten = accept_input(project, manifest, "ingest.forget_deleted=true")
    assert list_accepted_names(forgotten) == ["impressions_new.csv"]


def test_forget_deleted_keeps_a_file_that_is_still_growing(tmp_path):
    project = Project.create(tmp_path, ingest={"forget_deleted": True})
    settled = project.write("impressions_1.csv", HEADER, "a,x,1,1")
    os.utime(settled, (MAY_6, MAY_6))
    project.write("impressions_2.csv", HEADER, "a,x,2,1")
    manifest = accept_input(project)
    growing = project.write("impressions_2.csv", HEADER, "a,x,2,1", "a,x,3,1")
    assert len(list_accepted_names(accept_input(project, manifest, settled_only=True))) == 2
    growing.unlink()
    assert list_accepted_names(accept_input(project, manifest)) == ["impressions_1.csv"]


def test_every_file_is_ingested_or_reported(tmp_path):
    items = {"files": "*items*", "item": "item"}
    project = Project.create(tmp_path, impressions=IMPRESSIONS, items=items)
    content = project.write("impressions.csv", HEADER, "a,x,1,1").read_bytes()
    (tmp_path / "logs/impressions_copy.csv.gz").write_bytes(gzip.compress(content))
    project.write("licensed_items.csv", "item", "x")
    for name in ("photos.zip", "impressions.xlsx", "notes.csv", "impressions_2.csv.gz"):
        project.write(name, "not what its name says")
    scan = scan_input(project.select().config)
    assert sorted(source.names for source in scan.inventory.sources.values()) == [
        ["impressions.csv", "impressions_copy.csv.gz"],
        ["licensed_items.csv"],
    ]
    assert scan.skipped.keys() == {"photos.zip", "impressions.xlsx", "notes.csv"}
    assert "damaged" in scan.skipped["photos.zip"]
    assert list(scan.errors) == ["impressions_2.csv.gz"]


def test_a_name_that_several_contents_had_means_the_present_one():
    old = build_source("old", "day/impressions.csv", is_present=False)
    new = build_source("new", "day/impressions.csv")
    assert find_sources(build_manifest(old, new), "impressions.csv") == [new]
    assert find_sources(build_manifest(old, new), "old") == [old]
    with pytest.raises(InputError, match="2 ingested files have the name"):
        find_sources(build_manifest(old, copy.replace(new, is_present=False)), "impressions.csv")
    with pytest.raises(InputError, match="is refused, so it has no rows"):
        find_sources(
            build_manifest(old, copy.replace(new, status=Status.REFUSED)), "impressions.csv"
        )
    with pytest.raises(InputError, match="No ingested file is named"):
        find_sources(build_manifest(old), "other/impressions.csv")
    with pytest.raises(InputError, match=r"Did you mean day/impressions\.csv"):
        find_sources(build_manifest(old), "day/impresions.csv")
