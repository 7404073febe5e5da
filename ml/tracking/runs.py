"""MLflow runs: one parent per training run or study, and one child per model."""

import json
import re
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import mlflow
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, RunTag
from mlflow.utils.mlflow_tags import MLFLOW_DATASET_CONTEXT, MLFLOW_PARENT_RUN_ID
from sqlalchemy import URL

RUN_KEY_TAG = "gati.key"
_STAGING_PREFIX = ".creating-"


def build_sqlite_uri(path: Path) -> str:
    """Return the SQLAlchemy URI of the database at `path`, with special characters escaped."""
    return URL.create("sqlite", database=str(path)).render_as_string()


def create_client(database_uri: str, sqlite_path: Path) -> MlflowClient:
    """Connect to the MLflow database, creating it if needed, and make it the process's default.

    Args:
        database_uri: The SQLAlchemy URI of the tracking and registry database.
        sqlite_path: The database file if `database_uri` is SQLite. For every database, a lock
            file in the same directory serializes table creation between processes.
    """
    sqlite_path.parent.mkdir(parents=True, exist_ok=True)
    mlflow.set_tracking_uri(database_uri)
    mlflow.set_registry_uri(database_uri)
    with FileLock(sqlite_path.with_name("lock")):
        if database_uri.startswith("sqlite:") and not sqlite_path.exists():
            _create_sqlite_database(sqlite_path)
        return _open_client(database_uri)


def _open_client(database_uri: str) -> MlflowClient:
    """Return a client after its first query, which makes MLflow create any missing tables."""
    client = MlflowClient(database_uri, database_uri)
    client.search_registered_models(max_results=1)
    return client


def _create_sqlite_database(path: Path) -> None:
    """Migrate a staging database and rename it to `path`: SQLite migrations are not atomic."""
    for stale_directory in path.parent.glob(f"{_STAGING_PREFIX}*"):
        shutil.rmtree(stale_directory, ignore_errors=True)
    with tempfile.TemporaryDirectory(
        prefix=_STAGING_PREFIX, dir=path.parent, ignore_cleanup_errors=True
    ) as staging_directory:
        migrated_path = Path(staging_directory, "migrated.db")
        _open_client(build_sqlite_uri(migrated_path))
        # MLflow keeps its connections to `migrated_path` open, so a closed copy is renamed.
        copy_path = Path(staging_directory, "copy.db")
        with (
            closing(sqlite3.connect(migrated_path)) as source,
            closing(sqlite3.connect(copy_path)) as destination,
        ):
            source.backup(destination)
        copy_path.replace(path)


class ExperimentTracker:
    """Creates and updates the runs of one MLflow experiment.

    Args:
        client: The result of `create_client`.
        experiment_name: The experiment, which is created or restored on first use.
        artifact_location: The artifact root URI, used if the experiment is created.
    """

    def __init__(self, client: MlflowClient, experiment_name: str, artifact_location: str) -> None:
        self.client = client
        self.experiment_name = experiment_name
        self.artifact_location = artifact_location

    @cached_property
    def experiment_id(self) -> str:
        experiment = self.client.get_experiment_by_name(self.experiment_name)
        if experiment is None:
            return self.client.create_experiment(self.experiment_name, self.artifact_location)
        if experiment.lifecycle_stage == "deleted":
            self.client.restore_experiment(experiment.experiment_id)
        return experiment.experiment_id

    def get_or_create_parent_run(self, key: str, run_name: str) -> str:
        """Return the id of the run tagged with `key`, so separate processes share one parent."""
        if runs := self.client.search_runs([self.experiment_id], f"tags.`{RUN_KEY_TAG}` = '{key}'"):
            return runs[0].info.run_id
        run = self.client.create_run(self.experiment_id, run_name=run_name, tags={RUN_KEY_TAG: key})
        self.client.set_terminated(run.info.run_id)
        return run.info.run_id

    @contextmanager
    def start_child_run(self, parent_run_id: str, run_name: str) -> Iterator[str]:
        """Yield a new run's id. The run ends as FINISHED, or as FAILED if the block raises."""
        tags = {MLFLOW_PARENT_RUN_ID: parent_run_id}
        run = self.client.create_run(self.experiment_id, run_name=run_name, tags=tags)
        status = "FAILED"
        try:
            yield run.info.run_id
            status = "FINISHED"
        finally:
            self.client.set_terminated(run.info.run_id, status)

    def close_interrupted_runs(self) -> list[str]:
        """Mark the experiment's RUNNING runs as KILLED, and return their ids.

        The caller must hold a lock that excludes every other writer of this experiment.
        """
        run_ids = []
        # Search results are paginated. Each iteration removes one page from the results.
        while runs := self.client.search_runs([self.experiment_id], "status = 'RUNNING'"):
            for run in runs:
                self.client.set_terminated(run.info.run_id, "KILLED")
                run_ids.append(run.info.run_id)
        return run_ids

    def set_tags(self, run_id: str, tags: Mapping[str, object]) -> None:
        """Set or overwrite tags. Values are converted with `str`."""
        self.client.log_batch(run_id, tags=[RunTag(key, str(value)) for key, value in tags.items()])

    def log_params(self, run_id: str, params: Mapping[str, Any]) -> None:
        """Log `params`, joining nested keys with dots."""
        entries = [Param(key, str(value)) for key, value in _flatten_mapping(params, ".")]
        self.client.log_batch(run_id, params=entries)

    def log_metrics(self, run_id: str, metrics: Mapping[str, Any], step: int = 0) -> None:
        """Log `metrics`, joining nested keys with slashes and skipping values that are None."""
        timestamp_ms = int(time.time() * 1000)
        entries = [
            Metric(key, value, timestamp_ms, step)
            for key, value in _flatten_mapping(metrics, "/")
            if value is not None
        ]
        self.client.log_batch(run_id, metrics=entries)

    def log_artifact(self, run_id: str, path: Path, artifact_directory: str | None = None) -> None:
        """Upload the file `path`, or the contents of the directory `path`.

        `artifact_directory` is the destination within the run's artifacts, by default their root.
        """
        if path.is_dir():
            self.client.log_artifacts(run_id, str(path), artifact_directory)
        else:
            self.client.log_artifact(run_id, str(path), artifact_directory)

    def log_input_tables(self, run_id: str, tables: Mapping[str, tuple[str, int]]) -> None:
        """Log `tables`, which maps a name to `(uri, delta_version)`, as the run's datasets."""
        inputs = []
        for name, (uri, version) in tables.items():
            source = json.dumps({"path": uri, "delta_table_version": version})
            dataset = Dataset(name, f"v{version}", "delta_table", source)
            inputs.append(DatasetInput(dataset, [InputTag(MLFLOW_DATASET_CONTEXT, "training")]))
        self.client.log_inputs(run_id, inputs)


def _flatten_mapping(mapping: Mapping[str, Any], separator: str) -> Iterator[tuple[str, Any]]:
    """Yield `(joined_key, leaf_value)`, replacing characters that MLflow rejects in keys."""
    for key, value in mapping.items():
        key = re.sub(r"[^\w.-]", "_", key)
        if isinstance(value, Mapping):
            for nested_key, leaf_value in _flatten_mapping(value, separator):
                yield f"{key}{separator}{nested_key}", leaf_value
        else:
            yield key, value
