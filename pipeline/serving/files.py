"""`gati score`: a file in, and the same rows out with a `click_probability`."""

import copy
import datetime as dt
from pathlib import Path

import pyarrow as pa
from pyspark.sql import functions as F

from assets.config.dataset import DatasetConfig
from assets.ingestion.parsing import parse_rows
from assets.readers.columns import TableColumns
from assets.readers.files import list_table_files
from assets.readers.rows import PASSTHROUGH_PREFIX, read_header, read_rows
from assets.reporting.table_files import check_output_path, write_table
from assets.storage.home import Home
from assets.storage.spark import get_spark_session
from ml.errors import InputError

from .batch_scorer import BatchScorer

MAX_ROWS = 5_000_000
OUTPUT_COLUMN = "click_probability"
_LATEST_DAY = dt.date(2200, 1, 1)


def score_file(home: Home, config: DatasetConfig, input_path: Path, output_path: Path) -> int:
    """Return the number of rows that were scored."""
    check_output_path(output_path, [input_path])
    table = config.primary_table
    required_roles = ("user", "item") if config.tables[table].item else ("user",)
    rows, headers = _read_file(input_path, TableColumns.from_config(config, table), required_roles)
    scorer = BatchScorer.from_champion(home, config)

    passthrough = [name for name in rows.column_names if name.startswith(PASSTHROUGH_PREFIX)]
    raw = get_spark_session(home.platform).createDataFrame(rows.drop_columns(passthrough))
    scoring_config = copy.replace(config, ingest=copy.replace(config.ingest, latest=_LATEST_DAY))
    parsed = parse_rows(raw.withColumn("source", F.lit("")), scoring_config, table, required_roles)
    if bad_row := parsed.where("reason IS NOT NULL").orderBy("row").first():
        raise InputError(
            f"{input_path} has a row in which {bad_row.reason}: {bad_row.text[:200]}. "
            "Correct or remove it."
        )
    scored = scorer.score(parsed.drop("source", "reason", "text"), len(rows))
    scores = scored.select("row", OUTPUT_COLUMN).toArrow().sort_by("row")

    frame = rows.select(passthrough).to_pandas().set_axis(headers, axis=1)
    frame = frame.drop(columns=OUTPUT_COLUMN, errors="ignore")
    frame[OUTPUT_COLUMN] = scores[OUTPUT_COLUMN].to_numpy()
    write_table(frame, output_path)
    return len(frame)


def _read_file(
    path: Path, columns: TableColumns, required_roles: tuple[str, ...]
) -> tuple[pa.Table, list[str]]:
    """Return the described columns beside every column of the file unchanged, and its header."""
    files = list_table_files(path.name, path) if path.is_file() else []
    if len(files) != 1:
        raise InputError(f"--input must be one CSV, JSON lines or Parquet file; received {path}.")
    sources = {name: names for name, names in columns.sources.items() if name != "label"}
    columns = copy.replace(columns, sources=sources, required=frozenset(required_roles))
    headers = read_header(files[0], columns)
    passthrough = {f"{PASSTHROUGH_PREFIX}{index}": [name] for index, name in enumerate(headers)}
    batches, row_count = [], 0
    for batch in read_rows(files[0], copy.replace(columns, sources=sources | passthrough)):
        batches.append(batch)
        row_count += len(batch)
        if row_count > MAX_ROWS:
            raise InputError(f"{path} is past the limit of {MAX_ROWS:,} rows. Split it.")
    return pa.Table.from_batches(batches), headers
