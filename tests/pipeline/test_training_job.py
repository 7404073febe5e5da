"""Runs of the training job, on copies of a project with three promoted versions."""

import errno
import sys

import dagster as dg
import pytest

from assets.monitoring import assets as monitoring
from assets.training.model_trainer import ModelTrainer
from pipeline import jobs
from pipeline.experiments import jobs as experiment_jobs
from tests.support.training_runs import generate_impressions, get_metadata


def list_partitions(project, asset):
    with project.open_instance() as instance:
        return instance.get_materialized_partitions(dg.AssetKey(["shop", asset]))


def test_run_without_a_partition_ingests_and_chooses_the_newest_day(trained_project):
    project, logs = trained_project, trained_project.path / "logs"
    project.deliver()
    (logs / "impressions_09.csv").copy(logs / "impressions_09_again.csv")
    late_rows = generate_impressions(10, row_count=20)
    late_rows.assign(time=late_rows["time"] + 1).to_csv(logs / "impressions_late.csv", index=False)
    project.settle_files()

    result = project.materialize(unattended=True)

    assert result.success
    assert get_metadata(result, "requests")["rebuilt"] == "2017-05-10, 2017-05-11"
    tags = project.get_run_tags(result)
    assert (tags["dagster/partition"], tags["gati/outcome"]) == ("2017-05-11", "promoted")
    for asset in ("encoder", "champion", "monitoring"):
        assert "2017-05-11" in list_partitions(project, asset)
    assert project.registry.get_aliases() == {"champion": 4, "challenger": 4, "previous": 3}
    status = project.get_status()
    assert status["champion"] == {"version": 4, "model": "logistic"}
    expected_rows = {"read": 2420, "kept": 2420, "duplicates": 0, "quarantined": 0}
    assert status["last_run"]["rows"]["impressions"] == expected_rows


def test_run_without_a_partition_uses_its_day(trained_project):
    result = trained_project.materialize(day="2017-05-09")
    assert result.success
    assert trained_project.get_run_tags(result)["dagster/partition"] == "2017-05-09"
    assert "2017-05-09" in list_partitions(trained_project, "monitoring")
    status = trained_project.get_status()
    assert (status["last_run"]["day"], status["last_run"]["version"]) == ("2017-05-09", 2)
    assert status["champion"]["version"] == 3


def test_invalid_day_is_bad_input(trained_project):
    for partition, day, message in [
        (None, "yesterday", "YYYY-MM-DD"),
        (None, "2018-01-01", "no impressions on 2018-01-01"),
        ("2017-05-08", "2017-05-09", "Remove `day`"),
    ]:
        assert not trained_project.materialize("encoder", partition=partition, day=day).success
        last_run = trained_project.get_status()["last_run"]
        assert last_run["stopped_by"] == "bad input" and message in last_run["reasons"][0]


def test_file_of_bad_rows_is_named_and_its_rows_are_not_in_the_alert(
    trained_project, alerts, capfd
):
    path = trained_project.path / "logs/impressions_11.csv"
    generate_impressions(11).assign(user="private-id", clicked="maybe").to_csv(path, index=False)
    assert trained_project.run("run", "shop") == 2
    assert "impressions_11.csv" in capfd.readouterr().err
    (alert,) = alerts
    assert alert["outcome"] == "bad input" and "impressions_11.csv" in alert["text"]
    assert "private-id" not in str(alert) and "maybe" not in str(alert)
    status = trained_project.get_status()
    assert (status["champion"]["version"], status["last_run"]["stopped_by"]) == (3, "bad input")


def test_file_that_fails_the_click_rate_check_is_named_and_can_be_deleted(trained_project, capfd):
    path = trained_project.path / "logs/impressions_11.csv"
    generate_impressions(11).assign(clicked=0).to_csv(path, index=False)
    assert trained_project.run("run", "shop") == 3
    assert "The cause is in impressions_11.csv" in capfd.readouterr().err
    path.unlink()
    assert trained_project.run("run", "shop") == 0
    last_run = trained_project.get_status()["last_run"]
    assert (last_run["day"], last_run["rows"]["impressions"]["kept"]) == ("2017-05-10", 2000)


@pytest.mark.parametrize(
    ("owner", "name", "verdict"),
    [
        (ModelTrainer, "fit_and_evaluate", "refused"),
        (monitoring, "score_logged_requests", "promoted"),
    ],
    ids=["in training", "after promotion"],
)
def test_full_disk_exits_with_1_and_one_message(
    trained_project, monkeypatch, capfd, owner, name, verdict
):
    def fail(*args):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(owner, name, fail)
    # pytest's own `sys.stderr` bypasses the file descriptor that the command redirects.
    monkeypatch.setattr(sys, "stderr", sys.__stderr__)
    assert trained_project.run("run", "shop") == 1
    messages = [line for line in capfd.readouterr().err.splitlines() if "No space left" in line]
    assert messages == ["OSError: [Errno 28] No space left on device"]
    last_run = trained_project.get_status()["last_run"]
    assert (last_run["stopped_by"], last_run["verdict"]) == ("crash", verdict)


def test_failed_study_tuning_or_maintenance_leaves_the_training_status(
    trained_project, monkeypatch
):
    def fail(*args):
        raise RuntimeError("a test")

    monkeypatch.setattr(jobs, "run_maintenance", fail)
    monkeypatch.setattr(experiment_jobs, "_open_data", fail)
    status = trained_project.get_status()
    for job, op_config in [("study", {}), ("tune", {"output": "out.toml"}), ("maintenance", None)]:
        result = trained_project.execute(job, {}, op_config=op_config)
        assert trained_project.get_run_tags(result)["gati/outcome"] == "crash"
        assert trained_project.get_status() == status
