"""Rows with inline histories: those that share a user and histories become one request."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from assets.config.dataset import HistoryConfig
from assets.ingestion.parsing import get_list_length, normalize_token
from ml.schema import format_column_name

from ..clean_tables import CleanTables


def build_requests(clean: CleanTables) -> DataFrame:
    return _build_requests(clean, clean.tables["impressions"], "label")


def build_scoring_requests(clean: CleanTables, rows: DataFrame) -> DataFrame:
    return _build_requests(clean, rows, "row")


def split_tokens(text: Column) -> Column:
    """Split comma-separated `text`, and normalize each element as a scalar column is."""
    tokens = F.split(text, ",")
    # `transform` is interpreted, so lists of plain integers skip it.
    is_plain = ~F.concat(F.lit(","), text, F.lit(",")).rlike("[^0-9,]|,,")
    return F.when(is_plain, tokens).otherwise(F.transform(tokens, normalize_token))


def _build_requests(clean: CleanTables, rows: DataFrame, payload: str) -> DataFrame:
    requests = clean.group_requests(rows, payload)
    for name, history in clean.config.history_configs.items():
        texts = {
            field: F.btrim(F.coalesce(format_column_name(name, field), F.lit("")), F.lit("[] "))
            for field in history.lists
        }
        lengths = [_get_unpadded_length(text, history.padding) for text in texts.values()]
        requests = requests.withColumn("length", F.greatest(F.lit(0), *lengths))
        fields = {}
        for field, feature_type in clean.schema.histories[name].fields.items():
            values = _select_newest(split_tokens(texts[field]), F.col("length"), history)
            element_type = "double" if feature_type == "numeric" else "string"
            fields[format_column_name(name, field)] = values.try_cast(f"array<{element_type}>")
        if clean.schema.zone:  # The lists have no times of their own.
            length = F.least("length", F.lit(history.length))
            fields[format_column_name(name, "time")] = F.array_repeat(
                F.lit(None).cast("long"), length
            )
        requests = requests.withColumns(fields)
    return clean.select_output(requests, payload)


def _get_unpadded_length(text: Column, padding: str) -> Column:
    """Computed on the text, which is much faster than a function over each list's elements."""
    if padding == "0":
        # This also shortens a last 10 to 1, which does not change the length.
        return get_list_length(F.rtrim(text, F.lit("0,. ")))
    return get_list_length(F.regexp_replace(text, rf"((^|,) *\Q{padding}\E *)+$", ""))


def _select_newest(values: Column, length: Column, history: HistoryConfig) -> Column:
    """Return the newest `history.length` of the first `length` values, oldest first."""
    count = F.least(length, F.lit(history.length))
    if history.newest_first:
        return F.reverse(F.slice(values, 1, count))
    return F.slice(values, length - count + 1, count)
