"""Raw text to typed columns, with a reason for each bad row."""

import datetime as dt
from collections.abc import Iterable, Iterator, Set
from zoneinfo import ZoneInfo

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from assets.config.dataset import DatasetConfig
from assets.config.tables import ISO_DATE, LABELS, get_feature_column
from assets.readers.columns import TableColumns
from assets.readers.rows import MALFORMED
from ml.records import compute_hash
from ml.schema import MISSING_TEXTS, WHOLE_NUMBER, format_column_name

PARSER_VERSION = 2
"""Part of every content hash. Raise it when a change here or in `clean` changes any row."""
NO_DAY = dt.date(1970, 1, 1)
"""The `day` of rows that have no time."""
SUBSECOND = "subsecond"
"""Tells apart rows within one second. It is dropped after deduplication."""

_ZONE_OFFSET = r"\d:\d\d(:\d\d(\.\d+)?)? ?(Z|UTC|GMT|[+-]\d\d?(:?\d\d)?)$"
_MAX_UNIX_SECONDS = 10**11
_WHITESPACE = (
    " \t\n\r\x0b\x0c\x1c\x1d\x1e\x1f\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000"
    + "".join(map(chr, range(0x2000, 0x200B)))
)
# Building the expressions takes thousands of calls to the JVM, and an ingest parses several times.
_PROJECTIONS: dict[tuple[object, ...], list[list[Column | str]]] = {}


def compute_parser_hash(config: DatasetConfig, table: str) -> str:
    """Hash the settings and the code version that turn raw rows of `table` into clean rows."""
    settings = config.tables[table].model_dump(exclude={"files", "optional", "separator"})
    lists = {name: history.lists for name, history in config.history_configs.items()}
    limits = (config.ingest.earliest, config.ingest.latest)
    inline_lists = {name: fields for name, fields in lists.items() if fields}
    return compute_hash(PARSER_VERSION, settings, config.shape, config.zone, limits, inline_lists)


def get_midnight(day: dt.date, zone: str) -> int:
    """Return the start of `day` in `zone`, as Unix seconds."""
    return int(dt.datetime.combine(day, dt.time(), ZoneInfo(zone)).timestamp())


def parse_rows(
    raw: DataFrame, config: DatasetConfig, table: str, required_roles: Iterable[str] | None = None
) -> DataFrame:
    """Type each described column, and add `day`, and the `reason` and `text` of a bad row.

    A row is bad if it lacks one of `required_roles`, by default those of the data set's shape.
    """
    roles = frozenset(required_roles or {*config.required_roles[table], "time"})
    key = (compute_parser_hash(config, table), table, roles, tuple(raw.columns), config.get_today())
    if key not in _PROJECTIONS:
        _PROJECTIONS[key] = _build_projections(config, table, raw.columns, roles)
    for projection in _PROJECTIONS[key]:
        raw = raw.select(*projection)
    return raw


def list_request_key(config: DatasetConfig, column_names: Iterable[str]) -> list[str]:
    """Return those of `column_names` whose values all impressions of one request share."""
    request_features = map(get_feature_column, config.tables[config.primary_table].of_page)
    inline_lists = [
        format_column_name(name, field)
        for name, history in config.history_configs.items()
        for field in history.lists
    ]
    key = ["user", "day", "time", "step", "chunk", *inline_lists, "age", "holdout"]
    available = set(column_names)
    return [name for name in (*key, *request_features) if name in available]


def get_list_length(text: Column) -> Column:
    comma_count = F.octet_length(text) - F.octet_length(F.replace(text, F.lit(",")))
    return F.when(F.btrim(text, F.lit("[] ")) != "", comma_count + 1).otherwise(0)


def normalize_token(text: Column) -> Column:
    """The Spark form of `ml.encoding.normalization.normalize_tokens`. A test holds them equal."""
    text = F.btrim(text, F.lit(_WHITESPACE))
    return F.when(~text.isin(*MISSING_TEXTS), _strip_zero_fraction(text))


def _build_projections(
    config: DatasetConfig, table: str, raw_columns: list[str], required_roles: Set[str]
) -> list[list[Column | str]]:
    columns = TableColumns.from_config(config, table)
    texts = {
        name: F.col(name) if name in raw_columns else F.lit(None).cast("string")
        for name in columns.sources
    }
    values = {name: _parse_column(name, text, columns, config.zone) for name, text in texts.items()}
    day = F.lit(NO_DAY)
    if "time" in texts:
        values[SUBSECOND] = _parse_nanoseconds(texts["time"])
        day = F.to_date(F.from_utc_timestamp(F.timestamp_seconds("time"), config.zone))
    reason = F.when(F.col(MALFORMED).isNotNull(), "it does not have the header's columns")
    for is_bad, message in _list_row_errors(config, columns, required_roles):
        reason = reason.when(is_bad, message)
    original = F.struct(*(text.alias(name) for name, text in texts.items())).alias("texts")
    text = F.coalesce(MALFORMED, F.to_json("texts"))
    return [
        [
            "source",
            "row",
            MALFORMED,
            original,
            *(value.alias(name) for name, value in values.items()),
        ],
        ["source", "row", *values, reason.alias("reason"), text.alias("text")],
        ["*", F.when(F.col("reason").isNull(), day).alias("day")],
    ]


