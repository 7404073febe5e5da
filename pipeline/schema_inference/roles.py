"""Assigning each sample to a table, and its columns to roles."""

import re
from collections import defaultdict
from typing import NamedTuple

import pandas as pd

from assets.config.dataset import REQUIRED_ROLES, Shape
from assets.config.loading import Settings
from assets.config.tables import get_header_key, normalize_name
from ml.errors import InputError

from . import values
from .samples import Sample
from .snapshots import find_snapshot_column, has_dated_snapshots

_ID_SUFFIX = "(id|no|nr|num|number|key|code|uuid|hash|ref|编号)?"
# For each role, patterns of header keys, by priority.
_ROLE_PATTERNS = {
    "user": [
        f"(user|用户){_ID_SUFFIX}|uid",
        "(customer|cust|client|member|visitor|shopper|buyer|reviewer|account|person|kunde|kunden|"
        f"会员|客户|买家){_ID_SUFFIX}",
    ],
    "session": [f"(session|visit|会话){_ID_SUFFIX}"],
    "item": [
        f"(item|商品){_ID_SUFFIX}|iid",
        "(product|prod|sku|article|artikel|adgroup|ad|goods|movie|listing|offer|content|产品)"
        f"{_ID_SUFFIX}|asin",
    ],
    "time": [
        "time|timestamp|ts|datetime|时间|时间戳",
        ".*(time|timestamp|时间).*|"
        "(shown|created|occurred|logged|seen|served|viewed|happened|event)(at|on|ts)|when|zeit",
        ".*date.*|day|dt|日期|.*(at|ts)",
    ],
    "label": [
        "(is|was|has|did)?(click|clicked|clk)(flag)?|label|(是否)?点击",
        "y|target|response|outcome|tapped|geklickt|(?!no|un).*click.*",
    ],
    "event": [
        "(event|action|behaviou?r|interaction|activity)(type|name|kind)?|btag|行为(类型)?",
        "type|kind",
    ],
    "url": ["(page)?(url|uri|path)|page"],
    "age": [
        "(user|customer|cust)?age(years|yrs|inyears)?|alter|年龄",
        "(user|customer)?age(group|range|band|bracket|bucket|level)|年龄段",
    ],
    "id": ["(impression|event|row|log|record|imp)?(id|uuid)"],
    "baseline": [
        "(production|prod|model|baseline)?score|pctr|baseline",
        "(production|prod|model|baseline|ranker|ranking|rank|recommender|reco?|algo|ml|pred|"
        "predicted)+(score|prob|probability|prediction|p?ctr|click(prob|probability))|prediction",
    ],
}
_FILE_NAME_PATTERNS = {
    "impressions": "impression|click|shown|exposure|sample|train|曝光",
    "events": "event|behav|activity|history|interaction|行为",
    "users": "user|customer|member|profile|用户",
    "items": "item|product|catalog|article|商品",
}
_TABLE_ROLES = {
    "impressions": ("id", "user", "item", "time", "label", "age", "baseline"),
    "events": ("id", "user", "item", "time", "event", "age"),
    "users": ("user", "age"),
    "items": ("item",),
}
KEY_ROLES = {"users": "user", "items": "item"}
_SESSION_ROLES = ("id", "user", "time", "event", "age")
_LIST_NAME_STOP_WORDS = {"seq", "list", "history", "hist", "id", "ids"}
_RECOMMENDATION_CLICK = re.compile("(?i)(rec|推荐).*(click|点击)|click.*rec")


class InferredTable(NamedTuple):
    sample: Sample
    role_columns: dict[str, str]
    """The column of each role that was found."""


def assign_tables(
    samples: list[Sample], messages: list[str]
) -> tuple[Shape, dict[str, InferredTable]]:
    """Return the shape and the tables by name. Unused samples are reported in `messages`."""
    best_candidates = _select_best_candidates(samples, messages)
    shape = _infer_shape(best_candidates)
    allowed_tables = set(REQUIRED_ROLES[shape])
    if shape != "sessions":
        allowed_tables |= {"users", "items"}
    tables = {}
    for name, (sample, role_columns) in best_candidates.items():
        if name in allowed_tables:
            selected_roles = _select_roles(name, shape, role_columns)
            if name in KEY_ROLES and (
                time_column := find_snapshot_column(sample, role_columns[KEY_ROLES[name]])
            ):
                selected_roles["time"] = time_column
            tables[name] = InferredTable(sample, selected_roles)
        else:
            messages.append(f"Skipped {sample.title}: the shape {shape} has no {name} table.")
    return shape, tables


