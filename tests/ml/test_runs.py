import sqlite3
import subprocess
import sys

import pytest

from ml.tracking import runs

CREATE_EXPERIMENT_PROGRAM = """
import pathlib, sys
from ml.tracking.runs import build_sqlite_uri, create_client
path = pathlib.Path(sys.argv[1])
create_client(build_sqlite_uri(path), path).create_experiment(sys.argv[2])
"""


def get_run_status(tracker, run_id):
    return tracker.client.get_run(run_id).info.status


def test_concurrent_processes_create_one_database_at_a_path_with_special_characters(tmp_path):
    database_path = tmp_path / "a #b?c=%41 100%" / "mlflow.db"
    command = [sys.executable, "-c", CREATE_EXPERIMENT_PROGRAM, str(database_path)]
    processes = [subprocess.Popen([*command, name]) for name in ("first", "second")]

    assert [process.wait() for process in processes] == [0, 0]
    connection = sqlite3.connect(database_path)
    names = {name for (name,) in connection.execute("select name from experiments")}
    connection.close()
    assert names >= {"first", "second"}
    assert list(tmp_path.iterdir()) == [database_path.parent]
    assert {path.name for path in database_path.parent.iterdir()} - {"lock"} == {"mlflow.db"}


def test_interrupted_creation_leaves_no_database_and_removes_stale_files(tmp_path, monkeypatch):
    def fail_during_migration(database_uri):
        connection = sqlite3.connect(database_uri.removeprefix("sqlite:///"))
        connection.execute("create table experiments (name)")
        connection.close()
        raise KeyboardInterrupt

    monkeypatch.setattr(runs, "_open_client", fail_during_migration)
    monkeypatch.setattr(runs.mlflow, "set_tracking_uri", lambda uri: None)
    monkeypatch.setattr(runs.mlflow, "set_registry_uri", lambda uri: None)
    (tmp_path / ".creating-stale").mkdir()
    database_path = tmp_path / "mlflow.db"

    with pytest.raises(KeyboardInterrupt):
        runs.create_client(runs.build_sqlite_uri(database_path), database_path)
    assert {path.name for path in tmp_path.iterdir()} <= {"lock"}


def test_parent_run_is_reused_for_the_same_key(tracker):
    run_id = tracker.get_or_create_parent_run("a", "first")
    assert tracker.get_or_create_parent_run("a", "second") == run_id
    assert tracker.get_or_create_parent_run("b", "first") != run_id


def test_child_run_fails_if_its_block_raises(tracker):
    parent_run_id = tracker.get_or_create_parent_run("key", "parent")
    with pytest.raises(ZeroDivisionError), tracker.start_child_run(parent_run_id, "a") as run_id:
        raise ZeroDivisionError
    assert get_run_status(tracker, run_id) == "FAILED"


def test_only_running_runs_of_the_experiment_are_marked_killed(tracker):
    client = tracker.client
    finished_run_id = tracker.get_or_create_parent_run("key", "parent")
    running_run_id = client.create_run(tracker.experiment_id).info.run_id
    other_experiment_id = client.create_experiment(f"other-{tracker.experiment_name}")
    other_run_id = client.create_run(other_experiment_id).info.run_id

    assert tracker.close_interrupted_runs() == [running_run_id]
    assert get_run_status(tracker, running_run_id) == "KILLED"
    assert get_run_status(tracker, finished_run_id) == "FINISHED"
    assert get_run_status(tracker, other_run_id) == "RUNNING"


def test_tags_are_overwritten_and_nested_keys_are_flattened(tracker):
    run_id = tracker.get_or_create_parent_run("key", "parent")
    tracker.set_tags(run_id, {"verdict": "refused", "version": 3})
    tracker.set_tags(run_id, {"verdict": "promoted"})
    tracker.log_params(run_id, {"training": {"seed": 1}})
    tracker.log_metrics(run_id, {"test": {"65+": {"auc": 0.7, "user_auc": None}}})

    data = tracker.client.get_run(run_id).data
    assert (data.tags["verdict"], data.tags["version"]) == ("promoted", "3")
    assert data.params == {"training.seed": "1"}
    assert data.metrics == {"test/65_/auc": 0.7}


def test_files_and_directories_are_logged_as_artifacts(tracker, tmp_path):
    run_id = tracker.get_or_create_parent_run("key", "parent")
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "index.html").write_text("index")
    (tmp_path / "report.html").write_text("report")

    tracker.log_artifact(run_id, tmp_path / "report.html")
    tracker.log_artifact(run_id, tmp_path / "site", "docs")

    assert [file.path for file in tracker.client.list_artifacts(run_id)] == ["docs", "report.html"]
    assert tracker.client.list_artifacts(run_id, "docs")[0].path == "docs/index.html"
