"""Spark, the reader and the served model spell every value the same way."""

import csv
import io
import random

import pandas as pd
import pyarrow as pa
from pyspark.sql import functions as F

from assets.ingestion.parsing import normalize_token, parse_rows
from assets.readers.columns import TableColumns
from assets.readers.files import InputFile, list_table_files
from assets.readers.rows import read_rows
from assets.requests.shapes.joined import split_tokens
from ml.encoding.normalization import normalize_tokens
from ml.schema import MISSING_TEXTS, Schema
from ml.serving.raw_values import parse_requests
from tests.support.file_formats import DEFAULT_DIALECT_FILES, EXPECTED_ROWS
from tests.support.projects import IMPRESSIONS, MAY_6, Project

FRAGMENTS = [
    *MISSING_TEXTS,
    "5",
    "0",
    "007",
    ".",
    ".0",
    "-",
    " ",
    "\t",
    "\xa0",
    "\u3000",
    "a",
    "张",
    "e3",
]


def generate_texts():
    rng = random.Random(0)
    texts = {"".join(rng.choices(FRAGMENTS, k=rng.randint(1, 3))) for _ in range(3000)}
    return sorted(texts | {"5.0", "-5.00", "new york"})


def parse_file(spark, file, config):
    rows = pa.Table.from_batches(read_rows(file, TableColumns.from_config(config, "impressions")))
    return spark.createDataFrame(rows).withColumn("source", F.lit(file.name))


def test_all_paths_agree_on_generated_texts(spark, tmp_path):
    texts = generate_texts()
    expected = normalize_tokens(pa.array(texts)).to_pylist()
    assert expected[texts.index("5.0")] == "5" and expected[texts.index("NULL")] is None

    frame = spark.createDataFrame(pa.table({"text": texts}))
    in_list = split_tokens(F.concat(F.lit("1,"), "text"))[1]
    in_spark = frame.select(normalize_token(F.col("text")).alias("scalar"), in_list.alias("list"))
    assert in_spark.toArrow().to_pydict() == {"scalar": expected, "list": expected}

    served = parse_requests(pd.DataFrame({"context__kind": texts}), Schema(context={"kind": "id"}))
    assert served["context__kind"].to_pylist() == expected

    project = Project.create(tmp_path, impressions=IMPRESSIONS | {"features": {"kind": "id"}})
    buffer = io.StringIO()
    csv.writer(buffer).writerows(
        [
            ["user", "item", "time", "clicked", "kind"],
            *(["a", "x", MAY_6, 1, text] for text in texts),
        ]
    )
    (path := tmp_path / "impressions.csv").write_text(buffer.getvalue())
    config = project.select().config
    ingested = parse_rows(
        parse_file(spark, InputFile(path, path.name), config), config, "impressions"
    )
    assert ingested.toArrow().sort_by("row")["feature__kind"].to_pylist() == expected


def test_every_file_format_gives_the_same_typed_rows(spark, tmp_path):
    project = Project.create(tmp_path, impressions=IMPRESSIONS | {"features": {"price": "numeric"}})
    config, tables = project.select().config, []
    columns = TableColumns.from_config(config, "impressions")
    for name, content in DEFAULT_DIALECT_FILES.items():
        (tmp_path / name).write_bytes(content)
        rows = pa.Table.from_batches(read_rows(list_table_files(name, tmp_path / name)[0], columns))
        tables.append(rows.append_column("source", pa.repeat(name, len(rows))))
    parsed = parse_rows(spark.createDataFrame(pa.concat_tables(tables)), config, "impressions")
    rows_by_file = {}
    for row in parsed.orderBy("row").collect():
        values = (row.user, row.item, row.time, row.label, row.feature__price)
        rows_by_file.setdefault(row.source, []).append(values)
    assert rows_by_file == dict.fromkeys(DEFAULT_DIALECT_FILES, EXPECTED_ROWS)
