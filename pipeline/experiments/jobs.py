"""The study and the tuning, as Dagster jobs over the `requests` table."""

from pathlib import Path

import dagster as dg
from pydantic import Field

from assets.orchestration.definitions import DatasetDefinitions
from assets.orchestration.links import link_file
from assets.orchestration.resources import (
    DeltaResource,
    MlflowResource,
    RunResource,
    SparkResource,
)
from assets.orchestration.steps import report_step
from assets.storage.delta import REQUESTS

from .data import ExperimentData


class StudyConfig(dg.Config):
    folds: int = Field(10, description="Stratified folds, with each user's rows together.")
    seeds: int | None = Field(
        None, description="Instead of folds: this many seeds on the time split."
    )
    elderly_alone: bool = Field(True, description="Also train on the elderly alone.")


class TuneConfig(dg.Config):
    model: str = "gati-rs"
    trials: int = Field(20, description="In all, those of interrupted runs included.")
    output: str = Field(description="The TOML file to write, for `gati run --settings`.")


def define_study_job(dataset: DatasetDefinitions) -> dg.JobDefinition:
    @dg.op(name=dataset.qualify_name("compare_models"))
    @report_step(dataset)
    def compare_models(
        context: dg.OpExecutionContext,
        config: StudyConfig,
        run: RunResource,
        spark: SparkResource,
        delta: DeltaResource,
        mlflow: MlflowResource,
    ) -> None:
        from .study import run_study

        data, tracker = _open_data(dataset, run, spark, delta), mlflow.get_tracker(dataset.name)
        path = run_study(data, tracker, config.folds, config.seeds, config.elderly_alone)
        relative_path = path.relative_to(dataset.directory.path).as_posix()
        context.add_output_metadata({"report": link_file(dataset.name, relative_path)})

    @dg.job(name=dataset.qualify_name("study"))
    def study() -> None:
        """Test whether the differences between the models are significant."""
        compare_models()

    return study


def define_tune_job(dataset: DatasetDefinitions) -> dg.JobDefinition:
    @dg.op(name=dataset.qualify_name("search_settings"))
    @report_step(dataset)
    def search_settings(
        context: dg.OpExecutionContext,
        config: TuneConfig,
        run: RunResource,
        spark: SparkResource,
        delta: DeltaResource,
        mlflow: MlflowResource,
    ) -> None:
        from .tuning import tune_model

        data, tracker = _open_data(dataset, run, spark, delta), mlflow.get_tracker(dataset.name)
        auc = tune_model(data, tracker, config.model, config.trials, Path(config.output))
        context.add_output_metadata({"validation AUC": auc})

    @dg.job(name=dataset.qualify_name("tune"))
    def tune() -> None:
        """Search a model's settings, on validation only."""
        search_settings()

    return tune


def _open_data(
    dataset: DatasetDefinitions, run: RunResource, spark: SparkResource, delta: DeltaResource
) -> ExperimentData:
    config, store = run.load_config(dataset.name), delta.get_store(dataset.name)
    return ExperimentData(
        store.read(spark.get_session(), REQUESTS), store, dataset.directory, config
    )
