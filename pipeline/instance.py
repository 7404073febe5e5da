"""The home's persistent Dagster instance, and running a job on it in this process."""

import functools
import os
from pathlib import Path
from typing import Any

import dagster as dg
import yaml

# Dagster has no public way to record where a run that is executed in process was defined.
from dagster._core.remote_origin import (
    RegisteredCodeLocationOrigin,
    RemoteJobOrigin,
    RemoteRepositoryOrigin,
)
from filelock import FileLock

from assets.orchestration.definitions import DatasetDefinitions
from assets.storage.home import Home
from ml.records import write_atomically

from .definitions import merge_definitions
from .jobs import define_dataset

LOCATION_NAME = "gati"
_BACKFILL_LIMIT = {
    "key": "dagster/backfill",
    "value": {"applyLimitPerUniqueValue": True},
    "limit": 1,
}


def get_dagster_home(home: Home) -> Path:
    return home.url_safe_path / "dagster"


def open_instance(home: Home) -> dg.DagsterInstance:
    directory = get_dagster_home(home)
    (home.path / "dagster").mkdir(parents=True, exist_ok=True)
    with FileLock(directory / "lock"):  # Two processes cannot both create its tables.
        _add_missing_settings(directory / "dagster.yaml", home)
        instance = dg.DagsterInstance.from_config(os.fspath(directory))
        instance.get_runs(limit=1)
    return instance


def execute_job(
    dataset: DatasetDefinitions,
    job_name: str,
    run_settings: dict[str, Any] | None = None,
    *,
    op_config: dict[str, Any] | None = None,
    assets: list[str] | None = None,
    partition_key: str | None = None,
    tags: dict[str, str] | None = None,
) -> dg.ExecuteInProcessResult:
    """Run one of the data set's jobs, so that the UI lists the run and can re-execute it.

    Args:
        dataset: Its configuration decides which models the job has.
        job_name: Without the data set's prefix.
        run_settings: The configuration of the `run` resource.
        op_config: The configuration of a job's only op.
        assets: The names of the assets to materialize, by default all of the job's.
        partition_key: The day, for partitioned assets.
        tags: Added to the run.
    """
    definitions = merge_definitions(dataset.home, [define_dataset(dataset)])
    job = definitions.resolve_job_def(dataset.qualify_name(job_name))
    run_config: dict[str, Any] = {}
    if run_settings is not None:
        run_config["resources"] = {"run": {"config": run_settings}}
    if op_config is not None:
        run_config["ops"] = {job.graph.node_names()[0]: {"config": op_config}}
    repository = RemoteRepositoryOrigin(
        RegisteredCodeLocationOrigin(LOCATION_NAME), "__repository__"
    )
    with open_instance(dataset.home) as instance:
        instance.create_run_for_job = functools.partial(  # type: ignore[method-assign]
            instance.create_run_for_job, remote_job_origin=RemoteJobOrigin(repository, job.name)
        )
        return job.execute_in_process(
            run_config,
            instance,
            partition_key=partition_key,
            raise_on_error=False,
            asset_selection=[dataset.get_key(name) for name in assets] if assets else None,
            tags=tags,
        )


def _add_missing_settings(path: Path, home: Home) -> None:
    """Append the top-level keys that `dagster.yaml` lacks. The operator's text is unchanged."""
    defaults: dict[str, Any] = {
        "telemetry": {"enabled": False},
        "nux": {"enabled": False},
        # The data sets' own locks order the runs. A backfill runs its days one at a time.
        "concurrency": {
            "runs": {"max_concurrent_runs": -1, "tag_concurrency_limits": [_BACKFILL_LIMIT]}
        },
    }
    if url := home.platform.dagster_database:
        defaults["storage"] = {"postgres": {"postgres_url": url}}
    text = path.read_text("utf-8") if path.exists() else ""
    settings = yaml.safe_load(text) or {}
    if missing := {key: value for key, value in defaults.items() if key not in settings}:
        if text.lstrip().startswith("{"):  # Keys cannot be appended to a flow mapping.
            text = yaml.safe_dump(settings)
        write_atomically(path, f"{text.rstrip()}\n{yaml.safe_dump(missing)}".lstrip())