def infer_inline_histories(sample: Sample) -> Settings:
    """Return `[histories]`: one per set of list columns with equal lengths and a common prefix."""
    columns_by_lengths = defaultdict(list)
    for column, texts in sample.rows.items():
        if values.is_list(texts, sample.decimal):
            comma_counts = texts.str.count(",").fillna(-1)
            columns_by_lengths[comma_counts.to_numpy().tobytes()].append(column)
    histories: Settings = {}
    for number, columns in enumerate(columns_by_lengths.values(), 1):
        columns_by_prefix = defaultdict(list)
        for column in columns:
            columns_by_prefix[normalize_name(column).partition("_")[0]].append(column)
        for prefix, list_columns in columns_by_prefix.items():
            is_usable_name = re.fullmatch("[a-z][a-z0-9]*", prefix) and prefix not in histories
            histories[prefix if is_usable_name else f"history{number}"] = {
                "lists": {_derive_field_name(column): column for column in list_columns}
            }
    return histories


def find_recommendation_clicks(table: InferredTable) -> list[str]:
    """Return the event types whose names suggest a click on a recommendation."""
    if "event" not in table.role_columns:
        return []
    event_types = table.sample.rows[table.role_columns["event"]].dropna().unique()
    return sorted(filter(_RECOMMENDATION_CLICK.search, event_types))


def _select_best_candidates(samples: list[Sample], messages: list[str]) -> dict[str, InferredTable]:
    """Select one sample per table: by a matching file name, and then by size."""
    candidates: dict[str, list[InferredTable]] = {name: [] for name in _TABLE_ROLES}
    for sample in samples:
        role_columns = _infer_roles(sample)
        if name := _classify_table(sample, role_columns):
            candidates[name].append(InferredTable(sample, role_columns))
        else:
            messages.append(f"Skipped {sample.title}: it has no user or item column.")
    best_candidates = {}
    for name, tables in candidates.items():
        if not tables:
            continue
        scores = [(_has_file_name(table.sample, name), _get_size(name, table)) for table in tables]
        best = best_candidates[name] = tables.pop(scores.index(max(scores)))
        for other in tables:
            messages.append(f"Skipped {other.sample.title}: the {name} are in {best.sample.title}.")
    return best_candidates


def _get_size(table_name: str, table: InferredTable) -> tuple[int, ...]:
    """Return a log's row count; or the key and column counts, which snapshots do not multiply."""
    rows = table.sample.rows
    if table_name not in KEY_ROLES:
        return (len(rows),)
    return rows[table.role_columns[KEY_ROLES[table_name]]].nunique(), len(rows.columns)


def _infer_shape(tables: dict[str, InferredTable]) -> Shape:
    if "impressions" in tables:
        sample, role_columns = tables["impressions"]
        is_joined = "time" not in role_columns or infer_inline_histories(sample)
        return "joined" if is_joined else "impressions"
    if "events" not in tables:
        return "events"
    sample, role_columns = tables["events"]
    has_users = "user" in role_columns and sample.rows[role_columns["user"]].notna().mean() > 0.9
    if "session" in role_columns and ("url" in role_columns or not has_users):
        return "sessions"
    return "events"


def _select_roles(table_name: str, shape: Shape, role_columns: dict[str, str]) -> dict[str, str]:
    """Return the roles that the table uses. A session replaces a missing user."""
    allowed_roles = _SESSION_ROLES if shape == "sessions" else _TABLE_ROLES[table_name]
    selected = {role: role_columns[role] for role in allowed_roles if role in role_columns}
    if shape == "sessions":
        selected["user"] = role_columns["session"]
        if url_column := role_columns.get("url", role_columns.get("item")):
            selected["url"] = url_column
    elif table_name in ("impressions", "events") and "session" in role_columns:
        selected.setdefault("user", role_columns["session"])
    return selected


def _derive_field_name(column: str) -> str:
    """Return the field of a list column, such as `item_price` for `click_item_price_seq`."""
    name = normalize_name(column)
    words = [word for word in name.split("_") if word not in _LIST_NAME_STOP_WORDS]
    if len(words) > 1 and words[0] != "item" and name.startswith(words[0]):
        words = words[1:]  # The first word names the history.
    field = "_".join(words)
    is_item = any(re.fullmatch(f"({pattern})s?", field) for pattern in _ROLE_PATTERNS["item"])
    return "item" if is_item or not field else field


