"""The reader of Parquet."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from .columns import TableColumns
from .errors import build_parse_error
from .files import InputFile
from .json_lines import format_json_values
from .values import TextColumns, normalize_column

_BATCH_SIZE = 32_768
_MAX_INTEGER_FLOAT = 2.0**62
_LIST_TYPES = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def read_column_names(file: InputFile) -> list[str]:
    with _open_parquet(file) as parquet_file:
        return parquet_file.schema_arrow.names


def read_first_rows(file: InputFile, row_count: int) -> TextColumns:
    """Return up to `row_count` rows of every column as text, without normalization."""
    with _open_parquet(file) as parquet_file:
        batch = next(parquet_file.iter_batches(row_count), None)
        if batch is None:
            return {}
        utc_columns = _list_int96_columns(parquet_file)
        return {
            name: _format_values(values, name in utc_columns)
            for name, values in zip(batch.schema.names, batch.columns, strict=True)
        }


def read_columns(file: InputFile, columns: TableColumns) -> Iterator[TextColumns]:
    """Yield the normalized raw columns of each batch."""
    with _open_parquet(file) as parquet_file:
        headers = parquet_file.schema_arrow.names
        column_indices = columns.require_indices(file, headers)
        sources = {name: headers[index] for name, index in column_indices.items()}
        utc_columns = _list_int96_columns(parquet_file)
        for batch in parquet_file.iter_batches(_BATCH_SIZE, columns=sorted(set(sources.values()))):
            text_columns = {}
            for name, source in sources.items():
                values = batch[source]
                texts = _format_values(values, source in utc_columns)
                # A time such as 20240513 still needs `time_format`, even if stored as a float.
                if name == "time":
                    is_typed = pa.types.is_temporal(values.type)
                else:
                    is_typed = pa.types.is_floating(values.type) or pa.types.is_decimal(values.type)
                text_columns[name] = normalize_column(name, texts, columns, is_typed)
            yield text_columns


@contextmanager
def _open_parquet(file: InputFile) -> Iterator[pq.ParquetFile]:
    with file.open() as stream:
        try:
            # Spark writes microseconds. Nanoseconds would overflow after the year 2262.
            yield pq.ParquetFile(stream, coerce_int96_timestamp_unit="us")
        except pa.ArrowInvalid as error:
            raise build_parse_error(file, error) from None


def _list_int96_columns(parquet_file: pq.ParquetFile) -> set[str]:
    """Return the INT96 columns. They hold UTC instants, but Arrow reads them without a zone."""
    return {column.path for column in parquet_file.schema if column.physical_type == "INT96"}


def _format_values(values: pa.Array, is_utc: bool = False) -> pa.Array:
    """Return `values` as text. A list is joined by commas, with null as an empty element."""
    if is_utc:
        values = values.cast(pa.timestamp("us", "UTC"))
    if isinstance(values.type, _LIST_TYPES):
        lists = values.cast(pa.list_(values.type.value_type))
        elements = _format_values(lists.values).fill_null("")
        joined = pc.binary_join(pa.ListArray.from_arrays(lists.offsets, elements), ",")
        return pc.if_else(lists.is_valid(), joined, None)
    if pa.types.is_nested(values.type):
        return format_json_values(values.to_pylist())
    texts = values.cast(pa.string())
    if pa.types.is_floating(values.type):
        # Arrow formats large integral floats with an exponent, which would change ids.
        is_integer = pc.and_(
            pc.equal(pc.floor(values), values), pc.less(pc.abs(values), _MAX_INTEGER_FLOAT)
        )
        return pc.if_else(is_integer, values.cast(pa.int64(), safe=False).cast(pa.string()), texts)
    return texts
