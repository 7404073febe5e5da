"""Links from Dagster's metadata to reports, Data Docs and MLflow.

They are paths on the Dagster server that `gati ui` starts, which serves the files and redirects to
MLflow. So they stay valid on any port, through a tunnel, and after the home has moved.
"""

import dagster as dg

FILES_PATH, MLFLOW_PATH = "/gati/files", "/gati/mlflow"


def link_file(dataset: str, relative_path: str) -> dg.UrlMetadataValue:
    """`relative_path` is inside the data set's directory."""
    return dg.MetadataValue.url(f"{FILES_PATH}/{dataset}/{relative_path}")


def link_mlflow_run(experiment_id: str, run_id: str) -> dg.UrlMetadataValue:
    return dg.MetadataValue.url(f"{MLFLOW_PATH}/experiments/{experiment_id}/runs/{run_id}")


def link_model_version(dataset: str, version: int) -> dg.UrlMetadataValue:
    return dg.MetadataValue.url(f"{MLFLOW_PATH}/models/{dataset}/versions/{version}")
