import mlflow
import pytest

from ml.tracking.runs import ExperimentTracker, build_sqlite_uri, create_client
from tests.support.synthetic_requests import SyntheticDataset


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    return SyntheticDataset.create(tmp_path_factory.mktemp("dataset"))


@pytest.fixture(scope="session")
def mlflow_database_path(tmp_path_factory):
    return tmp_path_factory.mktemp("mlflow") / "mlflow.db"


@pytest.fixture
def tracker(mlflow_database_path, tmp_path):
    """An empty experiment, in a database that the tests share because it is slow to create."""
    client = create_client(build_sqlite_uri(mlflow_database_path), mlflow_database_path)
    yield ExperimentTracker(client, tmp_path.name, (tmp_path / "artifacts").as_uri())
    mlflow.set_tracking_uri(None)
    mlflow.set_registry_uri(None)
