"""What the command line does before a heavy library loads."""

import json
import os
import subprocess
import sys

import pytest
import tomli_w

from assets.config.loading import format_assignments, parse_assignments
from pipeline.cli import app
from pipeline.cli.options import select_dataset
from tests.support.projects import IMPRESSIONS, build_command, run_gati

STATUS_PROGRAM = """
import sys
from pipeline.cli import app
app(["status", "--json"], standalone_mode=False)
assert not {"pandas", "dagster", "mlflow", "pyspark", "tensorflow"} & set(sys.modules)
"""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run taobao-adz", "Did you mean taobao-ads?"),
        ("run taobao-ads", "--input"),
        ("run taobao-ads --input nowhere", "nowhere does not exist"),
        ("run --input .", "--input needs a data set"),
        ("run --set training.epoch=3", "Did you mean training.epochs?"),
        ("run --set trainig.epochs=3", "Did you mean training.epochs?"),
        ("run --set epochs=3", "Did you mean training.epochs?"),
        ("run --set training.epochs=0", "greater than 0"),
        ("run --set split.test_from=2017-05-12", "must be set together"),
        ("run --set zone=Mars/Olympus", "not a time zone"),
        ("run --set gate.required_groups=seniors", "seniors is not one of"),
        ("run --models gati-rs,bert", "'bert'"),
        ("run --day yesterday", "yesterday"),
        ("run absent.toml", "absent.toml cannot be read"),
        ("rollback", "has no runs"),
        ("promote latest --reason x", "a version's number"),
        ("score taobao-ads --input a.csv --output b.csv", "has no runs of taobao-ads"),
    ],
)
def test_bad_usage_exits_with_2_and_the_remedy(tmp_path, capfd, arguments, message):
    assert run_gati(*arguments.split(), cwd=tmp_path) == 2
    assert message in capfd.readouterr().err
    assert not (tmp_path / ".gati").exists()


def test_status_of_an_empty_home_is_json_and_imports_no_heavy_library(tmp_path):
    output = subprocess.check_output([sys.executable, "-c", STATUS_PROGRAM], cwd=tmp_path)
    assert json.loads(output) == {"dataset": None, "champion": None, "last_run": None}


@pytest.mark.parametrize("name", [command.callback.__name__ for command in app.registered_commands])
def test_every_command_has_an_example(capfd, name):
    assert run_gati(name.replace("_", "-"), "--help") == 0
    assert f"Example: gati {name.replace('_', '-')}" in capfd.readouterr().out


def test_settings_reach_a_dagster_run_unchanged_and_only_the_input_is_remembered(tmp_path):
    assignments = [
        "split.validation_from=2017-05-11",
        "split.test_from=2017-05-12",
        "model.hidden=8,4",
        "model.signals=[]",
        "gate.required_groups=young",
    ]
    selection = select_dataset("taobao-ads", tmp_path, "logs", assignments, models="din")
    selection.register()
    home, config = selection.home, selection.config
    overrides = parse_assignments(format_assignments(selection.overrides))
    assert home.load_config("taobao-ads", overrides=overrides) == config
    assert (config.model.hidden, config.models) == ([8, 4], ["din"])
    remembered = home.load_config("taobao-ads")
    assert (remembered.input, remembered.models[0]) == (config.input, "gati-rs")


def test_two_descriptions_cannot_share_a_name_and_any_file_name_gives_one(tmp_path, capfd):
    home = tmp_path / "home"
    for name in ("a/shop.toml", "b/shop.toml", "商店.toml", "网店.toml"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(tomli_w.dumps({"input": "logs", "impressions": IMPRESSIONS}))
        if name != "b/shop.toml":
            select_dataset(str(tmp_path / name), home).register()
    assert len(list((home / "datasets").iterdir())) == 3
    assert run_gati("run", tmp_path / "b/shop.toml", "--home", home) == 2
    assert "already has a data set named shop" in capfd.readouterr().err


def test_home_of_a_newer_format_is_refused(tmp_path, capfd):
    (tmp_path / "format.json").write_text('{"version": 99}')
    assert run_gati("status", "demo", "--home", tmp_path) == 2
    assert "Upgrade gati" in capfd.readouterr().err


def test_password_in_a_database_url_is_refused_and_not_printed(registry_project, capfd):
    url = "postgresql://me:hunter2@127.0.0.1/db"
    path = registry_project.path / ".gati/platform.toml"
    path.write_text(tomli_w.dumps({"mlflow_database": url}))
    assert registry_project.run("status") == 2
    error = capfd.readouterr().err
    assert "PGPASSWORD" in error and "hunter2" not in error


def test_generate_never_overwrites_real_logs(tmp_path):
    (tmp_path / "raw_sample.csv").write_text("real")
    assert run_gati("generate", "taobao-ads", tmp_path) == 2
    assert (tmp_path / "raw_sample.csv").read_text() == "real"


def test_missing_java_gives_one_message(tmp_path):
    environment = {"PATH": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}
    process = subprocess.run(
        build_command("run"), cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert (process.returncode, process.stderr.count("Java 25")) == (2, 1)
    assert "Traceback" not in process.stderr
