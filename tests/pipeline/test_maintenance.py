import os

import pytest

from assets.features.records import DataSplit, FeatureSet
from assets.storage.directory import PIN_FILE, DatasetDirectory
from ml.schema import Schema
from pipeline.maintenance import delete_feature_sets, list_retained_ids
from tests.support.training_runs import (
    FEATURE_ASSETS,
    PROMOTION_ASSETS,
    create_project,
    generate_impressions,
    get_metadata,
)


def test_aliased_pinned_and_last_used_feature_sets_are_retained(tmp_path):
    directory = DatasetDirectory(tmp_path)
    for name in ("aliased", "pinned", "last", "earlier", "unused"):
        (directory.feature_sets / name).mkdir(parents=True)
    (directory.feature_sets / "pinned" / PIN_FILE).touch()
    # The last run was a backfill, so its day is not the newest.
    for modified, (day, name) in enumerate([("2017-05-09", "earlier"), ("2017-05-08", "last")]):
        path = directory.outputs / day / "encoder.json"
        split = DataSplit(parts={})
        FeatureSet(id=name, split=split, request_schema=Schema(), content_hashes={}).save(path)
        os.utime(path, (modified, modified))

    retained_ids = list_retained_ids(directory, ["aliased"])
    assert delete_feature_sets(directory, retained_ids) == ["earlier", "unused"]
    remaining = {path.name for path in directory.feature_sets.iterdir()}
    assert remaining == {"aliased", "pinned", "last"}


def test_data_set_without_a_run_has_nothing_to_delete(tmp_path):
    directory = DatasetDirectory(tmp_path)
    assert delete_feature_sets(directory, list_retained_ids(directory, [])) == []


def test_version_whose_features_were_deleted_is_restored_and_monitored(trained_project):
    project, tables = trained_project, ("clean_impressions", "requests", "scores")
    store, registry = project.select().store, project.registry
    rows = [project.read_rows(table) for table in tables]
    assert project.execute("maintenance", {"settings": ["night.keep_days=0.000001"]}).success

    aliased_ids = {registry.get_version(version).tags["features"] for version in (2, 3)}
    assert {entry["run"] for entry in store.open_table("features").partitions()} == aliased_ids
    assert {path.name for path in project.directory.feature_sets.iterdir()} == aliased_ids
    assert [project.read_rows(table) for table in tables] == rows
    assert get_metadata(project.execute("ingest", {}), "requests")["rebuilt"] == "nothing"
    result = project.materialize("evaluation", partition="2017-05-08")
    assert project.get_run_tags(result)["gati/outcome"] == "bad input"

    assert [project.run("rollback") for _ in range(2)] == [0, 0]
    assets = (*FEATURE_ASSETS, "logistic", *PROMOTION_ASSETS, "scores", "monitoring")
    result = project.materialize(*assets, seed=1)
    assert result.success
    assert get_metadata(result, "scores")["summary"] == "2017-05-10, by version 1"
    assert get_metadata(result, "monitoring")["auc, all"] > 0.6


@pytest.mark.long
def test_tables_equal_a_rebuild_after_a_replaced_file_and_maintenance(trained_project, tmp_path):
    project, rebuilt = trained_project, create_project(tmp_path / "rebuilt")
    rows = generate_impressions(9).drop(range(100, 150))
    for path in (project.path, rebuilt.path):
        rows.to_csv(path / "logs/impressions_09.csv", index=False)
    assert {day.day for day in project.ingest(build_requests=True)} == {9, 10}
    assert project.execute("maintenance", {"settings": ["night.keep_days=0.000001"]}).success
    rebuilt.ingest(build_requests=True)
    for table in ("clean_impressions", "requests"):
        assert project.read_rows(table) == rebuilt.read_rows(table)