def _infer_roles(sample: Sample) -> dict[str, str]:
    """Give each role the first unassigned column whose name and values fit it."""
    role_columns: dict[str, str] = {}
    for role, patterns in _ROLE_PATTERNS.items():
        candidates = [
            column
            for pattern in patterns
            for column, texts in sample.rows.items()
            if re.fullmatch(pattern, get_header_key(column))
            and column not in role_columns.values()
            and _has_valid_values(role, texts, sample.decimal)
        ]
        if role == "time":
            # A mostly empty time, such as that of the click, is the last choice.
            candidates.sort(key=lambda column: sample.rows[column].isna().mean() > 0.2)
        if candidates:
            role_columns[role] = candidates[0]
        elif role == "time":
            _reject_unreadable_time(sample, patterns[0])
    for table_name, role in KEY_ROLES.items():
        # In a file such as customers.csv, the column `id` is the user.
        if role_columns.keys() & {"user", "item"} or not _has_file_name(sample, table_name):
            continue
        if "id" in role_columns:
            role_columns[role] = role_columns.pop("id")
            continue
        for column in sample.rows:
            if get_header_key(column) in ("id", "uuid") and _has_snapshots(sample, column):
                role_columns[role] = column
    return role_columns


def _has_snapshots(sample: Sample, key_column: str) -> bool:
    return has_dated_snapshots(sample, key_column) or bool(find_snapshot_column(sample, key_column))


def _is_snapshot_table(sample: Sample, role_columns: dict[str, str], table_name: str) -> bool:
    """Test whether `sample` is the users or items table, with one row per key and snapshot."""
    roles, key_role = role_columns.keys(), KEY_ROLES[table_name]
    if roles & {"user", "item", "session"} != {key_role}:
        return False
    is_named_log = _has_file_name(sample, "impressions") or _has_file_name(sample, "events")
    has_log_roles = bool(roles & ({"label", "event", "url"} if key_role == "user" else {"label"}))
    if has_log_roles and (is_named_log or not _has_file_name(sample, table_name)):
        return False
    if key_role == "user" and is_named_log and "age" not in roles:
        return False
    return _has_snapshots(sample, role_columns[key_role])


def _has_valid_values(role: str, texts: pd.Series, decimal: str) -> bool:
    match role:
        case "label":
            return values.is_label(texts)
        case "time":
            return values.is_time(texts)
        case "id":
            return texts.nunique() > 0.9 * len(texts)
        case "baseline":
            return values.parse_numbers(texts, decimal).between(0, 1).all() and texts.nunique() > 20
    return True


def _reject_unreadable_time(sample: Sample, pattern: str) -> None:
    """Raise if a column is named as a time. The log would otherwise be treated as untimed."""
    for column, texts in sample.rows.items():
        if re.fullmatch(pattern, get_header_key(column)) and texts.count():
            raise InputError(
                f"In {sample.title}, {column} {texts.dropna().iloc[0]!r} is not a time. "
                "Export it as Unix seconds or as a date, not as a spreadsheet's serial "
                "number or a time of day."
            )


def _classify_table(sample: Sample, role_columns: dict[str, str]) -> str | None:
    """Return the name of the table that `sample` is, or None."""
    roles = role_columns.keys()

    def is_unique(role: str) -> bool:
        return role in roles and sample.rows[role_columns[role]].nunique() > 0.8 * len(sample.rows)

    for table_name in KEY_ROLES:
        if _is_snapshot_table(sample, role_columns, table_name):
            return table_name
    is_named_impressions = _has_file_name(sample, "impressions")
    is_event_log = (
        "event" in roles and _has_file_name(sample, "events") and not is_named_impressions
    )
    if "label" in roles and roles & {"user", "session", "time"} and not is_event_log:
        return "impressions"
    if is_unique("item") and not roles >= {"user", "time"}:
        return "items"
    if is_unique("user") and not roles & {"item", "event", "url"}:
        return "users"
    if "time" in roles and roles & {"user", "session", "item"}:
        # A binary column with an unrecognized name may be the label.
        has_binary_column = any(
            values.is_label(texts) and texts.nunique() == 2
            for column, texts in sample.rows.items()
            if column not in role_columns.values()
        )
        if has_binary_column and is_named_impressions and "event" not in roles:
            return "impressions"
        return "events"
    if "user" in roles and "item" not in roles:
        return "users"
    if "item" in roles and "user" not in roles:
        return "items"
    return None


def _has_file_name(sample: Sample, table_name: str) -> bool:
    """Test whether the name of the sample's first file suggests `table_name`."""
    return bool(re.search(_FILE_NAME_PATTERNS[table_name], sample.files[0].name.casefold()))
