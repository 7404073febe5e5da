"""Inferring the type and format of a column from its values."""

import re
import warnings

import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format

from assets.config.dataset import AgeSettings
from assets.config.loading import Settings
from assets.config.tables import ISO_DATE, LABELS
from assets.readers.values import normalize_numbers, normalize_times
from ml.errors import InputError
from ml.schema import ELDERLY, MIDDLE_AGED, YOUNG

from .samples import Sample

MIN_PARSED_FRACTION = 0.95
_MAX_INSPECTED_VALUES = 1000
_MAX_INSPECTED_TIMES = 5000
_MAX_AGE_LABELS = 100
_MIN_NUMERIC_TIME = 19_000_000  # Below both 19000101 and any plausible Unix time.
_SECONDS_PER_DAY = 86_400
_COMPACT_FORMATS = {8: "%Y%m%d", 14: "%Y%m%d%H%M%S"}
_TWO_DIGIT_YEAR_FORMATS = {
    f"{date}{time}" for date in ("%d.%m.%y", "%d/%m/%y", "%m/%d/%y") for time in ("", " %H:%M")
}
# The month first with dots, or the day between the year and the month.
_IMPLAUSIBLE_FORMAT = re.compile(r"%m\.|%Y.%d")
_AGE_GROUP_PATTERNS = {
    YOUNG: "young|youth|teen|青年",
    MIDDLE_AGED: "middle|中年",
    ELDERLY: "elder|senior|old|老年",
}


def parse_numbers(texts: pd.Series, decimal: str) -> pd.Series:
    """Return the numbers, with NaN for other text, under a new default index."""
    normalized = normalize_numbers(pa.array(texts, pa.string()), decimal).to_pandas()
    return pd.to_numeric(normalized, errors="coerce")


def parse_labels(texts: pd.Series) -> pd.Series:
    """Return 0 or 1, with NaN for other text."""
    labels = {text: label for label, spellings in LABELS.items() for text in spellings}
    return texts.str.lower().map(labels)


def is_label(texts: pd.Series) -> bool:
    return parse_labels(texts).notna().mean() > 0.5


def is_list(texts: pd.Series, decimal: str) -> bool:
    """Test whether `texts` holds comma-separated ids, as opposed to numbers or prose."""
    texts = texts.dropna().head(_MAX_INSPECTED_VALUES)
    if texts.empty:
        return False
    has_list_syntax = texts.str.fullmatch(r"\[?[\w.-]+(, ?[\w.-]+){2,}\]?")
    is_number = parse_numbers(texts, decimal).notna().to_numpy()
    return (has_list_syntax & ~is_number).mean() > 0.3 and texts.str.contains(r"\d").mean() > 0.8


def is_time(texts: pd.Series) -> bool:
    texts = texts.dropna().head(_MAX_INSPECTED_VALUES)
    if texts.empty:
        return False
    is_numeric_time = pd.to_numeric(texts, errors="coerce") > _MIN_NUMERIC_TIME
    is_date = texts.str.contains(r"\d+[-/. ]\w+[-/., ]+\d+|[A-Za-z]{3} \d+,? \d{4}")
    return (is_numeric_time | is_date).mean() > 0.5


def is_iso_or_unix(texts: pd.Series) -> bool:
    texts = texts.dropna()
    return (pd.to_numeric(texts, errors="coerce").notna() | texts.str.match(ISO_DATE)).mean() > 0.8


def infer_time_format(sample: Sample, column: str) -> str | None:
    """Return the strptime format of `column`, or None for Unix and ISO times.

    Raises:
        InputError: No format parses the column, or several do with different results.
    """
    texts = pd.Series(sample.rows[column].dropna().unique())
    texts = texts[:: max(len(texts) // _MAX_INSPECTED_TIMES, 1)]
    for digit_count, time_format in _COMPACT_FORMATS.items():
        if texts.str.fullmatch(rf"(19|20)\d{{{digit_count - 2}}}").mean() > MIN_PARSED_FRACTION:
            return time_format
    if is_iso_or_unix(texts):
        return None
    formats = _find_best_formats(texts)
    if len(formats) == 1:
        return formats[0]
    problem = f"could be {' or '.join(formats)}" if formats else "is in an unknown format"
    raise InputError(
        f"In {sample.title}, {column} {texts.iloc[0]!r} {problem}. Pass its --time-format."
    )


def estimate_days(texts: pd.Series, time_format: str | None) -> pd.Series:
    """Return a sortable day per time. Time zones are ignored."""
    if time_format:
        texts = normalize_times(texts, time_format)
    unix_times = pd.to_numeric(texts, errors="coerce").dropna()
    if unix_times.empty:
        return texts.dropna().str[: len("YYYY-MM-DD")]
    digit_count = len(str(int(unix_times.median())))
    units_per_second = 1000 ** max((digit_count - 9) // 3, 0)
    return unix_times // (_SECONDS_PER_DAY * units_per_second)


def infer_age_settings(texts: pd.Series) -> Settings | None:
    """Return `[ages]`: empty for years, `labels` for ranges and words, None for opaque levels."""
    texts = texts.dropna()
    years = pd.to_numeric(texts, errors="coerce")
    if years.notna().mean() > 0.5:
        return {} if 15 <= years.median() <= 100 else None
    labels = {
        text: group
        for text in sorted(texts.unique())[:_MAX_AGE_LABELS]
        if (group := _infer_age_group(text))
    }
    return {"labels": labels} if ELDERLY in labels.values() else None


def _find_best_formats(texts: pd.Series) -> list[str]:
    """Return the formats that parse the most of `texts`, one for each distinct result."""
    with warnings.catch_warnings(action="ignore"):
        guesses = {
            guess_datetime_format(text, dayfirst=day_first)
            for text in texts[:50]
            for day_first in (False, True)
        }
    times_by_format = {}
    for time_format in sorted(filter(None, guesses | _TWO_DIGIT_YEAR_FORMATS)):
        if not _IMPLAUSIBLE_FORMAT.match(time_format):
            times = normalize_times(texts, time_format)
            if times.notna().mean() > MIN_PARSED_FRACTION:
                times_by_format[time_format] = times
    max_count = max((times.count() for times in times_by_format.values()), default=0)
    formats_by_result = {
        tuple(times.fillna("")): time_format
        for time_format, times in times_by_format.items()
        if times.count() == max_count
    }
    return list(formats_by_result.values())


def _infer_age_group(text: str) -> str | None:
    """Return the default group of a range such as `18-24`, or of a word such as `senior`."""
    if bounds := [int(number) for number in re.findall(r"\d+", text)]:
        midpoint = sum(bounds) / len(bounds)
        if re.search("(?i)<|under|以下", text):
            midpoint -= 1
        for group, (min_age, max_age) in AgeSettings().groups.items():
            if min_age <= midpoint < max_age:
                return group
        return None
    for group, pattern in _AGE_GROUP_PATTERNS.items():
        if re.search(pattern, text.lower()):
            return group
    return None
