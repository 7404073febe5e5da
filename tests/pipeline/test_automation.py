"""The nightly schedule and the two sensors."""

import datetime as dt
import shutil

import dagster as dg
import pytest

from assets.config.dataset import DatasetConfig
from assets.orchestration.outcomes import TrainingRun
from pipeline.definitions import build_definitions
from tests.support.registries import promote_versions
from tests.support.training_runs import DESCRIPTION


def evaluate_sensor(project, name, cursor=None):
    definitions = build_definitions(project.home)
    with (
        project.open_instance() as instance,
        dg.build_sensor_context(instance, cursor, definitions=definitions) as context,
    ):
        return definitions.resolve_sensor_def(name).evaluate_tick(context)


def evaluate_schedule(project, outcome="promoted"):
    """Evaluate the nightly schedule, and record each requested run as ended with `outcome`."""
    repository = build_definitions(project.home).get_repository_def()
    with (
        project.open_instance() as instance,
        dg.build_schedule_context(
            instance, dt.datetime.now(), repository_def=repository
        ) as context,
    ):
        tick = repository.get_schedule_def("shop_nightly").evaluate_tick(context)
        for request in tick.run_requests:
            tags = request.tags | {"gati/outcome": outcome}
            instance.add_run(
                dg.DagsterRun("shop_night", tags=tags, status=dg.DagsterRunStatus.SUCCESS)
            )
    return tick


def set_today(monkeypatch, day_of_may):
    monkeypatch.setattr(DatasetConfig, "get_today", lambda config: dt.date(2017, 5, day_of_may))


def test_schedules_and_sensors_start_running_in_the_data_sets_zone(registry_project):
    registry_project.describe(**DESCRIPTION, zone="Asia/Shanghai")
    definitions = build_definitions(registry_project.home)
    for schedule in definitions.schedules:
        assert schedule.execution_timezone == "Asia/Shanghai"
    statuses = [entry.default_status for entry in (*definitions.schedules, *definitions.sensors)]
    assert [status.value for status in statuses] == ["RUNNING"] * 4


def test_sensor_waits_for_a_file_to_stop_growing_and_fires_once(registry_project):
    registry_project.write("impressions_new.csv", "user,item,time,clicked")
    assert "to stop growing" in evaluate_sensor(registry_project, "shop_new_files").skip_message
    registry_project.settle_files()
    tick = evaluate_sensor(registry_project, "shop_new_files")
    assert len(tick.run_requests) == 1
    tick = evaluate_sensor(registry_project, "shop_new_files", tick.cursor)
    assert "No file is new" in tick.skip_message


def test_schedule_skips_with_an_alert_until_a_file_changes_or_a_day_ends(
    trained_project, monkeypatch, alerts
):
    project = trained_project
    set_today(monkeypatch, 10)
    assert evaluate_schedule(project).run_requests
    assert "No new data" in evaluate_schedule(project).skip_message
    assert [alert["outcome"] for alert in alerts] == ["no data"]
    set_today(monkeypatch, 11)
    assert evaluate_schedule(project, outcome="crash").run_requests
    assert evaluate_schedule(project).run_requests
    set_today(monkeypatch, 12)
    assert "No new data" in evaluate_schedule(project).skip_message
    project.write("impressions_late.csv", "user,item,time,clicked")
    assert "No new data" in evaluate_schedule(project).skip_message
    project.settle_files()
    assert evaluate_schedule(project).run_requests


def test_missing_input_skips_the_schedule_with_an_alert(registry_project, alerts):
    registry_project.select()
    shutil.rmtree(registry_project.path / "logs")
    assert "does not exist" in evaluate_schedule(registry_project).skip_message
    assert "does not exist" in evaluate_sensor(registry_project, "shop_new_files").skip_message
    assert [alert["outcome"] for alert in alerts] == ["bad input"]


