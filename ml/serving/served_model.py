"""The registered model's interface: maps each raw request to a list of click probabilities."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from mlflow.exceptions import MlflowException

from ..encoding import lists
from ..errors import InputError
from ..schema import CANDIDATE, format_column_name
from .raw_values import parse_requests, reject_misspelled_columns
from .scorer import Scorer
from .stored_counters import STORED_COUNTERS_FILE, StoredCounters

OUTPUT_COLUMN = "click_probability"


class ServedModel:
    """Do not rename `score` or `scorer`: callers use them on models from every release."""

    def __init__(self, scorer_directory: Path) -> None:
        self.scorer = Scorer.load(scorer_directory)
        specs = self.scorer.encoder.requests.counters
        self._stored_counters = StoredCounters(scorer_directory / STORED_COUNTERS_FILE, specs)

    def predict(self, requests: pd.DataFrame | list[dict[str, object]]) -> pd.DataFrame:
        """Score `requests` for MLflow's pyfunc interface.

        Returns:
            One row per request, whose `click_probability` is a list with one value per candidate.

        Raises:
            MlflowException: If a request is invalid. MLflow's server responds with HTTP 400.
        """
        if not isinstance(requests, pd.DataFrame | list):
            raise MlflowException.invalid_parameter_value(
                f"Expected a list of requests or a DataFrame; received {type(requests).__name__}. "
                "Over HTTP, send `dataframe_records`."
            )
        requests = pd.DataFrame(requests)
        expected_columns = self.scorer.encoder.requests.list_input_columns()
        try:
            reject_misspelled_columns(list(requests.columns), expected_columns)
            scores = self.score(requests)
        except InputError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None
        return pd.DataFrame({OUTPUT_COLUMN: scores.to_pylist()})

    def score(self, requests: pd.DataFrame | pa.RecordBatch) -> pa.Array:
        """Return one list of probabilities per request, without converting to Python objects."""
        schema = self.scorer.encoder.requests
        batch = self._stored_counters.fill_missing(parse_requests(requests, schema))
        if schema.candidate:
            first_column = format_column_name(CANDIDATE, next(iter(schema.candidate)))
            candidate_counts = lists.get_lengths(batch[first_column])
        else:
            candidate_counts = np.ones(len(batch), int)
        scores = self.scorer.score_requests(batch) if candidate_counts.any() else np.empty(0)
        return lists.build_list_array(scores, candidate_counts)
