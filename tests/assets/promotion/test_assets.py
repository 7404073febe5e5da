"""From a trained model to its verdict, on copies of a project with three promoted versions."""

import threading
from contextlib import suppress

import psutil

from assets.promotion.records import GateResult
from assets.promotion.report import format_version_details
from ml.schema import Schema
from tests.support.training_runs import (
    FEATURE_ASSETS,
    PROMOTION_ASSETS,
    get_metadata,
    list_failed_checks,
)

MAY_8, MAY_9, MAY_10 = "2017-05-08", "2017-05-09", "2017-05-10"


def test_versions_have_their_verdict_inputs_metrics_and_plots(trained_project):
    registry = trained_project.registry
    assert registry.get_aliases() == {"champion": 3, "challenger": 3, "previous": 2}
    assert "no champion to compare" in registry.get_version(1).description
    assert "against the champion (95% interval" in registry.get_version(2).description
    run = registry.client.get_run(registry.get_version(1).run_id)
    assert {"requests", "features"} <= {entry.dataset.name for entry in run.inputs.dataset_inputs}
    assert {"test/elderly/auc", "test/all/user_auc", "training_loss"} <= run.data.metrics.keys()
    files = {file.path for file in registry.client.list_artifacts(run.info.run_id)}
    assert {"report.html", "roc.png", "calibration.png", "loss.png"} <= files


def test_parent_run_has_the_verdict_and_model_runs_have_their_test_day(trained_project):
    registry = trained_project.registry
    for version, day in ((2, MAY_9), (3, MAY_10)):
        run = registry.client.get_run(registry.get_version(version).run_id).data
        parent = registry.client.get_run(run.tags["mlflow.parentRunId"]).data
        assert run.params["days.test"] == day
        assert (parent.tags["day"], parent.tags["verdict"]) == (day, "promoted")
        assert abs(parent.metrics["test/all/auc"] - run.metrics["test/all/auc"]) < 1e-6


def test_version_page_of_150_columns_fits_without_truncation(trained_project, monkeypatch):
    columns = [f"candidate__a_feature_with_a_long_name_{index}" for index in range(150)]
    monkeypatch.setattr(Schema, "list_input_columns", lambda schema: columns)
    result = GateResult.load(trained_project.directory.outputs / MAY_10 / "gate.json")
    page = format_version_details(result, trained_project.definitions.config, {})
    assert len(page) < 3500 and "lists all 150" in page


def test_same_day_again_moves_no_alias_even_after_a_rollback(trained_project):
    assert trained_project.run("rollback") == 0
    result = trained_project.materialize("logistic", *PROMOTION_ASSETS, partition=MAY_10)
    assert result.success and list_failed_checks(result) == {"promoted"}
    assert get_metadata(result, "champion")["verdict"] == "rolled back"
    assert "No alias moved" in trained_project.get_status()["last_run"]["notes"][-1]
    assert trained_project.registry.get_aliases() == {"champion": 2, "challenger": 3, "previous": 1}
    assert trained_project.registry.list_versions() == [1, 2, 3]


def test_earlier_day_uses_its_own_inputs_and_its_refusal_stands(trained_project, alerts):
    project = trained_project
    result = project.materialize("logistic", *PROMOTION_ASSETS, partition=MAY_8, seed=1)

    tags, first_tags = (project.registry.get_version(version).tags for version in (4, 1))
    assert (tags["day"], tags["features"]) == (MAY_8, first_tags["features"])
    assert result.success and list_failed_checks(result) == {"champion", "promoted"}
    assert project.get_run_tags(result)["gati/outcome"] == "refused"
    assert [alert["outcome"] for alert in alerts] == ["refused"]
    assert "An old day never displaces it" in project.get_status()["last_run"]["reasons"][0]

    result = project.materialize("champion", partition=MAY_8, settings=["gate.margin=1"])
    assert get_metadata(result, "champion")["verdict"] == "refused"
    status = project.get_status()
    assert (status["champion"]["version"], status["last_run"]["verdict"]) == (3, "refused")
    assert [decision["version"] for decision in status["decisions"]] == [1, 2, 3, 4]


def test_killed_scoring_process_is_a_crash_and_the_retry_reaches_a_verdict(trained_project):
    project, has_finished = trained_project, threading.Event()
    champion_location = project.registry.get_location(3)

    def kill_champion_scorer():
        while not has_finished.wait(0.1):
            for child in psutil.Process().children():
                with suppress(psutil.Error):
                    if champion_location in child.cmdline():
                        child.kill()

    threading.Thread(target=kill_champion_scorer).start()
    try:
        result = project.materialize("logistic", *PROMOTION_ASSETS, partition=MAY_10, seed=1)
    finally:
        has_finished.set()
    assert not result.success and project.get_run_tags(result)["gati/outcome"] == "crash"
    assert "killed by signal 9" in project.get_status()["last_run"]["reasons"][0]
    assert len(project.manager.log.load()) == 3

    # The verdict of `gate` holds, whatever the settings of a later `champion` step.
    assert project.materialize("gate", partition=MAY_10).success
    assert project.materialize("champion", partition=MAY_10, settings=["gate.margin=0"]).success
    assert project.registry.get_aliases() == {"champion": 4, "challenger": 4, "previous": 3}


def test_failed_data_check_blocks_training_and_cannot_be_skipped(trained_project):
    project, options = trained_project, {"settings": ["checks.min_click_rate=0.9"]}
    result = project.materialize("features", "logistic", partition=MAY_8, **options)
    assert not result.success and not result.is_node_success("shop__logistic")
    assert project.get_status()["last_run"]["stopped_by"] == "data check"

    assert project.materialize(*PROMOTION_ASSETS, partition=MAY_8, **options).success
    assert "click rate" in project.get_status()["last_run"]["reasons"][0]
    assert project.registry.get_champion() == 3


def test_champion_that_reads_a_removed_column_gives_a_refusal_with_the_remedy(trained_project):
    assets = ("requests", *FEATURE_ASSETS, "logistic", *PROMOTION_ASSETS)
    assert trained_project.materialize(*assets, settings=["histories={}"]).success
    (reason,) = trained_project.get_status()["last_run"]["reasons"]
    assert "cannot score the test rows: the model reads shown__" in reason
    assert "gati promote 4" in reason
