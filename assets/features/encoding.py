"""Fitting the encoder and encoding requests in Spark. DataFrame in, DataFrame out."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from ml.encoding.encoder import Encoder
from ml.encoding.value_counts import VALUE_COUNTS_SCHEMA, count_values, fit_encoder
from ml.schema import Schema
from ml.settings import EncoderSettings

from .records import DataSplit
from .splits import get_split_name

PARTITION_COLUMNS = ["run", "split", "age_group", "shard"]
REQUESTS_PER_SHARD = 40_000
_COPIED_COLUMNS = [
    *PARTITION_COLUMNS,
    "request_id",
    "user_key",
    "fold",
    "time",
    "label",
    "baseline",
]


def fit_request_encoder(training: DataFrame, schema: Schema, settings: EncoderSettings) -> Encoder:
    raw_values = training.select("request_id", *schema.list_input_columns())

    def count_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return (counts for batch in batches for counts in count_values(batch, schema))

    counts = raw_values.mapInArrow(count_batches, from_arrow_schema(VALUE_COUNTS_SCHEMA))
    counts = counts.groupBy("key", "text", "number").agg(F.sum("count").alias("count"))
    rank = F.row_number().over(Window.partitionBy("key").orderBy(F.desc("count"), "text"))
    is_retained = F.col("text").isNull() | (F.col("rank") <= settings.max_ids + 1)
    counts = counts.withColumn("rank", rank).where(is_retained).drop("rank")
    return fit_encoder(counts.toArrow(), _build_empty_batch(raw_values), schema, settings)


def encode_requests(
    requests: DataFrame, encoder: Encoder, split: DataSplit, feature_set_id: str
) -> DataFrame:
    """Return the rows of the `features` table. A shard holds all requests of some users."""
    shard_count = F.coalesce(
        *(
            F.when(F.col("split") == name, 1 + part.request_count // REQUESTS_PER_SHARD)
            for name, part in split.parts.items()
        )
    )
    rows = requests.withColumns(
        {"run": F.lit(feature_set_id), "split": get_split_name(split.conditions)}
    )
    rows = rows.where("split IS NOT NULL").withColumn("shard", F.pmod("user_key", shard_count))
    rows = rows.select(*dict.fromkeys([*_COPIED_COLUMNS, *encoder.requests.columns()]))

    def encode_batch(batch: pa.RecordBatch) -> pa.RecordBatch:
        copied = {name: batch[name] for name in _COPIED_COLUMNS}
        return pa.record_batch(copied | encoder.encode(batch))

    schema = from_arrow_schema(encode_batch(_build_empty_batch(rows)).schema)
    features = rows.mapInArrow(lambda batches: map(encode_batch, batches), schema)
    return features.repartition(*PARTITION_COLUMNS)


def _build_empty_batch(frame: DataFrame) -> pa.RecordBatch:
    return pa.RecordBatch.from_pylist([], to_arrow_schema(frame.schema))
