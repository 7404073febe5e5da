"""Selecting the features among a table's columns, and inferring their types."""

import re
from typing import NamedTuple

import pandas as pd

from assets.config.dataset import Shape
from assets.config.loading import Settings
from assets.config.tables import RESERVED_FEATURE_NAMES, get_header_key, normalize_name
from ml.schema import FeatureType

from . import values
from .leakage import leaks_label
from .request_columns import find_position_column, is_constant_per_key, is_constant_per_request
from .roles import KEY_ROLES, InferredTable
from .running_totals import ClickTotals
from .snapshots import count_snapshots, sort_by_snapshot

_POST_CLICK_NAME = re.compile(
    r"(^|_)(no_?n?)?(clicks?|clicked|clk|ctr|convert|converted|conversions?|purchased?|bought|"
    r"dwell|revenue|ordered|order_(value|id|total|amount)|time_on|time_spent|added_to)(_|$)|"
    r"点击|购买|停留"
)
_ID_NAME = re.compile(
    r"(^|_)(id|code|sku|zip|postcode|brand|category|cate|cat|seller|shop|customer|campaign)(_|$)|"
    r"[a-z]{3}id$"
)
_SESSION_KEY = re.compile(
    r".*(session|visit|request|req|pageview|pv|trace|search|srch)(id|uuid|guid|key|token|hash)|"
    r"session|会话(编号|id)?"
)
_TIME_NAME = re.compile("(?i)time|date|_at$|_ts$")
_MAX_INTEGER_CATEGORIES = 12
_MAX_CATEGORIES = 64
_MAX_MEAN_TEXT_LENGTH = 60


class RunningTotals(NamedTuple):
    columns: list[str]
    """The user or item columns that are computed from clicks."""
    has_earlier_snapshot: bool
    """Whether they can be read from a snapshot before the request."""


def find_running_totals(
    table_name: str, table: InferredTable, log: InferredTable, time_format: str | None
) -> RunningTotals:
    """Compare the numeric columns of the users or items `table` with the clicks in `log`."""
    sample, role_columns = table
    key_role = KEY_ROLES.get(table_name)
    if key_role is None or key_role not in log.role_columns:
        return RunningTotals([], has_earlier_snapshot=False)
    rows = sample.rows.loc[sort_by_snapshot(sample, role_columns.get("time"), time_format)]
    rows = rows.reset_index(drop=True)
    click_totals = ClickTotals(log, key_role)
    columns = []
    for column, texts in rows.items():
        if column in role_columns.values():
            continue
        numbers = values.parse_numbers(texts, sample.decimal)
        if numbers.count() <= values.MIN_PARSED_FRACTION * texts.count():
            continue
        name = normalize_name(column)
        is_id = name.endswith("_id") or (_ID_NAME.fullmatch(name) is not None)
        if is_id or (_TIME_NAME.search(column) and values.is_time(texts)):
            continue
        if _POST_CLICK_NAME.search(name) or click_totals.is_tracked_by(
            column, numbers, rows[role_columns[key_role]]
        ):
            columns.append(column)
    snapshot_count = count_snapshots(sample, role_columns.get("time"))
    return RunningTotals(columns, snapshot_count > 1 and "time" in log.role_columns)


def select_features(
    table_name: str, shape: Shape, table: InferredTable, totals: RunningTotals, notes: list[str]
) -> Settings:
    """Return the table's `features`, and the settings that name some. Findings go to `notes`."""
    if shape == "sessions":
        return {"features": {}}
    rows, decimal, role_columns = table.sample.rows, table.sample.decimal, table.role_columns
    position = find_position_column(table) if table_name == "impressions" else None
    features: Settings = {}
    for column, texts in rows.items():
        is_age = column == role_columns.get("age")
        if column in role_columns.values() and not is_age:
            continue
        if table_name == "impressions" and values.is_list(texts, decimal):
            continue
        numbers = values.parse_numbers(texts, decimal)
        feature_type = _infer_feature_type(column, texts, numbers)
        if column == position:
            feature_type = "categorical" if texts.nunique() <= _MAX_CATEGORIES else "numeric"
            notes.append(f"{column} is the display position.")
        elif column in totals.columns:
            if not totals.has_earlier_snapshot:
                notes.append(
                    f"Excluded {column}: it is a total of clicks, and without an earlier dated "
                    "snapshot it includes the clicks to be predicted."
                )
                continue
            feature_type = "numeric"
            notes.append(f"{column} is a running total, so it is read from the snapshot before.")
        elif not is_age and (reason := _get_exclusion_reason(table_name, table, column, numbers)):
            notes.append(f"Excluded {column}: {reason}.")
            continue
        if normalize_name(column) in RESERVED_FEATURE_NAMES:
            features[f"own_{normalize_name(column)}"] = {"type": feature_type, "column": column}
        else:
            features[column] = feature_type

    columns = {
        name: name if isinstance(feature, str) else feature["column"]
        for name, feature in features.items()
    }
    settings: Settings = {
        "position": position,
        "running_totals": [name for name, column in columns.items() if column in totals.columns],
    }
    if table_name == "impressions" and "user" in role_columns:
        settings["of_page"] = [
            name
            for name, column in columns.items()
            if column != position
            and (
                is_constant_per_key(rows[column].fillna(""), rows[role_columns["user"]])
                or is_constant_per_request(table, column)
            )
        ]
    elif table_name == shape == "events" and "item" in role_columns:
        settings["of_item"] = [
            name
            for name, column in columns.items()
            if is_constant_per_key(rows[column], rows[role_columns["item"]])
        ]
    return {key: value for key, value in settings.items() if value} | {"features": features}


