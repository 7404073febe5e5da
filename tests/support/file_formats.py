"""One small log, serialized in each supported format and dialect."""

import bz2
import csv
import gzip
import io
import lzma
import tarfile
import zipfile
from compression import zstd

import pandas as pd
import pyarrow as pa

from assets.config.dataset import DatasetConfig
from assets.config.tables import LABELS
from assets.readers.columns import TableColumns
from assets.readers.files import list_table_files
from assets.readers.rows import read_rows
from ml.encoding.normalization import normalize_tokens

LOG = pd.DataFrame(
    {
        "user": ["007", "7", "张三", "7"],
        "item": ["12", "a,b", 'say "hi"', "13"],
        "time": [1_494_806_400 + 3723 * index for index in range(4)],
        "clicked": [1, 0, 0, 1],
        "price": [1234.5, 0.25, None, 20.0],
    }
)
EXPECTED_ROWS = [
    (row.user, row.item, row.time, row.clicked, None if pd.isna(row.price) else row.price)
    for row in LOG.itertuples()
]


def to_csv(log, **options):
    return log.to_csv(index=False, **options).encode()


def format_times(time_format, zone="UTC"):
    times = pd.to_datetime(LOG["time"], unit="s", utc=True).dt.tz_convert(zone)
    return LOG.assign(time=times.dt.strftime(time_format))


def build_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def build_tar(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


CSV = to_csv(LOG)
BOM = "\ufeff".encode()
_MEMBERS = {"export/impressions.csv": CSV}
COMPRESSED_FILES = {
    "compressed.csv.gz": gzip.compress(CSV),
    "compressed.csv.bz2": bz2.compress(CSV),
    "compressed.csv.xz": lzma.compress(CSV),
    "compressed.csv.zst": zstd.compress(CSV),
    "rotated.csv.2.gz": gzip.compress(CSV),
    "rotated.csv.gz.2": gzip.compress(CSV),
    "archive.tar.gz": gzip.compress(build_tar(_MEMBERS)),
    "archive.tar.zst": zstd.compress(build_tar(_MEMBERS)),
    "archive.zip": build_zip(_MEMBERS),
}
# The default settings read these.
DEFAULT_DIALECT_FILES = COMPRESSED_FILES | {
    "plain.csv": CSV,
    "rotated.log.1": CSV,
    "tabs.tsv": to_csv(LOG, sep="\t"),
    "semicolons.csv": to_csv(LOG, sep=";"),
    "quoted.csv": to_csv(LOG, quoting=csv.QUOTE_ALL),
    "bom_crlf.csv": BOM + CSV.replace(b"\n", b"\r\n"),
    "cr.csv": CSV.replace(b"\n", b"\r"),
    "headers.csv": to_csv(LOG.iloc[:, ::-1].rename(columns=lambda name: f" {name.upper()} ")),
    "title.csv": b"Click export, May\n\n,,,,\n" + CSV,
    "empty_rows.csv": CSV.replace(b"\n", b"\n\n,,,,\n  \n"),
    "concatenated.csv": to_csv(LOG[:2]) + to_csv(LOG[2:]),
    "concatenated_bom.csv": BOM + to_csv(LOG[:2]) + BOM + to_csv(LOG[2:], quoting=csv.QUOTE_ALL),
    "float_ids.csv": to_csv(LOG.replace({"7": "7.0", "12": "12.0"})),
    "words.csv": to_csv(LOG.assign(clicked=["TRUE", "false", "False", "true"]), na_rep="NULL"),
    "milliseconds.csv": to_csv(LOG.assign(time=LOG["time"] * 1000 + 999)),
    "iso.csv": to_csv(format_times("%Y-%m-%dT%H:%M:%S.250Z")),
    "naive.csv": to_csv(format_times("%Y/%m/%d %H:%M:%S")),
    "offset.csv": to_csv(format_times("%Y-%m-%d %H:%M:%S%z", "Asia/Shanghai")),
    "thousands.csv": CSV.replace(b"1234.5", b'"1,234.50"'),
    "lines.jsonl": LOG.to_json(orient="records", lines=True).encode(),
    "rotated.jsonl-20270101": LOG.to_json(orient="records", lines=True).encode(),
    "table.parquet": LOG.assign(time=pd.to_datetime(LOG["time"], unit="s")).to_parquet(),
}
# These need an encoding, a decimal mark or a time format.
CUSTOM_DIALECT_FILES = {
    "german.csv": to_csv(format_times("%d.%m.%Y %H:%M:%S"), sep=";", decimal=","),
    "american.csv": to_csv(format_times("%m/%d/%Y %I:%M:%S %p")),
    "compact.csv": to_csv(format_times("%Y%m%d%H%M%S")),
    "gb18030.csv": CSV.decode().encode("gb18030"),
    "utf-16.csv": CSV.decode().encode("utf-16"),
}


def build_columns(**table_settings):
    """Return the columns of an impressions table for `LOG`, with `table_settings` applied."""
    table = {"files": "*", "user": "user", "item": "item", "time": "time", "label": "clicked"}
    table |= {"features": {"price": "numeric"}} | table_settings
    config = DatasetConfig.model_validate({"name": "test", "impressions": table})
    return TableColumns.from_config(config, "impressions")


def read_table(path, columns):
    [file] = list_table_files(path.name, path)
    return pa.Table.from_batches(read_rows(file, columns))


def parse_rows(table):
    """Convert raw text to the types of `EXPECTED_ROWS`, without Spark."""
    return list(
        zip(
            normalize_tokens(table["user"].combine_chunks()).to_pylist(),
            normalize_tokens(table["item"].combine_chunks()).to_pylist(),
            [_parse_seconds(text) for text in table["time"].to_pylist()],
            [int(text.lower() in LABELS[1]) for text in table["label"].to_pylist()],
            table["feature__price"].cast(pa.float64()).to_pylist(),
            strict=True,
        )
    )


def _parse_seconds(text):
    if text.isdigit():
        return int(text[:10])
    return int(pd.to_datetime(text, utc=True).timestamp())
