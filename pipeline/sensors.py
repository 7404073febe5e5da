"""The sensors: one ingests new files, and one reports changes that were made outside Dagster."""

import dagster as dg

from assets.ingestion.inventory import is_settled, list_file_stats
from assets.orchestration.decision_events import report_decisions
from assets.orchestration.definitions import DatasetDefinitions
from assets.orchestration.locking import has_lock_holder, mark_killed_run_failed
from assets.promotion.champion import ChampionManager
from ml.errors import InputError

from .schedules import FILES_TAG, UNATTENDED_CONFIG, hash_settled_input


def define_new_files_sensor(dataset: DatasetDefinitions) -> dg.SensorDefinition:
    @dg.sensor(
        name=dataset.qualify_name("new_files"),
        job_name=dataset.qualify_name("ingest"),
        minimum_interval_seconds=30,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def new_files(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Ingest new and changed files, once they have stopped growing."""
        try:
            config = dataset.home.load_config(dataset.name)
            stats, files_hash = list_file_stats(config), hash_settled_input(config)
        except (InputError, OSError) as error:
            return dg.SkipReason(str(error))
        for name, (_, modified_ns) in stats.items():
            if not is_settled(modified_ns, config):
                return dg.SkipReason(f"Waiting for {name} to stop growing.")
        if files_hash == context.cursor:
            return dg.SkipReason("No file is new or changed.")
        context.update_cursor(files_hash)
        return dg.RunRequest(run_config=UNATTENDED_CONFIG, tags={FILES_TAG: files_hash})

    return new_files


def define_registry_sensor(dataset: DatasetDefinitions) -> dg.SensorDefinition:
    @dg.sensor(
        name=dataset.qualify_name("registry"),
        minimum_interval_seconds=10,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def registry(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        """Report a change of alias that was made in MLflow, and close runs that were killed."""
        if dataset.name not in dataset.home.list_datasets():
            return dg.SkipReason("The data set has not been run.")
        if not dataset.directory.is_locked() and has_lock_holder(dataset.home, dataset.name):
            with dataset.directory.lock(on_wait=lambda: None):
                mark_killed_run_failed(dataset.home, dataset.name, context.instance)
        decisions = ChampionManager(dataset.home, dataset.name).synchronize()
        # A run reports its own verdict.
        if decisions and not (decisions[-1].gate and dataset.directory.is_locked()):
            report_decisions(dataset, context.instance, decisions)
        return dg.SkipReason(decisions[-1].format_summary() if decisions else "No decision yet.")

    return registry
