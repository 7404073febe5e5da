"""The nightly training run and the weekly maintenance."""

import datetime as dt
from typing import Any

import dagster as dg

from assets.config.dataset import DatasetConfig
from assets.features.days import choose_test_day
from assets.ingestion.inventory import is_settled, list_file_stats
from assets.ingestion.manifest import ManifestStore, Status
from assets.orchestration.alerts import send_alert
from assets.orchestration.definitions import DatasetDefinitions
from assets.orchestration.outcomes import OUTCOME_TAG, RunOutcome
from assets.requests.days import count_daily_impressions
from assets.storage.delta import DeltaStore
from ml.errors import InputError
from ml.records import compute_hash

FILES_TAG, DATE_TAG = "gati/files", "gati/date"
UNATTENDED_CONFIG: dict[str, Any] = {"resources": {"run": {"config": {"unattended": True}}}}


def define_schedules(dataset: DatasetDefinitions) -> list[dg.ScheduleDefinition]:
    settings, zone = dataset.config.night, dataset.config.zone

    @dg.schedule(
        name=dataset.qualify_name("nightly"),
        job_name=dataset.qualify_name("night"),
        cron_schedule=settings.cron,
        execution_timezone=zone,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    def nightly(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Retrain and evaluate on the newest day that has ended, if there is new data."""
        try:
            return _request_training_run(dataset, context.instance)
        except (InputError, OSError) as error:
            send_alert(dataset.name, RunOutcome.BAD_INPUT, [str(error)])
            return dg.SkipReason(str(error))

    maintenance = dg.ScheduleDefinition(
        name=dataset.qualify_name("upkeep"),
        job_name=dataset.qualify_name("maintenance"),
        cron_schedule=settings.maintenance_cron,
        execution_timezone=zone,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    return [nightly, maintenance]


def hash_settled_input(config: DatasetConfig) -> str:
    """Hash the settings, and the size and modification time of each file that a run may read."""
    stats = list_file_stats(config)
    return compute_hash(
        {name: stat for name, stat in stats.items() if is_settled(stat[1], config)}, config
    )


def _request_training_run(
    dataset: DatasetDefinitions, instance: dg.DagsterInstance
) -> dg.RunRequest | dg.SkipReason:
    config = dataset.home.load_config(dataset.name)
    manifest, today = ManifestStore(dataset.directory.manifest).load(), config.get_today()
    files_hash = hash_settled_input(config)
    # A withdrawal changes the data without changing a file.
    withdrawn_ids = sorted(source.id for source in manifest.select_sources(Status.WITHDRAWN))
    tags = {FILES_TAG: compute_hash(files_hash, withdrawn_ids)}
    runs_filter = dg.RunsFilter(job_name=dataset.qualify_name("night"), tags=tags)
    for run in instance.get_runs(runs_filter, limit=1):
        if not run.is_finished and dataset.directory.is_locked():
            return dg.SkipReason("A run on the same files is still in progress.")
        outcome = run.tags.get(OUTCOME_TAG, RunOutcome.CRASH)
        run_date = dt.date.fromisoformat(run.tags[DATE_TAG])
        has_day_ended = any(
            run_date <= day < today for day in manifest.get_days(config.primary_table)
        )
        if outcome != RunOutcome.CRASH and not has_day_ended:
            reason = f"No new data: no file has changed since the run of {run_date} ({outcome})."
            send_alert(dataset.name, RunOutcome.NO_DATA, [reason])
            return dg.SkipReason(reason)
    return dg.RunRequest(
        run_config=UNATTENDED_CONFIG,
        tags=tags | {DATE_TAG: str(today)},
        partition_key=_choose_partition(dataset, config, instance, files_hash),
    )


def _choose_partition(
    dataset: DatasetDefinitions,
    config: DatasetConfig,
    instance: dg.DagsterInstance,
    files_hash: str,
) -> str | None:
    """Return None while files await ingestion: the run then ingests them and chooses its day."""
    runs_filter = dg.RunsFilter(
        job_name=dataset.qualify_name("ingest"),
        statuses=[dg.DagsterRunStatus.SUCCESS],
        tags={FILES_TAG: files_hash},
    )
    if not instance.get_runs(runs_filter, limit=1):
        return None
    daily_counts = count_daily_impressions(DeltaStore(dataset.home.get_lake_uri(dataset.name)))
    return dataset.get_partition_key(choose_test_day(daily_counts, config, ended_only=True))
