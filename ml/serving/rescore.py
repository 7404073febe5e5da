"""Scores raw requests with a registered model in a subprocess, isolated from training.

The subprocess is `python -m ml.serving.rescore MODEL_LOCATION TABLE_URI CONDITION DIRECTORY`.
"""

import errno
import signal
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import mlflow
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable

from ..data.feature_store import cast_view_types
from ..encoding import lists
from ..errors import ScoringError

BATCH_SIZE = 8192
SCORES_SCHEMA = pa.schema({"request_id": pa.int64(), "slot": pa.int64(), "score": pa.float64()})
_SCORES_FILENAME = "scores.parquet"
_ERROR_FILENAME = "error.txt"
_SCORING_ERROR_EXIT_CODE = 3
_MAX_ERROR_LENGTH = 300
_RESOURCE_ERRNOS = (errno.ENOMEM, errno.ENOSPC, errno.EDQUOT, errno.EMFILE)


def load_served_model(model_location: str) -> Any:
    """Load a model's `ServedModel`, which runs the copy of `ml` that was logged with it.

    Only `score(batch)` and `scorer.encoder.requests.columns()` exist in every release.
    """
    return mlflow.pyfunc.load_model(model_location).unwrap_python_model().served


def score_in_subprocess(
    model_location: str, table_uri: str, condition: str, timeout_seconds: float
) -> pd.DataFrame:
    """Score rows of the `requests` table in a new process, which inherits stderr.

    Args:
        model_location: The path or artifact URI of the logged model.
        table_uri: The location of the `requests` Delta table.
        condition: A SQL predicate that selects the rows.
        timeout_seconds: The time after which the process is killed.

    Returns:
        One row per candidate, in no particular order, with `request_id`, `slot` and `score`.

    Raises:
        ScoringError: If the model cannot be loaded or cannot score the rows.
        TimeoutError: If the process exceeds `timeout_seconds`.
        RuntimeError: If the process fails for a reason that says nothing about the model: it is
            killed, runs out of memory or disk space, or cannot read the table.
    """
    with tempfile.TemporaryDirectory() as output_directory:
        arguments = [model_location, table_uri, condition, output_directory]
        try:
            exit_code = subprocess.run(
                [sys.executable, "-P", "-m", __name__, *arguments],
                stdout=subprocess.DEVNULL,
                timeout=timeout_seconds,
            ).returncode
        except subprocess.TimeoutExpired:
            raise TimeoutError(
                f"Scoring with {model_location} timed out after {timeout_seconds:g} seconds."
            ) from None
        if exit_code == 0:
            return pd.read_parquet(Path(output_directory, _SCORES_FILENAME))
        error_path = Path(output_directory, _ERROR_FILENAME)
        message = error_path.read_text("utf-8") if error_path.exists() else ""

    if exit_code == _SCORING_ERROR_EXIT_CODE and message:
        raise ScoringError(message)
    if exit_code < 0:
        hint = ", possibly because it ran out of memory" if exit_code == -signal.SIGKILL else ""
        raise RuntimeError(
            f"The process scoring with {model_location} was killed by signal {-exit_code}{hint}."
        )
    raise RuntimeError(
        f"The process scoring with {model_location} exited with code {exit_code}: "
        f"{message or 'see the log'}"
    )


def score_table(model_location: str, table_uri: str, condition: str) -> Iterator[pa.RecordBatch]:
    """Score in this process, yielding batches of `SCORES_SCHEMA`. See `score_in_subprocess`."""
    table = DeltaTable(table_uri)
    with _convert_model_errors():
        served_model = load_served_model(model_location)
        input_columns = served_model.scorer.encoder.requests.columns()
    table_columns = {field.name for field in table.schema().fields}
    if missing_columns := sorted(set(input_columns) - table_columns):
        raise ScoringError(
            f"the model reads {', '.join(missing_columns)}, which the requests table does not have"
        )
    stream = table.scan(["request_id", *input_columns], condition)
    for rows in pa.RecordBatchReader.from_stream(stream):
        for batch in cast_view_types(pa.table(rows)).to_batches(BATCH_SIZE):
            with _convert_model_errors():
                scores = served_model.score(batch)
            candidate_counts = lists.get_lengths(scores)
            columns = {
                "request_id": batch["request_id"].take(lists.compute_segment_ids(candidate_counts)),
                "slot": lists.compute_positions(candidate_counts),
                "score": scores.flatten(),
            }
            yield pa.record_batch(columns).cast(SCORES_SCHEMA)


@contextmanager
def _convert_model_errors() -> Iterator[None]:
    """Re-raise exceptions as ScoringError, except those caused by the machine or the network."""
    try:
        yield
    except Exception as error:
        if _is_infrastructure_error(error):
            raise
        raise ScoringError(f"{type(error).__name__}: {error}") from error


def _is_infrastructure_error(error: BaseException) -> bool:
    if isinstance(error, MemoryError | ConnectionError | TimeoutError):
        return True
    if isinstance(error, OSError) and error.errno in _RESOURCE_ERRNOS:
        return True
    # TensorFlow's out-of-memory error, matched by name to avoid importing TensorFlow here.
    if type(error).__name__ == "ResourceExhaustedError":
        return True
    cause = error.__cause__ or error.__context__
    return cause is not None and _is_infrastructure_error(cause)


def main(model_location: str, table_uri: str, condition: str, output_directory: str) -> int:
    """Write the scores or an error message to `output_directory`, and return the exit code."""
    try:
        batches = list(score_table(model_location, table_uri, condition))
        scores = pa.Table.from_batches(batches, SCORES_SCHEMA)
        pq.write_table(scores, Path(output_directory, _SCORES_FILENAME))
    except Exception as error:
        traceback.print_exc()
        if isinstance(error, ScoringError):
            message, exit_code = str(error), _SCORING_ERROR_EXIT_CODE
        else:
            message, exit_code = f"{type(error).__name__}: {error}", 1
        Path(output_directory, _ERROR_FILENAME).write_text(message[:_MAX_ERROR_LENGTH], "utf-8")
        return exit_code
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
