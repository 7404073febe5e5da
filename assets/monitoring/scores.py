"""Scoring requests with a registered version, in Spark's workers."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DoubleType

from assets.ingestion.parsing import normalize_token
from ml.schema import CANDIDATE, format_column_name

# A worker takes seconds and a gigabyte to load the model, and then uses two cores.
_ROWS_PER_WORKER = 200_000
_REQUEST_COLUMNS = ["day", "time", "request_id", "user", "user_key", "age_group"]


def score_logged_requests(
    requests: DataFrame, model_location: str, row_count: int, position_field: str | None
) -> DataFrame:
    """Return rows of the `scores` table. `position` is null if `position_field` is None."""
    positions = (
        F.col(format_column_name(CANDIDATE, position_field)) if position_field else F.lit(None)
    )
    requests = requests.withColumn("position", positions.cast("array<string>"))
    rows = score_requests(
        requests, model_location, row_count, ["position", "label"], _REQUEST_COLUMNS
    )
    return rows.withColumn("position", normalize_token(F.col("position")))


def score_requests(
    requests: DataFrame,
    model_location: str,
    row_count: int,
    list_columns: Sequence[str],
    scalar_columns: Sequence[str] = (),
) -> DataFrame:
    """Return a row for each candidate, with its `candidate_index`, `item` and `click_probability`.

    Args:
        requests: Rows of the `requests` table.
        model_location: The URI of a logged model.
        row_count: The approximate number of candidates.
        list_columns: Lists whose element for the candidate is added to its row.
        scalar_columns: Columns whose value is added to each candidate's row.
    """
    item_column = format_column_name(CANDIDATE, "item")
    items = F.col(item_column) if item_column in requests.columns else F.lit(None)
    requests = requests.withColumn("item", items.cast("array<string>"))
    list_columns = ["item", *list_columns]
    copied_columns = [*scalar_columns, *list_columns]

    def score_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            scores = _load_model(model_location).score(batch)
            yield batch.select(copied_columns).append_column("scores", scores)

    schema = requests.select(copied_columns).schema.add("scores", ArrayType(DoubleType()))
    core_count = requests.sparkSession.sparkContext.defaultParallelism
    worker_count = max(1, min(row_count // _ROWS_PER_WORKER, core_count // 2))
    scored = requests.repartition(worker_count).mapInArrow(score_batches, schema)
    candidates = scored.select(
        "*", F.posexplode("scores").alias("candidate_index", "click_probability")
    )
    elements = [F.get(name, "candidate_index").alias(name) for name in list_columns]
    return candidates.select(*scalar_columns, "candidate_index", *elements, "click_probability")


@lru_cache(maxsize=1)
def _load_model(location: str) -> Any:
    from ml.serving.rescore import load_served_model

    return load_served_model(location)