def unify_feature_names(sections: list[Settings]) -> None:
    """Rename `cate_id` in place if another table has `cate`, so that both share a vocabulary."""
    all_names = {normalize_name(name) for section in sections for name in section["features"]}
    for section in sections:
        features = section["features"]
        other_names = all_names - {normalize_name(name) for name in features}
        referenced_names = [section.get("position")]
        for setting in ("of_item", "of_page", "running_totals"):
            referenced_names += section.get(setting, [])
        for column, feature in list(features.items()):
            name = normalize_name(column).removesuffix("_id")
            if name in other_names and isinstance(feature, str) and column not in referenced_names:
                features[name] = {"type": features.pop(column), "column": column}


def _infer_feature_type(column: str, texts: pd.Series, numbers: pd.Series) -> FeatureType:
    distinct_count = texts.nunique()
    is_numeric = numbers.count() > values.MIN_PARSED_FRACTION * texts.count()
    has_leading_zeros = texts.str.match(r"0\d").any()
    if is_numeric and not has_leading_zeros and not _ID_NAME.search(normalize_name(column)):
        has_fractions = (numbers.dropna() % 1).any()
        if has_fractions or distinct_count > _MAX_INTEGER_CATEGORIES:
            return "numeric"
    return "id" if distinct_count > _MAX_CATEGORIES else "categorical"


def _get_exclusion_reason(
    table_name: str, table: InferredTable, column: str, numbers: pd.Series
) -> str | None:
    """Return why `column` must not be a feature, or None."""
    rows, role_columns = table.sample.rows, table.role_columns
    if table_name in KEY_ROLES:  # Snapshots repeat each key's value.
        rows = rows.drop_duplicates([role_columns[KEY_ROLES[table_name]], column])
        numbers = numbers[rows.index]
    texts = rows[column]
    present_texts = texts.dropna()
    if present_texts.empty:
        return "it is empty"
    if table_name != "events" and _POST_CLICK_NAME.search(normalize_name(column)):
        return "its name suggests that it is known only after the click"
    if _SESSION_KEY.fullmatch(get_header_key(column)):
        return "it identifies a session or a request"
    if "label" in role_columns:
        labels = values.parse_labels(rows[role_columns["label"]])
        if labels.nunique() < 2:
            return "the sampled rows have only one label, so leakage could not be checked"
        has_label = labels.notna()
        if leaks_label(texts[has_label], numbers[has_label], labels[has_label]):
            return "it leaks the label"
    if values.is_time(present_texts) and (numbers.isna().all() or _TIME_NAME.search(column)):
        return "it is a date"
    is_row_number = (numbers.dropna().diff().dropna() == 1).all()
    is_quantity = _infer_feature_type(column, texts, numbers) == "numeric" and not is_row_number
    value_count = len(present_texts)
    if not is_quantity and value_count > 50 and present_texts.nunique() > 0.9 * value_count:
        return "nearly every value is unique"
    is_user_log = table_name not in KEY_ROLES and "user" in role_columns
    if is_user_log and not is_quantity and _subdivides_users(texts, rows[role_columns["user"]]):
        return "it identifies a session or a request"
    if present_texts.str.len().mean() > _MAX_MEAN_TEXT_LENGTH:
        return "it is free text"
    return None


def _subdivides_users(texts: pd.Series, users: pd.Series) -> bool:
    """Test whether there are more values than users, and each repeated value has one user."""
    if texts.nunique() <= max(users.nunique(), _MAX_CATEGORIES):
        return False
    return is_constant_per_key(users, texts)
