"""A home's MLflow client, experiments and registered models. MLflow is imported on first use."""

from typing import TYPE_CHECKING

from .home import Home

if TYPE_CHECKING:
    from mlflow import MlflowClient

    from ml.tracking.registry import Registry
    from ml.tracking.runs import ExperimentTracker


def open_client(home: Home) -> MlflowClient:
    from ml.tracking.runs import create_client

    return create_client(home.mlflow_database, home.mlflow_file)


def open_tracker(home: Home, dataset: str) -> ExperimentTracker:
    from ml.tracking.runs import ExperimentTracker

    return ExperimentTracker(open_client(home), dataset, f"{home.mlflow_artifacts}/{dataset}")


def open_registry(home: Home, dataset: str) -> Registry:
    from ml.tracking.registry import Registry

    return Registry(open_client(home), dataset)