def _strip_zero_fraction(text: Column) -> Column:
    may_match = text.endswith("0") & text.contains(".")
    return F.when(may_match, F.regexp_replace(text, WHOLE_NUMBER, "$1")).otherwise(text)


def _parse_column(name: str, text: Column, columns: TableColumns, zone: str) -> Column:
    """`text` comes from the reader, so it is trimmed and missing values are null."""
    if name == "time":
        return _parse_seconds(text, zone)
    if name == "label":
        lower = F.lower(text)
        return F.when(lower.isin(*LABELS[0]), 0).when(lower.isin(*LABELS[1]), 1).cast("tinyint")
    if name in columns.numeric and name != "age":
        return text.try_cast("double")
    token = _strip_zero_fraction(text)
    return F.lower(token) if name == "event" else token


def _is_date(text: Column) -> Column:
    # A failed cast throws inside Spark, which is slow, so dates are told from numbers first.
    return F.substring(text, 5, 1).isin("-", "/")


def _parse_integer(text: Column) -> Column:
    return F.coalesce(text.try_cast("long"), text.try_cast("double").try_cast("long"))


def _get_units_per_second(number: Column) -> Column:
    """Tell seconds, milliseconds, microseconds and nanoseconds apart by magnitude."""
    units = F.when(number < _MAX_UNIX_SECONDS, 1)
    for unit_count in (10**3, 10**6):
        units = units.when(number < _MAX_UNIX_SECONDS * unit_count, unit_count)
    return units.otherwise(10**9)


def _parse_seconds(text: Column, zone: str) -> Column:
    timestamp = F.try_to_timestamp(F.replace(text, F.lit("/"), F.lit("-")))
    instant = F.when(text.rlike(_ZONE_OFFSET), timestamp).otherwise(
        F.to_utc_timestamp(timestamp, zone)
    )
    number = _parse_integer(text)
    return F.when(_is_date(text), F.when(text.rlike(ISO_DATE), F.unix_seconds(instant))).otherwise(
        F.call_function("div", number, _get_units_per_second(number))
    )


def _parse_nanoseconds(text: Column) -> Column:
    fraction = F.rpad(F.regexp_extract(text, r"\.(\d{1,9})", 1), 9, "0").cast("long")
    number = _parse_integer(text)
    units = _get_units_per_second(number)
    remainder = F.pmod(number, units) * F.call_function("div", F.lit(10**9), units)
    is_in_finer_units = (F.octet_length(text) > 11) & ~_is_date(text) & (units > 1)
    return F.when(is_in_finer_units, remainder).when(text.contains("."), fraction).otherwise(0)


def _list_row_errors(
    config: DatasetConfig, columns: TableColumns, required_roles: Set[str]
) -> Iterator[tuple[Column, str]]:
    table, ingest = columns.name, config.ingest
    for name, (header, *_) in columns.sources.items():
        text, value = F.col("texts")[name], F.col(name)
        is_unparsable = text.isNotNull() & value.isNull()
        if name in required_roles:
            yield text.isNull(), f"{header} is empty"
        if name in ("user", "item"):
            is_rounded = value.contains("E+") & value.rlike(r"^\d([.,]\d+)?E\+\d+$")
            yield is_rounded, f"{header} was rounded by a spreadsheet; export it as text"
        elif name == "label":
            yield is_unparsable, f"{header} is not 0/1, true/false or yes/no"
        elif name == "time":
            yield is_unparsable, f"{header} is not Unix or ISO time; set {table}.time_format"
            last_day = ingest.latest or config.get_today() + dt.timedelta(days=1)
            start = get_midnight(ingest.earliest, config.zone)
            end = get_midnight(last_day, config.zone) + 86_399
            yield (
                ~value.between(start, end),
                f"{header} is outside ingest.earliest to ingest.latest",
            )
        elif name in columns.numeric and name != "age":
            yield is_unparsable, f"{header} is not a number; for 1,5 set {table}.decimal"
    for name, history in config.history_configs.items():
        if table == config.primary_table and len(history.lists) > 1:
            lengths = [
                get_list_length(F.col(format_column_name(name, field))) for field in history.lists
            ]
            yield F.greatest(*lengths) != F.least(*lengths), f"the lists of {name} differ in length"