def test_schedule_names_the_newest_ended_day_only_if_no_file_is_pending(
    trained_project, monkeypatch
):
    project = trained_project
    set_today(monkeypatch, 10)
    (request,) = evaluate_sensor(project, "shop_new_files").run_requests
    run_settings = request.run_config["resources"]["run"]["config"]
    assert project.execute("ingest", run_settings, tags=request.tags).success
    (request,) = evaluate_schedule(project).run_requests
    assert request.partition_key == request.tags["dagster/partition"] == "2017-05-09"

    project.deliver()
    project.settle_files()
    (request,) = evaluate_schedule(project).run_requests
    assert request.partition_key is None


@pytest.mark.parametrize("use_mlflow", [True, False], ids=["in MLflow", "by command"])
def test_rollback_is_shown_by_dagster_status_and_the_version_pages(
    trained_project, capfd, use_mlflow
):
    project, key = trained_project, dg.AssetKey(["shop", "champion"])
    if use_mlflow:
        project.registry.client.set_registered_model_alias("shop", "champion", "1")
        assert "Rolled back" in evaluate_sensor(project, "shop_registry").skip_message
    else:
        assert [project.run("rollback") for _ in range(3)] == [0, 0, 2]

    def list_verdicts():
        with project.open_instance() as instance:
            records = instance.fetch_materializations(key, 100, ascending=True).records
        return [
            (entry.partition_key, entry.asset_materialization.metadata["verdict"].value)
            for entry in records
        ]

    verdicts = list_verdicts()
    assert dict(verdicts)["2017-05-10"] == "rolled back"
    assert verdicts[-1] == ("2017-05-08", "promoted")
    evaluate_sensor(project, "shop_registry")
    assert list_verdicts() == verdicts

    assert project.registry.get_aliases() == {"champion": 1, "challenger": 3}
    assert project.registry.get_version(3).description.startswith("**Rolled back.**")
    assert project.registry.get_version(1).description.startswith("**This version is the champion")
    assert project.get_status()["champion"]["version"] == 1
    capfd.readouterr()
    assert project.run("status") == 0
    champion_text = capfd.readouterr().out.partition("The last training run")[0]
    assert "the champion is version 1" in champion_text and "Rolled back" in champion_text
    aucs = [f"{project.registry.get_metrics(version)['test/all/auc']:.4f}" for version in (1, 3)]
    assert aucs[0] in champion_text and aucs[1] not in champion_text


@pytest.mark.parametrize("use_mlflow", [True, False], ids=["in MLflow", "by command"])
def test_repeated_changes_of_one_days_version_each_update_its_check(registry_project, use_mlflow):
    project, key = registry_project, dg.AssetCheckKey(dg.AssetKey(["shop", "champion"]), "promoted")
    promote_versions(project, 1)
    for _ in range(2):
        if use_mlflow:
            for version in (2, 1):
                project.registry.set_alias("champion", version)
                evaluate_sensor(project, "shop_registry")
        else:
            assert project.run("promote", 2, "--reason", "a test") == 0
            assert project.run("rollback") == 0
    with project.open_instance() as instance:
        records = instance.event_log_storage.get_asset_check_execution_history(key, 100)
    statuses = [record.status.value for record in records if record.partition == "2017-05-08"]
    assert statuses == ["FAILED", "SUCCEEDED"] * 2


def test_registry_sensor_closes_a_run_that_died_holding_the_lock(registry_project, alerts):
    project, tracker = registry_project, registry_project.tracker
    promote_versions(project, 1)
    mlflow_run_id = tracker.client.create_run(tracker.experiment_id).info.run_id
    with project.open_instance() as instance:
        run = instance.add_run(dg.DagsterRun("shop_night", status=dg.DagsterRunStatus.STARTING))
        (project.directory.path / "running").write_text(run.run_id)
        TrainingRun(dagster_run=run.run_id).save(project.directory.last_run)
        evaluate_sensor(project, "shop_registry")
        assert instance.get_run_by_id(run.run_id).is_failure
    assert tracker.client.get_run(mlflow_run_id).info.status == "KILLED"
    assert project.get_status()["last_run"]["stopped_by"] == "crash"
    assert [alert["outcome"] for alert in alerts] == ["crash"]
