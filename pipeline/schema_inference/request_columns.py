"""Finding the display position, and the columns that are constant within a request."""

import re

import pandas as pd

from assets.config.tables import get_header_key

from . import values
from .leakage import is_set_by_click
from .roles import InferredTable

_POSITION_PREFIX = (
    "(display(ed)?|shown|impression|imp|list|item|product|ad|result|search|serp|page|feed|grid|"
    "carousel|rec|reco|recommendation)"
)
# Patterns of header keys, by priority.
_POSITION_PATTERNS = (
    f"{_POSITION_PREFIX}?(position|pos)(index|idx|no|num|number|(in|on)[a-z]+)?|(展示|曝光)?位置",
    f"{_POSITION_PREFIX}?(slot|rank|ranking)(index|idx|no|num|number|position|(in|on)[a-z]+)?|"
    "(display|list|result)(order|index)|坑位|排名",
)
_MIN_REQUEST_COUNT = 20


def find_position_column(table: InferredTable) -> str | None:
    """Return the impressions' column of display positions, or None."""
    for pattern in _POSITION_PATTERNS:
        for column in table.sample.rows:
            if re.fullmatch(pattern, get_header_key(column)) and _is_position(table, column):
                return column
    return None


def is_constant_per_request(table: InferredTable, column: str) -> bool:
    """Test whether the impressions of one user and time share their value of `column`."""
    rows, role_columns = table.sample.rows, table.role_columns
    if not role_columns.keys() >= {"user", "time", "item"}:
        return False
    request_key = [role_columns["user"], role_columns["time"]]
    rows = rows.dropna(subset=request_key).drop_duplicates([*request_key, role_columns["item"]])
    rows = rows[rows.duplicated(request_key, keep=False)]
    requests = rows.groupby(request_key).ngroup().to_numpy()
    if len(set(requests)) < _MIN_REQUEST_COUNT:
        return False
    # A rare flag is constant in most requests by chance, which the shuffled values measure.
    texts = rows[column].fillna("")
    varying_fraction, chance_fraction = (
        (series.groupby(requests).nunique() > 1).mean()
        for series in (texts, texts.sample(frac=1, random_state=0))
    )
    return varying_fraction <= min(0.01, chance_fraction / 10)


def is_constant_per_key(texts: pd.Series, keys: pd.Series) -> bool:
    is_repeated = keys.duplicated(keep=False)
    if not is_repeated.any():
        return False
    distinct_counts = texts[is_repeated].groupby(keys[is_repeated]).nunique()
    return (distinct_counts <= 1).mean() > 0.99


def _is_position(table: InferredTable, column: str) -> bool:
    """Test for consecutive integers from 0 or 1 that are neither a placement nor a sales rank."""
    rows, role_columns = table.sample.rows, table.role_columns
    texts = rows[column]
    numbers = values.parse_numbers(texts, table.sample.decimal)
    positions = numbers[(numbers >= 0) & (numbers % 1 == 0)]
    if len(positions) < 0.8 * len(texts) or positions.nunique() < 2 or positions.min() > 1:
        return False
    if positions.quantile(0.9) > 2 * positions.nunique() or is_constant_per_request(table, column):
        return False
    if "item" in role_columns and is_constant_per_key(texts, rows[role_columns["item"]]):
        return False
    if "label" not in role_columns:
        return True
    labels = values.parse_labels(rows[role_columns["label"]])
    return labels.nunique() < 2 or not is_set_by_click(texts, numbers, labels)
