import errno
from types import SimpleNamespace

import mlflow
import pyarrow as pa
import pytest
from deltalake import write_deltalake

from ml.errors import ScoringError
from ml.serving import rescore
from ml.tracking.packaging import log_model
from tests.support.synthetic_requests import select_split

TIMEOUT_SECONDS = 300
# A model that runs `statement` when the subprocess, whose main module is rescore.py, loads it.
STUB_MODEL = """
import os, signal, sys
import mlflow

class StubModel(mlflow.pyfunc.PythonModel):
    def load_context(self, context):
        if sys.argv[0].endswith("/rescore.py") and len(sys.argv) == 5:
            {statement}

    def predict(self, context, model_input, params=None):
        return model_input

mlflow.models.set_model(StubModel())
"""


class ResourceExhaustedError(Exception):
    """Has the name of TensorFlow's out-of-memory error."""


@pytest.fixture
def table_uri(dataset, tmp_path):
    write_deltalake(tmp_path / "requests", pa.table(dataset.requests))
    return str(tmp_path / "requests")


def save_stub_model(directory, statement):
    source_path = directory / "stub_model.py"
    source_path.write_text(STUB_MODEL.format(statement=statement))
    mlflow.pyfunc.save_model(
        directory / "model", python_model=str(source_path), pip_requirements=[]
    )
    return str(directory / "model")


def patch_served_model(monkeypatch, columns, error=None):
    def raise_error(batch):
        raise error

    encoder = SimpleNamespace(requests=SimpleNamespace(columns=lambda: columns))
    model = SimpleNamespace(score=raise_error, scorer=SimpleNamespace(encoder=encoder))
    monkeypatch.setattr(rescore, "load_served_model", lambda location: model)


def test_subprocess_reproduces_the_evaluated_scores(dataset, table_uri, tracker, tmp_path):
    scorer = dataset.train_model("logistic", epochs=1)
    scorer.save(tmp_path / "scorer")
    run_id = tracker.get_or_create_parent_run("key", "rescore")
    model_uri = log_model(tmp_path / "scorer", run_id, tracker.experiment_id)
    location = tracker.client.get_logged_model(model_uri.removeprefix("models:/")).artifact_location

    scores = rescore.score_in_subprocess(location, table_uri, "split = 'test'", TIMEOUT_SECONDS)

    expected_scores = scorer.score_requests(select_split(dataset.requests, "test"))
    assert list(scores.columns) == ["request_id", "slot", "score"]
    actual_scores = scores.sort_values(["request_id", "slot"])["score"].to_numpy()
    assert actual_scores == pytest.approx(expected_scores, abs=1e-6)


@pytest.mark.parametrize(
    ("statement", "error_class", "message"),
    [
        ("raise ValueError('corrupt weights')", ScoringError, "corrupt weights"),
        ("raise MemoryError", RuntimeError, "exited with code 1: MemoryError"),
        ("os.kill(os.getpid(), signal.SIGKILL)", RuntimeError, "killed by signal 9"),
    ],
)
def test_model_errors_are_distinguished_from_crashes(
    table_uri, tracker, tmp_path, statement, error_class, message
):
    location = save_stub_model(tmp_path, statement)
    with pytest.raises(error_class, match=message):
        rescore.score_in_subprocess(location, table_uri, "true", TIMEOUT_SECONDS)


def test_timeout_raises_timeout_error(table_uri, tmp_path):
    with pytest.raises(TimeoutError, match=r"after 0\.01 seconds"):
        rescore.score_in_subprocess(str(tmp_path), table_uri, "true", 0.01)


def test_column_missing_from_the_table_is_a_scoring_error(table_uri, monkeypatch):
    patch_served_model(monkeypatch, ["time", "context__device"])
    with pytest.raises(ScoringError, match="reads context__device, which"):
        list(rescore.score_table("model", table_uri, "true"))


@pytest.mark.parametrize(
    ("error", "expected_class"),
    [
        (KeyError("item"), ScoringError),
        (ResourceExhaustedError(), ResourceExhaustedError),
        (OSError(errno.ENOSPC, "No space left on device"), OSError),
    ],
)
def test_resource_errors_during_scoring_are_not_scoring_errors(
    table_uri, monkeypatch, error, expected_class
):
    patch_served_model(monkeypatch, ["time"], error)
    with pytest.raises(expected_class):
        list(rescore.score_table("model", table_uri, "true"))


def test_unreadable_table_is_not_a_scoring_error(tmp_path):
    assert rescore.main("model", str(tmp_path / "missing"), "true", str(tmp_path)) == 1
