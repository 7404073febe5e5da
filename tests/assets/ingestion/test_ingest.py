"""From files to the clean tables, on Spark and Delta."""

import datetime as dt

import pytest

from assets.ingestion.ingest import Ingestor
from assets.ingestion.manifest import Status
from assets.ingestion.row_counts import RowCounts, count_rows
from ml.errors import InputError
from tests.support.projects import DAY, HEADER, IMPRESSIONS, MAY_6, Project

pytestmark = pytest.mark.usefixtures("spark")


def get_row_counts(project):
    return count_rows(project.select().store, project.manifests.load(), "impressions")


def read_values(project, *columns, table="clean_impressions"):
    return sorted(tuple(row.values()) for row in project.read_rows(table, *columns))


def test_every_row_is_kept_a_duplicate_or_quarantined_with_its_reason(tmp_path):
    reasons = {
        f",x,{MAY_6},1,1": "user is empty",
        f"a,x,{MAY_6},2,1": "clicked is not 0/1",
        "a,x,12:30,1,1": "time is not Unix or ISO time",
        "a,x,2017-02-30,1,1": "time is not Unix or ISO time",
        "a,x,-5,1,1": "time is outside",
        f"a,x,{MAY_6},1,cheap": "price is not a number",
        f"1.23457E+11,x,{MAY_6},1,1": "rounded by a spreadsheet",
        f"a,x,{MAY_6},1,1,extra": "does not have the header's columns",
    }
    midnight = MAY_6 - 8 * 3600
    good_rows = [f"a,x,{midnight - 1},1,1", f"a,x,{midnight},1,1", "a,x,2017-05-06 00:00:00,1,1.0"]
    table = IMPRESSIONS | {"features": {"price": "numeric"}}
    project = Project.create(tmp_path, zone="Asia/Shanghai", impressions=table)
    project.write("impressions.csv", f"{HEADER},price", *good_rows, *reasons)

    with pytest.raises(InputError, match=r"impressions.csv: 8 of 11 rows are bad.*time_format"):
        project.ingest()
    project.ingest("ingest.max_bad_share=0.9")

    assert get_row_counts(project) == RowCounts(read=11, kept=2, duplicates=1, quarantined=8)
    assert read_values(project, "day") == [(dt.date(2017, 5, 5),), (dt.date(2017, 5, 6),)]
    quarantine = read_values(project, "row", "reason", "file", "text", table="quarantine")
    assert all(part in row[1] for part, row in zip(reasons.values(), quarantine, strict=True))
    assert quarantine[-1][2:] == ("impressions.csv", list(reasons)[-1])


def test_a_large_file_is_read_by_several_tasks_and_partitioned_without_loss(tmp_path, monkeypatch):
    monkeypatch.setattr("assets.ingestion.raw._LARGE_FILE_BYTES", 0)
    monkeypatch.setattr("assets.ingestion.deduplication.ROWS_PER_PARTITION", 10_000)
    lines = [f"u{index % 97},{'x' * 80},{MAY_6 + 9 * index},1" for index in range(20_000)]
    project = Project.create(tmp_path)
    project.write("impressions.csv", HEADER, *lines, *lines, "a,x,noon,1")
    project.ingest()
    assert read_values(project, "time", "copies") == [(MAY_6 + 9 * n, 2) for n in range(20_000)]
    assert read_values(project, "row", table="quarantine") == [(40_001,)]


def test_files_that_fail_late_are_refused_by_name_and_removing_them_withdraws_them(tmp_path):
    project = Project.create(tmp_path)
    project.write("impressions_good.csv", HEADER, f"a,x,{MAY_6},1", *[f"a,y,{MAY_6},0"] * 2500)
    oversized = project.write(
        "impressions_bot.csv", HEADER, *(f"bot,{n},{MAY_6},0" for n in range(2001))
    )
    undecodable = project.write(
        "impressions_latin.csv", HEADER, *[f"a,{'x' * 90},{MAY_6},1"] * 40_000
    )
    undecodable.write_bytes(undecodable.read_bytes() + b"\xe9,x,1,1\n")
    with pytest.raises(InputError) as refusal:
        project.ingest()
    assert "impressions_bot.csv: user bot has a request of more than 2,000" in str(refusal.value)
    assert "impressions_latin.csv is not utf-8" in str(refusal.value)
    assert "bot has" not in " ".join(refusal.value.summaries)

    for path in (oversized, undecodable):
        path.unlink()
    project.ingest()
    assert read_values(project, "item", "copies") == [("x", 1), ("y", 2500)]
    assert project.select().store.count_rows("raw_impressions") == 2501


