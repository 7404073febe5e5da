"""What Dagster's UI loads and lists."""

import dagster as dg
import yaml

from assets.storage.home import Home
from ml.settings import MODEL_NAMES
from pipeline.definitions import build_definitions
from pipeline.instance import open_instance
from tests.support.training_runs import DESCRIPTION, create_project


def test_empty_home_shows_the_demo_and_every_asset_is_described(tmp_path):
    definitions = build_definitions(Home.from_path(tmp_path))
    dg.Definitions.validate_loadable(definitions)
    specs = {spec.key.path[1]: spec for spec in definitions.resolve_all_asset_specs()}
    models = {name.replace("-", "_") for name in MODEL_NAMES}
    assert models | {"logs", "requests", "champion", "monitoring"} <= specs.keys()
    for spec in specs.values():
        assert spec.description and spec.kinds and spec.group_name.startswith("demo_")


def test_only_configured_models_are_materialized_and_the_job_has_all_its_inputs(tmp_path):
    definitions = build_definitions(create_project(tmp_path).select().home)
    graph, job = definitions.resolve_asset_graph(), definitions.resolve_job_def("shop_night")
    keys = graph.materializable_asset_keys
    models = {name.replace("-", "_") for name in MODEL_NAMES}
    assert {key.path[-1] for key in keys} & {*models, "skipgram"} == {"logistic"}
    assert job.asset_layer.executable_asset_keys == keys
    # The launch button warns that a run may fail if an upstream asset is outside the job.
    assert all(graph.get(key).parent_keys <= keys for key in keys)
    dg.validate_run_config(job, {})


def test_invalid_description_does_not_stop_other_data_sets(tmp_path, caplog):
    project = create_project(tmp_path)
    (tmp_path / "shop.toml").copy(tmp_path / "other.toml")
    home = project.select().home
    home.register_dataset(*home.resolve_dataset(str(tmp_path / "other.toml")))
    project.describe(**DESCRIPTION, night={"cron": "2:00"})
    jobs = {job.name for job in build_definitions(home).resolve_all_job_defs()}
    assert "other_night" in jobs and "shop_night" not in jobs
    assert "shop is not loaded" in caplog.text and "night.cron" in caplog.text


def test_operators_dagster_yaml_is_extended_once_and_never_overwritten(tmp_path):
    path, text = tmp_path / "dagster/dagster.yaml", "# Edited.\nnux:\n  enabled: true\n"
    path.parent.mkdir()
    path.write_text(text)
    open_instance(Home(tmp_path)).dispose()
    extended = path.read_text()
    assert extended.startswith(text)
    assert yaml.safe_load(extended)["nux"] == {"enabled": True}
    assert yaml.safe_load(extended)["telemetry"] == {"enabled": False}
    open_instance(Home(tmp_path)).dispose()
    assert path.read_text() == extended


def test_command_line_runs_are_listed_under_the_job_with_day_and_verdict(trained_project):
    tags = {".dagster/repository": "__repository__@gati"}
    with trained_project.open_instance() as instance:
        runs = instance.get_runs(dg.RunsFilter(job_name="shop_night", tags=tags), ascending=True)
        days = instance.get_dynamic_partitions("shop_days")
        event = instance.get_latest_materialization_event(dg.AssetKey(["shop", "champion"]))
    assert days == [f"2017-05-{day:02}" for day in range(6, 11)]
    assert [(run.tags["dagster/partition"], run.tags["gati/outcome"]) for run in runs] == [
        (day, "promoted") for day in days[2:]
    ]
    metadata = {key: entry.value for key, entry in event.asset_materialization.metadata.items()}
    assert "| 3 | logistic | promoted | champion |" in metadata["days"]
    assert "| 1 | logistic | promoted | replaced |" in metadata["days"]


def test_metadata_links_are_relative_and_lead_to_existing_files_and_runs(trained_project):
    def get_link(asset, key):
        event = instance.get_latest_materialization_event(dg.AssetKey(["shop", asset]))
        return event.asset_materialization.metadata[key].value

    with trained_project.open_instance() as instance:
        for link in (get_link("requests", "data docs"), get_link("champion", "report")):
            path = trained_project.directory.path / link.removeprefix("/gati/files/shop/")
            assert 'src="http' not in path.read_text("utf-8")
        assert get_link("champion", "version") == "/gati/mlflow/models/shop/versions/3"
        experiment_id = trained_project.tracker.experiment_id
        run_id = trained_project.registry.get_version(3).run_id
        expected = f"/gati/mlflow/experiments/{experiment_id}/runs/{run_id}"
        assert get_link("logistic", "MLflow run") == expected
