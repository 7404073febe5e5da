"""The names that the first release documented. More may be added, but none may be removed."""

import ast
import importlib
from pathlib import Path
from typing import get_args

import dagster as dg
import pytest
import typer
from deltalake import DeltaTable

from assets.config.dataset import DatasetConfig, HistoryConfig
from assets.config.loading import list_presets
from assets.config.platform import Platform, SparkSettings
from assets.config.tables import TableConfig
from assets.orchestration.alerts import send_alert
from assets.orchestration.outcomes import RunOutcome
from assets.storage.home import Home
from ml.settings import ModelName
from pipeline.cli import app
from pipeline.cli.execution import EXIT_CODES
from pipeline.definitions import build_definitions
from tests.support.projects import run_gati

ROOT = Path(__file__).parents[1]
OPTIONS = {
    "run": "--input --home --day --models --profile --set --settings --remember",
    "init": "--output --encoding --zone --time-format --force",
    "generate": "--users --seed --signal --days --events-per-user --heavy-user",
    "status": "--home --json",
    "ui": "--home --port --mlflow-port",
    "score": "--input --output --home",
    "recommend": "--user --top --home",
    "serve": "--home --port",
    "rollback": "--home",
    "promote": "--reason --home",
    "study": "--input --home --models --folds --seeds --elderly-alone --no-elderly-alone --profile "
    "--set --settings",
    "tune": "--input --home --model --trials --output --profile --set",
}
SETTINGS = {
    DatasetConfig: "name input shape zone models profile baseline_as_input impressions events "
    "users items histories",
    TableConfig: "files test_files optional encoding separator decimal header time_format year "
    "duplicates may_lack id user item time order label event url age baseline features of_page "
    "of_item",
    HistoryConfig: "table events length days lists newest_first padding",
    "ages": "groups labels published",
    "split": "window_days validation_from test_from test_share validation_share",
    "ingest": "max_bad_share earliest latest max_candidates max_list forget_deleted rebuild",
    "sequences": "protocol core negatives last_steps seed",
    "sessions": "clicks min_events",
    "checks": "min_click_rate max_click_rate",
    "encoder": "max_categories max_ids",
    "model": "embedding units layers heads head_size hidden dropout interaction signals inputs "
    "skipgram",
    "training": "seed epochs patience batch optimizer learning_rate decay l2 embedding_rate "
    "embedding_l2 unknown_rate averaging click_weight negatives_per_click precision",
    "skipgram": "window negatives epochs",
    "gate": "required_groups min_clickers score_tolerance calibration_slack calibration_errors "
    "tolerance group_tolerance harm_errors margin group_margin",
    "monitoring": "auc_drop feature_drift click_rate_drift unseen_ids",
    "night": "cron maintenance_cron settle_seconds keep_days",
    Platform: "lake artifacts mlflow_database dagster_database spark",
    SparkSettings: "master memory options",
}
COLUMNS = {
    "raw_impressions": "source row user item time label malformed",
    "raw_users": "source row user age malformed",
    "clean_impressions": "day user item time label copies",
    "clean_users": "user age copies",
    "quarantine": "table source file row reason text",
    "requests": "day time request_id user user_key fold age_group holdout label baseline "
    "candidate__item shown__item shown__event shown__time",
    "features": "run split age_group shard request_id user_key fold time label baseline "
    "candidate__item__index",
    "scores": "day time request_id user user_key age_group item label click_probability version",
}
MODELS = "gati-rs bilstm lstm skipgram-lstm token-lstm din dien logistic"


def assert_included(released_names, current_names):
    assert set(released_names.split()) - set(current_names) == set()


@pytest.fixture(scope="module")
def definitions(tmp_path_factory):
    return build_definitions(Home(tmp_path_factory.mktemp("home")))


@pytest.mark.parametrize("command", OPTIONS)
def test_command_options(command):
    parameters = typer.main.get_command(app).commands[command].params
    names = [name for entry in parameters for name in (*entry.opts, *entry.secondary_opts)]
    assert_included(OPTIONS[command], names)


@pytest.mark.parametrize("section", SETTINGS, ids=lambda key: getattr(key, "__name__", key))
def test_settings_keys(section):
    model = DatasetConfig.model_fields[section].annotation if isinstance(section, str) else section
    keys = [field.alias or name for name, field in model.model_fields.items()]
    assert_included(SETTINGS[section], keys)


def test_presets_and_models():
    presets = "amazon clickstream taobao-ads taobao-behavior taobao-mobile tmall"
    assert_included(presets, list_presets())
    assert_included(MODELS, get_args(getattr(ModelName, "__value__", ModelName)))