def test_rows_with_one_id_are_one_impression_and_a_click_if_any_delivery_says_so(tmp_path):
    project = Project.create(tmp_path, impressions=IMPRESSIONS | {"id": "id"})
    header, late = f"id,{HEADER}", MAY_6 + DAY - 1
    project.write("impressions_0.csv", header, f"7,c,x,{MAY_6 - 9 * DAY},0")
    project.write(
        "impressions_1.csv", header, f"1,a,x,{late},0", f"2,a,x,{late},0", f"2,b,x,{late},0"
    )
    project.ingest()
    clicks = project.write(
        "impressions_2.csv", header, f"1,a,x,{late + 5},1", f"3,a,x,{late + 9},0"
    )
    project.ingest()
    unchanged = [("2", "a", late, 0), ("2", "b", late, 0), ("7", "c", MAY_6 - 9 * DAY, 0)]
    expected = sorted([("1", "a", late, 1), ("3", "a", late + 9, 0), *unchanged])
    assert read_values(project, "id", "user", "time", "label") == expected

    clicks.unlink()
    project.ingest("ingest.forget_deleted=true")
    assert read_values(project, "id", "user", "time", "label") == [("1", "a", late, 0), *unchanged]


def test_impressions_within_one_second_are_distinct_in_any_spelling(tmp_path):
    project = Project.create(tmp_path)
    spellings = [
        *(f"{MAY_6}{milliseconds:03}" for milliseconds in (0, 400, 800)),
        *(f"{MAY_6}.4", f"{MAY_6}400000", f"{MAY_6}400000000", "2017-05-06T00:00:00.400Z"),
    ]
    project.write("impressions.csv", HEADER, *(f"a,x,{time},1" for time in spellings))
    project.ingest()
    assert read_values(project, "time", "copies") == [(MAY_6, 1), (MAY_6, 1), (MAY_6, 5)]


def test_an_archived_export_survives_changes_of_the_description(tmp_path):
    def write_export(name, days):
        lines = (f"u{n},x,{MAY_6 + day * DAY + n},{n % 2},5" for day in days for n in range(20))
        return project.write(name, f"{HEADER},price", *lines)

    project = Project.create(tmp_path)
    archived = write_export("impressions_1.csv", [0, 1])
    project.ingest()
    archived.unlink()
    write_export("impressions_2.csv", [1, 2])
    project.describe(impressions=IMPRESSIONS | {"features": {"price": "numeric"}})
    project.ingest()
    rows = project.read_rows("clean_impressions", "day", "feature__price")
    assert [(row["day"].day, row["feature__price"]) for row in rows] == [
        *[(6, None)] * 20,
        *[(7, 5)] * 20,
        *[(8, 5)] * 20,
    ]
    project.ingest("ingest.earliest=2017-05-07")
    assert get_row_counts(project) == RowCounts(read=80, kept=40, duplicates=20, quarantined=20)


def test_a_correction_replaces_only_its_time_range_and_withdrawing_it_restores_the_rows(
    spark, tmp_path
):
    project = Project.create(tmp_path)
    original = [f"a,x,{MAY_6 + day * DAY},0" for day in range(4)]
    project.write("impressions.csv", HEADER, *original)
    project.ingest()
    project.write("impressions.csv", HEADER, f"a,x,{MAY_6 + DAY},1", f"a,x,{MAY_6 + 3 * DAY},1")
    project.ingest()
    assert read_values(project, "time", "label") == [
        (MAY_6, 0),
        (MAY_6 + DAY, 1),
        (MAY_6 + 3 * DAY, 1),
    ]
    assert get_row_counts(project) == RowCounts(read=3, kept=3, duplicates=0, quarantined=0)

    selection, sources = project.select(), project.manifests.load().select_sources(Status.ACCEPTED)
    ingestor = Ingestor(lambda: spark, selection.store, project.manifests, selection.config)
    ingestor.withdraw([source.id for source in sources if source.is_present])
    project.ingest()  # The withdrawn file is still in the input.
    assert read_values(project, "time", "label") == [(MAY_6 + day * DAY, 0) for day in range(4)]


def test_an_ingest_that_dies_after_writing_raw_rows_can_be_repeated(tmp_path, monkeypatch):
    project = Project.create(tmp_path)
    project.write("impressions.csv", HEADER, f"a,x,{MAY_6},1")
    with monkeypatch.context() as patch:
        patch.setattr("assets.ingestion.ingest.profile_sources", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            project.ingest()
    project.ingest()
    assert read_values(project, "user", "copies") == [("a", 1)]
