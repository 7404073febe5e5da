"""The raw tables: the configured columns of each source as text."""

from collections.abc import Iterable, Iterator
from itertools import islice

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from assets.readers.columns import TableColumns
from assets.readers.files import InputFile
from assets.readers.rows import MALFORMED, get_raw_schema, read_rows
from ml.errors import InputError

FILE_ERROR_ROW_NUMBER = -1
"""A sentinel `row` value. That row's `malformed` column holds the file's read error."""

_LARGE_FILE_BYTES = 64 << 20
_MAX_TASKS_PER_FILE = 4


def read_files(
    spark: SparkSession, files: dict[str, InputFile], columns: TableColumns
) -> DataFrame:
    """Return the raw rows of `files`, which are keyed by source id.

    Arrow parses several times faster than Spark writes. So several tasks each parse a large file
    in full, which keeps quoted line breaks and row numbers correct, and emit a part of its batches.
    """
    core_count = spark.sparkContext.defaultParallelism
    max_task_count = min(_MAX_TASKS_PER_FILE, max(core_count // max(len(files), 1), 1))
    tasks = []
    for source_id, file in files.items():
        task_count = max_task_count if file.path.stat().st_size > _LARGE_FILE_BYTES else 1
        tasks += [(source_id, file, offset, task_count) for offset in range(task_count)]
    schema = get_raw_schema(columns).insert(0, pa.field("source", pa.string()))

    def run_tasks(index_batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for index in (index for batch in index_batches for index in batch["id"].to_pylist()):
            source_id, file, offset, stride = tasks[index]
            try:
                for batch in islice(read_rows(file, columns), offset, None, stride):
                    yield batch.add_column(0, "source", pa.repeat(source_id, len(batch)))
            except InputError as error:
                # Raising would fail the job, and with it the other files.
                row = {"source": source_id, "row": FILE_ERROR_ROW_NUMBER, MALFORMED: str(error)}
                yield pa.RecordBatch.from_pylist([row], schema)

    partition_count = max(1, min(len(tasks), 2 * core_count))
    indices = spark.range(len(tasks), numPartitions=partition_count)
    return indices.mapInArrow(run_tasks, from_arrow_schema(schema))
