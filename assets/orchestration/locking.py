"""One run at a time for each data set, and closing the runs whose process was killed."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dagster as dg

from assets.storage.home import Home
from assets.storage.mlflow import open_tracker
from ml.console import console
from ml.records import write_atomically

from .alerts import send_alert
from .outcomes import OUTCOME_TAG, RunOutcome, TrainingRun

LOCK_TAG = "gati/lock"


@contextmanager
def hold_dataset_lock(
    home: Home, dataset: str, instance: dg.DagsterInstance, run_id: str
) -> Iterator[None]:
    """Acquire the lock of `dataset`. While it blocks, set `LOCK_TAG` and log an event."""
    holder_path, has_waited = _get_holder_path(home, dataset), False

    def report_wait() -> None:
        nonlocal has_waited
        has_waited = True
        message = f"Waiting for another run of {dataset} to end."
        console.print(message)
        instance.add_run_tags(run_id, {LOCK_TAG: "waiting for another run"})
        instance.report_engine_event(message, instance.get_run_by_id(run_id))

    run = instance.get_run_by_id(run_id)
    if run and OUTCOME_TAG in run.tags:  # A re-execution inherits its parent's tags.
        instance.add_run_tags(run_id, {OUTCOME_TAG: "none"})
    with home.get_directory(dataset).lock(report_wait):
        if has_waited:
            instance.add_run_tags(run_id, {LOCK_TAG: "acquired"})
        mark_killed_run_failed(home, dataset, instance)
        write_atomically(holder_path, run_id)
        try:
            yield
        finally:
            holder_path.unlink(missing_ok=True)


def has_lock_holder(home: Home, dataset: str) -> bool:
    """Return whether a run holds the lock, or held it when it was killed."""
    return _get_holder_path(home, dataset).exists()


def mark_killed_run_failed(home: Home, dataset: str, instance: dg.DagsterInstance) -> None:
    """Fail a run that was killed holding the lock, in Dagster and MLflow. Requires the lock."""
    holder_path = _get_holder_path(home, dataset)
    if not holder_path.exists():
        return
    run, reason = instance.get_run_by_id(holder_path.read_text()), "The run's process was killed."
    if run and not run.is_finished:
        instance.report_run_failed(run, reason)
        instance.add_run_tags(run.run_id, {OUTCOME_TAG: RunOutcome.CRASH.value})
        send_alert(dataset, RunOutcome.CRASH, [reason], run.run_id)
        path = home.get_directory(dataset).last_run
        last_run = TrainingRun.load_if_exists(path)
        if last_run and last_run.dagster_run == run.run_id:
            copy.replace(last_run, failure=RunOutcome.CRASH, errors=[reason]).save(path)
    open_tracker(home, dataset).close_interrupted_runs()
    holder_path.unlink()


def _get_holder_path(home: Home, dataset: str) -> Path:
    return home.get_directory(dataset).path / "running"
