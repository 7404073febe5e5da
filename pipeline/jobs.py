"""A data set's assets and jobs."""

import dagster as dg
from pydantic import Field

from assets.features import assets as features
from assets.ingestion import assets as ingestion
from assets.ingestion.clean import update_clean_table
from assets.ingestion.ingest import Ingestor
from assets.ingestion.lookup import find_sources
from assets.ingestion.manifest import ManifestStore
from assets.monitoring import assets as monitoring
from assets.orchestration.decision_events import report_decisions
from assets.orchestration.definitions import DatasetDefinitions
from assets.orchestration.outcomes import TRAINING_TAG
from assets.orchestration.resources import DeltaResource, RunResource, SparkResource
from assets.orchestration.steps import report_step
from assets.promotion import assets as promotion
from assets.promotion.champion import ChampionManager
from assets.requests import assets as requests
from assets.requests.table import update_requests
from assets.training import assets as training

from .experiments.jobs import define_study_job, define_tune_job
from .maintenance import run_maintenance


class OverrideConfig(dg.Config):
    version: int = Field(description="The version to make champion, whatever the gate's verdict.")
    reason: str = Field(description="It is recorded on the version's page.")


class WithdrawConfig(dg.Config):
    files: list[str] = Field(description="Names or ids, as `gati sources` lists them.")


def define_dataset(dataset: DatasetDefinitions) -> dg.Definitions:
    ingest_assets = [*ingestion.define_assets(dataset), *requests.define_assets(dataset)]
    daily_assets = define_daily_assets(dataset)
    jobs = [
        dg.define_asset_job(
            dataset.qualify_name("night"),
            [*ingest_assets, *daily_assets],
            description="From new files to a day's verdict and the champion's scores.",
            run_tags={TRAINING_TAG: "true"},
        ),
        dg.define_asset_job(
            dataset.qualify_name("ingest"),
            ingest_assets,
            description="Ingest new and changed files, up to `requests`.",
        ),
        define_withdraw_job(dataset),
        define_rollback_job(dataset),
        define_override_job(dataset),
        define_maintenance_job(dataset),
        define_study_job(dataset),
        define_tune_job(dataset),
    ]
    assets = [*ingest_assets, *daily_assets, *training.define_unused_specs(dataset)]
    return dg.Definitions(assets=assets, jobs=jobs)  # type: ignore[arg-type]


def define_daily_assets(dataset: DatasetDefinitions) -> list[dg.AssetsDefinition]:
    """Return the assets that have a partition for each day."""
    stages = (features, training, promotion, monitoring)
    return [asset for stage in stages for asset in stage.define_assets(dataset)]


def define_withdraw_job(dataset: DatasetDefinitions) -> dg.JobDefinition:
    @dg.op(name=dataset.qualify_name("withdraw_files"))
    @report_step(dataset)
    def withdraw_files(
        config: WithdrawConfig, run: RunResource, spark: SparkResource, delta: DeltaResource
    ) -> None:
        dataset_config, store = run.load_config(dataset.name), delta.get_store(dataset.name)
        manifests = ManifestStore(dataset.directory.manifest)
        manifest = manifests.load()
        source_ids = [source.id for file in config.files for source in find_sources(manifest, file)]
        Ingestor(spark.get_session, store, manifests, dataset_config).withdraw(source_ids)
        for table in dataset_config.tables:
            update_clean_table(spark.get_session, store, manifests, dataset_config, table)
        update_requests(spark.get_session, store, manifests, dataset_config)

    @dg.job(name=dataset.qualify_name("withdraw"))
    def withdraw() -> None:
        """Delete the rows of ingested files from the tables."""
        withdraw_files()

    return withdraw


def define_rollback_job(dataset: DatasetDefinitions) -> dg.JobDefinition:
    @dg.op(name=dataset.qualify_name("restore_previous_champion"))
    @report_step(dataset)
    def restore_previous_champion(context: dg.OpExecutionContext) -> None:
        manager = ChampionManager(dataset.home, dataset.name)
        decision = manager.roll_back()
        report_decisions(dataset, context.instance, manager.log.load(), context.run_id)
        context.log.info(decision.format_summary())

    @dg.job(name=dataset.qualify_name("rollback"))
    def rollback() -> None:
        """Restore the champion that the current one replaced."""
        restore_previous_champion()

    return rollback


def define_override_job(dataset: DatasetDefinitions) -> dg.JobDefinition:
    @dg.op(name=dataset.qualify_name("promote_version"))
    @report_step(dataset)
    def promote_version(context: dg.OpExecutionContext, config: OverrideConfig) -> None:
        manager = ChampionManager(dataset.home, dataset.name)
        decision = manager.override(config.version, config.reason)
        report_decisions(dataset, context.instance, manager.log.load(), context.run_id)
        context.log.info(decision.format_summary())

    @dg.job(name=dataset.qualify_name("override"))
    def override() -> None:
        """Make any version that loads the champion, and record the reason."""
        promote_version()

    return override


def define_maintenance_job(dataset: DatasetDefinitions) -> dg.JobDefinition:
    @dg.op(name=dataset.qualify_name("compact_and_clean_up"))
    @report_step(dataset)
    def compact_and_clean_up(
        context: dg.OpExecutionContext, run: RunResource, spark: SparkResource, delta: DeltaResource
    ) -> None:
        config, store = run.load_config(dataset.name), delta.get_store(dataset.name)
        deleted_ids = run_maintenance(spark.get_session(), store, dataset.home, config)
        context.log.info(f"Deleted feature sets: {deleted_ids}")

    @dg.job(name=dataset.qualify_name("maintenance"))
    def maintenance() -> None:
        """Compact the tables, and delete unused feature sets."""
        compact_and_clean_up()

    return maintenance
