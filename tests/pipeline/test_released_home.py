"""A home that the first release wrote, unpacked at another path."""

import json
import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import mlflow
import pandas as pd
import pytest

from assets.storage.home import FORMAT_VERSION, Home
from pipeline.home import format_1, relocation
from tests.support.training_runs import PipelineProject, hash_files

ARCHIVE = Path(__file__).parents[1] / "fixtures" / "home_format_1.tar.xz"
RELEASED_ROWS = {"read": 2001, "kept": 2000, "duplicates": 0, "quarantined": 1}


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    directory = tmp_path / "café #1? 商店"
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(directory, filter="data")
    return PipelineProject(directory / "project")


def assert_released_scores(project, version):
    assert project.run("score", "shop", "--input", "pairs.csv", "--output", "scored.csv") == 0
    expected = json.loads((project.path / "expected_scores.json").read_text())[str(version)]
    scores = pd.read_csv(project.path / "scored.csv")["click_probability"].tolist()
    assert scores == pytest.approx(expected, abs=1e-5)


def assert_upgraded(project):
    status = project.get_status()
    assert status["champion"] == {"version": 2, "model": "gati-rs"}
    assert [(entry["action"], entry["version"]) for entry in status["decisions"]] == [
        ("promoted", 1),
        ("promoted", 2),
    ]
    assert status["last_run"]["rows"]["impressions"] == RELEASED_ROWS
    assert project.home.get_format_version() == FORMAT_VERSION
    assert project.registry.get_aliases() == {"champion": 2, "challenger": 2, "previous": 1}
    assert project.registry.get_location(2).startswith(project.home.path.as_uri())
    assert project.manifests.load().input == str(project.path / "logs")


def test_status_equals_that_of_the_release(project, capfd):
    expected = json.loads((project.path / ".gati/datasets/shop/last_run.json").read_text())
    last_run = project.get_status()["last_run"]
    assert Path(last_run.pop("report")).is_relative_to(project.path)
    del expected["report"]
    assert {key: last_run[key] for key in expected} == expected
    assert project.run("status") == 0
    assert "the champion is version 2 (gati-rs), tested on 2017-05-10" in capfd.readouterr().out


def test_upgrade_happens_once_and_changes_no_table(project, capfd):
    lake = project.path / ".gati/datasets/shop/lake"
    table_hashes = hash_files(lake)
    assert_upgraded(project)
    assert capfd.readouterr().err.count("Upgrading") == 1
    assert hash_files(lake) == table_hashes

    home_hashes = hash_files(project.path)
    assert project.run("status") == 0
    assert "Upgrading" not in capfd.readouterr().err
    assert hash_files(project.path) == home_hashes


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (relocation, "rebase_path"),
        (Home, "save_location"),
        (format_1, "_read_manifest"),
        (format_1, "_upgrade_decisions"),
        (format_1.ChampionManager, "synchronize"),
        (Home, "save_format_version"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_interrupted_upgrade_is_completed_by_the_next_command(project, monkeypatch, owner, name):
    def interrupt(*args):
        raise OSError("interrupted")

    with monkeypatch.context() as patch:
        patch.setattr(owner, name, interrupt)
        assert project.run("status") == 1
    assert Home(project.path / ".gati").get_format_version() == 1
    assert_upgraded(project)
    assert project.home.load_config("shop").input == str(project.path / "logs")


def test_upgrade_preserves_a_rollback_of_the_release(project):
    with closing(sqlite3.connect(project.path / ".gati/mlflow/mlflow.db")) as database, database:
        database.execute("UPDATE registered_model_aliases SET version = 1 WHERE alias = 'champion'")
        database.execute("DELETE FROM registered_model_aliases WHERE alias = 'previous'")
    status = project.get_status()
    assert status["champion"] == {"version": 1, "model": "logistic"}
    assert status["decisions"][-1]["action"] == "rolled back"
    assert project.registry.get_aliases() == {"champion": 1, "challenger": 2}


@pytest.mark.usefixtures("spark")
def test_scores_equal_those_of_the_release_before_and_after_a_rollback(project):
    assert_released_scores(project, 2)
    assert project.run("rollback") == 0
    assert project.get_status()["champion"] == {"version": 1, "model": "logistic"}
    # The release scored with version 1 just after the newest row of the first four days.
    newest_time = max(pd.read_csv(path)["time"].max() for path in project.path.glob("logs/*_3.csv"))
    pairs = pd.read_csv(project.path / "pairs.csv").assign(time=newest_time + 1)
    pairs.to_csv(project.path / "pairs.csv", index=False)
    assert_released_scores(project, 1)


def test_both_versions_load_through_the_registry(project):
    assert project.registry.list_versions() == [1, 2]  # This also sets MLflow's default URIs.
    request = pd.DataFrame([{"candidate__item": ["0", "11"], "candidate__price": [1.0, 28.5]}])
    for version in (1, 2):
        model = mlflow.pyfunc.load_model(f"models:/shop/{version}")
        ((popular, unpopular),) = model.predict(request)["click_probability"]
        assert 0 < unpopular < popular < 1


@pytest.mark.usefixtures("spark")
def test_next_day_in_a_copy_loses_no_row_and_does_not_depend_on_the_original(project, tmp_path):
    assert_upgraded(project)
    columns = ("user", "item", "time", "label")
    released_rows = project.read_rows("clean_impressions", *columns)
    original_hashes = hash_files(project.path)
    copy = project.copy_to(tmp_path / "copy #2? é")
    new_rows = pd.read_csv(copy.path / "pending/impressions_5.csv")
    new_event_count = len(pd.read_csv(copy.path / "pending/events_5.csv"))
    copy.deliver()

    assert copy.run("run", "shop.toml", "--models", "logistic") == 0
    assert hash_files(project.path) == original_hashes
    shutil.rmtree(project.path)

    last_run = copy.get_status()["last_run"]
    assert (last_run["day"], last_run["version"]) == ("2017-05-11", 3)
    assert last_run["rows"]["impressions"] == RELEASED_ROWS | {"read": 2401, "kept": 2400}
    assert last_run["rows"]["events"]["kept"] == 754 + new_event_count
    rows = copy.read_rows("clean_impressions", *columns)
    assert [row for row in rows if row["time"] < new_rows["time"].min()] == released_rows
    assert sum(len(row["label"]) for row in copy.read_rows("requests", "label")) == 2400
    assert [row["file"] for row in copy.read_rows("quarantine")] == ["impressions_1.csv"]
    versions = {row["day"].day: row["version"] for row in copy.read_rows("scores")}
    assert versions == {9: 1, 10: 1, 11: 2}

    assert copy.run("score", "shop", "--input", "pairs.csv", "--output", "scored.csv") == 0
    assert copy.run("rollback") == 0
    assert copy.registry.get_aliases() == {"champion": 2, "challenger": 3, "previous": 1}
