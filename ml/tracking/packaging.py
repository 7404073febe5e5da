"""Logs a trained model to MLflow with the code and requirements needed to load it."""

import shutil
import tempfile
import warnings
from importlib.metadata import version
from pathlib import Path

import mlflow
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, DataType, Schema
from mlflow.types.schema import Array

from ..encoding.encoder import Encoder
from ..records import compute_code_hash

REQUIREMENTS = [
    "keras",
    "mlflow",
    "numpy",
    "pandas",
    "pyarrow",
    "pydantic",
    "scikit-learn",
    "scipy",
    "tensorflow",
    "tzdata",
]


def log_model(scorer_directory: Path, run_id: str, experiment_id: str) -> str:
    """Log a saved scorer as an MLflow pyfunc model.

    A copy of this package is bundled under a name derived from its content hash. The model
    therefore always runs the code that it was evaluated with, even beside a later release.

    Args:
        scorer_directory: The directory that `Scorer.save` wrote.
        run_id: The MLflow run to log the model under.
        experiment_id: The experiment of that run.

    Returns:
        The logged model's URI.
    """
    source_directory = Path(__file__).parent.parent
    package_name = f"gati_model_{compute_code_hash()}"
    # With an input schema, MLflow would drop a misspelled column before the model could reject it.
    signature = ModelSignature(
        outputs=Schema([ColSpec(Array(DataType.double), "click_probability")])
    )
    input_columns = Encoder.load(scorer_directory / "encoder.json").requests.columns()
    with (
        tempfile.TemporaryDirectory() as staging_directory,
        mlflow.start_run(run_id, experiment_id),
    ):
        package_directory = Path(staging_directory, package_name)
        shutil.copytree(
            source_directory, package_directory, ignore=shutil.ignore_patterns("__pycache__")
        )
        # An input example would load the model again, and store a user's history in MLflow.
        warnings.filterwarnings("ignore", ".*An input example was not provided")
        return mlflow.pyfunc.log_model(
            name="model",
            python_model=str(source_directory / "serving" / "pyfunc.py"),
            model_config={"package": package_name},
            code_paths=[str(package_directory)],
            artifacts={"scorer": str(scorer_directory)},
            signature=signature,
            metadata={"columns": input_columns},
            pip_requirements=[f"{name}=={version(name)}" for name in REQUIREMENTS],
        ).model_uri