def test_python_names_for_adding_a_model():
    base = importlib.import_module("ml.models.base")
    assert_included("setup interest", dir(base.ClickModel))
    assert_included("histories each_candidate", dir(base.Request))
    (history_type,) = get_args(base.Request.__annotations__["histories"])
    assert_included("vectors", dir(history_type))
    for name in MODELS.split():
        module = importlib.import_module(f"ml.models.{name.replace('-', '_')}")
        assert issubclass(module.Network, base.ClickModel)


def test_asset_keys_and_checks(definitions):
    graph = definitions.resolve_asset_graph()
    assets = (
        "logs raw_impressions raw_events raw_users raw_items clean_impressions clean_events "
        "clean_users clean_items requests encoder features skipgram evaluation challenger gate "
        f"champion scores monitoring {MODELS.replace('-', '_')}"
    )
    assert_included(assets, [key.path[1] for key in graph.get_all_asset_keys()])
    assert {key.path[0] for key in graph.get_all_asset_keys()} == {"demo"}
    checks = (
        "clean_impressions.expectations requests.expectations features.expectations gate.data "
        "gate.reproduces gate.skill gate.calibration gate.champion champion.promoted "
        "monitoring.auc monitoring.calibration monitoring.feature_drift "
        "monitoring.click_rate_drift monitoring.unseen_ids"
    )
    assert_included(
        checks, [f"{key.asset_key.path[1]}.{key.name}" for key in graph.asset_check_keys]
    )


def test_run_resource_keys(definitions):
    settings = {"day": "2017-05-12", "profile": "paper", "epochs": 1, "seed": 1, "settings": []}
    run_config = {"resources": {"run": {"config": settings}}}
    dg.validate_run_config(definitions.resolve_job_def("demo_night"), run_config)


def test_job_schedule_and_sensor_names(registry_project):
    definitions = build_definitions(registry_project.home)
    jobs = "shop_night shop_ingest shop_maintenance shop_study shop_tune"
    assert_included(jobs, [job.name for job in definitions.jobs])
    assert_included("shop_nightly shop_upkeep", [entry.name for entry in definitions.schedules])
    assert_included("shop_new_files", [sensor.name for sensor in definitions.sensors])


def test_outcomes_and_webhook_keys(alerts):
    assert {"promoted", "refused", "data check", "bad input", "crash"} <= set(RunOutcome)
    send_alert("shop", RunOutcome.CRASH, [])
    assert_included("text dataset outcome reasons run", alerts[0])


def test_home_variable_and_exit_codes(registry_project, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("GATI_HOME", str(registry_project.home.path))
    assert run_gati("status", cwd=tmp_path) == 0
    assert "shop: there is no champion yet" in capfd.readouterr().out
    assert run_gati("rollback", cwd=tmp_path) == 2
    assert {"crash": 1, "bad input": 2, "data check": 3}.items() <= EXIT_CODES.items()


def test_tables_and_columns(trained_template):
    for table, columns in COLUMNS.items():
        schema = DeltaTable(trained_template.path / ".gati/datasets/shop/lake" / table).schema()
        assert_included(columns, [field.name for field in schema.fields])


def test_aliases_tags_and_status_keys(trained_project):
    registry, status = trained_project.registry, trained_project.get_status()
    assert_included("champion challenger previous", registry.get_aliases())
    assert_included(
        "model day test_from features fit fingerprint verdict", registry.get_version(3).tags
    )
    with trained_project.open_instance() as instance:
        assert_included("gati/outcome", instance.get_runs(limit=1)[0].tags)

    last_run = status["last_run"]
    assert_included("dataset champion last_run", status)
    assert_included("version model", status["champion"])
    assert_included(
        "dagster_run day challenger version verdict stopped_by reasons notes rows models baseline "
        "report",
        last_run,
    )
    assert_included("read kept duplicates quarantined", last_run["rows"]["impressions"])
    assert_included("device seconds validation test", last_run["models"]["logistic"])
    assert_included("all young middle-aged elderly", last_run["models"]["logistic"]["test"])
    assert_included(
        "rows clicks auc auc_error user_auc user_auc_coverage logloss constant_logloss accuracy "
        "majority_accuracy f1 best_f1 calibration",
        last_run["models"]["logistic"]["test"]["all"],
    )


def test_only_public_names_of_mlflow_are_imported():
    names = []
    for package in ("pipeline", "assets", "expectations", "ml"):
        for path in (ROOT / package).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_text("utf-8"))):
                if isinstance(node, ast.ImportFrom):
                    names += [f"{node.module}.{alias.name}" for alias in node.names]
    mlflow_names = [name for name in names if name.startswith("mlflow.")]
    assert mlflow_names and not [name for name in mlflow_names if "._" in name]
