"""The checks that a staged source must pass, and its overlap with the sources it may replace."""

from collections.abc import Set

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from assets.config.dataset import DatasetConfig, IngestSettings
from assets.readers.columns import TableColumns
from assets.readers.files import InputFile
from assets.readers.rows import read_rows
from ml.errors import InputError

from .corrections import Overlap
from .manifest import Refusal, RefusalCause, Source
from .parsing import list_request_key
from .source_rows import list_content_columns, select_good_rows
from .statistics import SourceProfile


def check_header(file: InputFile, columns: TableColumns) -> Refusal | None:
    """Read the first batch, so that a wrong file is refused before Spark starts."""
    try:
        next(read_rows(file, columns))
    except InputError as error:
        return Refusal(cause=RefusalCause.UNREADABLE, message=str(error))
    return None


def check_profile(
    name: str, profile: SourceProfile, dataset_name: str, settings: IngestSettings
) -> Refusal | None:
    statistics, bad_rows = profile.statistics, profile.bad_rows
    if profile.read_error:
        return Refusal(cause=RefusalCause.UNREADABLE, message=profile.read_error)
    if profile.max_list_length > settings.max_list:
        message = (
            f"{name} has a list of {profile.max_list_length:,} events, past the limit of "
            f"{settings.max_list:,}. Shorten it, or raise ingest.max_list."
        )
        return Refusal(cause=RefusalCause.LIMIT_EXCEEDED, message=message)
    is_over_limit = statistics.bad_row_count > settings.max_bad_share * statistics.row_count
    if bad_rows and (is_over_limit or not statistics.good_row_count):
        message = (
            f"{name}: {statistics.bad_row_count:,} of {statistics.row_count:,} rows are bad, more "
            f"than ingest.max_bad_share ({settings.max_bad_share:.0%}). In {bad_rows.row_count:,} "
            f"of them {bad_rows.reason}. The first is {bad_rows.first_text[:200]!r}. Correct or "
            f"remove the file. `gati quarantine {dataset_name}` lists its bad rows."
        )
        return Refusal(cause=RefusalCause.BAD_ROWS, message=message)
    return None


def find_oversized_request(
    rows: DataFrame, config: DatasetConfig, staged_ids: Set[str]
) -> tuple[str, str] | None:
    """Return the user of a request over `ingest.max_candidates`, and the staged source at fault.

    `rows` are the parsed rows of the staged sources, and of the accepted ones on the same days.
    """
    rows, limit = select_good_rows(rows), config.ingest.max_candidates
    key = F.xxhash64(*list_request_key(config, rows.columns)).alias("request")
    rows = rows.select("*", key)
    # Duplicates count here, so this is an upper bound. It is nearly always empty.
    suspects = rows.groupBy("request").count().where(F.col("count") > limit).select("request")
    if suspects.isEmpty():
        return None
    identity = list_content_columns(rows)
    if config.tables[config.primary_table].duplicates == "keep":
        identity = ["source", "row"]
    is_staged = F.col("source").isin(list(staged_ids))
    requests = rows.join(suspects, "request", "left_semi").groupBy("request")
    oversized = requests.agg(
        F.count_distinct(F.struct(*identity)).alias("size"),
        F.first("user").alias("user"),
        F.mode(F.when(is_staged, F.col("source"))).alias("source"),
    ).where((F.col("size") > limit) & F.col("source").isNotNull())
    row = oversized.first()
    return (row.user, row.source) if row else None


def refuse_oversized_request(name: str, user: str, settings: IngestSettings) -> Refusal:
    message = (
        f"{name}: user {user} has a request of more than {settings.max_candidates:,} impressions. "
        "Remove the file, give its rows finer times, list the request's columns under of_page, "
        "or raise ingest.max_candidates."
    )
    return Refusal(cause=RefusalCause.LIMIT_EXCEEDED, message=message)


def measure_overlap(rows: DataFrame, new: Source, old: Source) -> list[Overlap]:
    """`rows` are the parsed rows of both sources."""
    rows = select_good_rows(rows)
    if "time" in rows.columns:
        key: list[str] = [name for name in ("user", "item", "time") if name in rows.columns]
        start = max(new.statistics.first_time, old.statistics.first_time)
        end = min(new.statistics.last_time, old.statistics.last_time)
        rows, time_range = (
            rows.where(F.col("time").between(start, end)),
            [F.min("time"), F.max("time")],
        )
    else:
        key, time_range = [name for name in list_content_columns(rows) if name != "label"], []
    is_new = F.col("source") == new.id
    counts = rows.groupBy("day", *key).agg(
        F.count_if(is_new).alias("new"), F.count_if(~is_new).alias("old")
    )
    repeated = F.when(F.col("new") > 0, F.col("old")).otherwise(0)
    days = counts.groupBy("day").agg(F.sum("old"), F.sum(repeated), F.sum("new"), *time_range)
    return [Overlap(*row) for row in days.drop("day").collect()]
