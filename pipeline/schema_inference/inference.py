"""Assembling the inferred tables, roles and features into a TOML description."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import tomli_w

from assets.config.dataset import REQUIRED_ROLES, DatasetConfig, Shape
from assets.config.loading import Settings, derive_dataset_name, validate_settings
from assets.readers.files import InputFile, get_skip_reason, list_members, list_paths
from ml.errors import InputError
from ml.records import write_atomically

from . import roles, values
from .features import find_running_totals, select_features, unify_feature_names
from .roles import InferredTable
from .samples import sample_tables

_TEST_FRACTION = 0.15
_MIN_TEST_DAY_ROWS = 1000
_MAX_SHORT_LOG_DAYS = 30


@dataclass
class InferredDescription:
    toml: str = ""
    messages: list[str] = field(default_factory=list)
    """What was inferred or skipped, and why."""
    unresolved: list[str] = field(default_factory=list)
    """The settings that the user must add before the description is valid."""


def infer_description(
    location: str,
    output: Path,
    encoding: str = "utf-8",
    zone: str = "UTC",
    time_format: str | None = None,
) -> InferredDescription:
    """Infer a description. Nothing is written.

    Args:
        location: The logs: a file, directory or glob.
        output: The description's future path, which determines its name and relative `input`.
        encoding: The text encoding of the files.
        zone: The data set's time zone.
        time_format: The strptime format of the time columns, or None to infer it.

    Raises:
        InputError: No file is a log, or a time column is unreadable or ambiguous.
    """
    description = InferredDescription()
    messages = description.messages
    files = _list_files(location, messages)
    samples = sample_tables(files, encoding, messages)
    shape, tables = roles.assign_tables(samples, messages)
    if not tables.keys() & {"impressions", "events"}:
        error = (
            f"{location} has no log: no table has a user column and a time or click column. "
            "Use column names such as user_id, item_id, time and clicked, or use a preset."
        )
        raise InputError("\n".join([*messages, error]))

    settings: Settings = {"input": _make_relative(location, output), "shape": shape, "zone": zone}
    for name, table in tables.items():
        patterns = table.sample.derive_patterns(files)
        _add_table(settings, name, tables, patterns, time_format, description)
    unify_feature_names([settings[name] for name in tables])
    if shape in ("events", "sessions") or _has_small_last_day(
        tables["impressions"], settings["impressions"].get("time_format")
    ):
        settings["split"] = {"test_share": _TEST_FRACTION}
        messages.append(
            f"The latest {_TEST_FRACTION:.0%} of the log is the test split: one day has too few "
            "rows."
        )
    if shape == "events":
        messages.append(
            "There is no click column, so the model learns the next item against sampled negatives."
        )
    if not description.unresolved:
        named_settings = {"name": derive_dataset_name(output)} | settings
        validate_settings(DatasetConfig, named_settings, "The description")
    comments = "".join(
        f"# Unresolved: {' '.join(text.split())}\n" for text in description.unresolved
    )
    description.toml = (
        f"# Written by `gati init`. Edit freely.\n{comments}{tomli_w.dumps(settings)}"
    )
    return description


def write_description(description: InferredDescription, output: Path, overwrite: bool) -> None:
    """Write `output`. Unless `overwrite` is set, refuse to replace different content."""
    if output.exists() and not overwrite and output.read_text("utf-8") != description.toml:
        raise InputError(
            f"{output} exists and may contain your edits. Choose another --output, or add --force."
        )
    write_atomically(output, description.toml)


def _list_files(location: str, messages: list[str]) -> list[InputFile]:
    """Return the possible tables under `location`, and report the other files in `messages`."""
    files = []
    for name, path in list_paths(location).items():
        for file in list_members(name, path):
            if reason := get_skip_reason(file.name):
                messages.append(f"Skipped {file.name}: {reason}.")
            else:
                files.append(file)
    return files


def _add_table(
    settings: Settings,
    name: str,
    tables: dict[str, InferredTable],
    patterns: list[str],
    time_format: str | None,
    description: InferredDescription,
) -> None:
    """Add the section `name` to `settings`, with the other sections that its columns determine."""
    shape: Shape = settings["shape"]
    table = tables[name]
    sample, role_columns = table.sample, table.role_columns
    notes: list[str] = []
    section: Settings = {"files": patterns, **sample.get_dialect()}
    if "age" in role_columns:
        age_settings = values.infer_age_settings(sample.rows[role_columns["age"]])
        if age_settings is None:
            age_column = role_columns.pop("age")
            notes.append(
                f"Could not infer which values of {age_column} are elderly, so there are no age "
                "groups. Set it as `age`, and define [ages.groups]."
            )
        elif age_settings:
            settings["ages"] = age_settings
    if "time" in role_columns:
        if name in roles.KEY_ROLES and values.is_iso_or_unix(sample.rows[role_columns["time"]]):
            time_format = None  # `time_format` is the log's.
        time_format = time_format or values.infer_time_format(sample, role_columns["time"])
        if time_format:
            section["time_format"] = time_format
    for role in REQUIRED_ROLES[shape].get(name, ()):
        if role not in role_columns:
            description.unresolved.append(
                f'Which column of {sample.title} is the {role}? Add {role} = "..." under '
                f"[{name}]. Its columns are {', '.join(sample.rows)}."
            )
    if shape == "joined" and name == "impressions":
        settings["histories"] = roles.infer_inline_histories(sample)
    if shape == "sessions":
        settings["sessions"] = _infer_session_settings(table, notes)
        settings["training"] = {"negatives_per_click": 1.5}
    if name in roles.KEY_ROLES:
        notes += _describe_snapshots(table)
    log = tables["impressions" if "impressions" in tables else "events"]
    totals = find_running_totals(name, table, log, time_format)
    settings[name] = section | role_columns | select_features(name, shape, table, totals, notes)
    if request_features := settings[name].get("of_page"):
        notes.append(f"Constant within a request: {', '.join(request_features)}.")

    role_summary = ", ".join(f"{role} = {column}" for role, column in role_columns.items())
    feature_summary = ", ".join(
        f"{key} ({feature if isinstance(feature, str) else feature['type']})"
        for key, feature in settings[name]["features"].items()
    )
    description.messages.append(f"{name}: {sample.title}")
    description.messages += [
        f"  {line}" for line in (role_summary, feature_summary, *notes) if line
    ]


def _describe_snapshots(table: InferredTable) -> list[str]:
    if time_column := table.role_columns.get("time"):
        return [f"The rows are snapshots, dated by the column {time_column}."]
    dates = sorted(filter(None, table.sample.file_dates))
    if not dates:
        return []
    if len(dates) == 1:
        return [f"There is one snapshot, dated {dates[0]} by its path."]
    return [f"There are {len(dates)} snapshots, dated {dates[0]} to {dates[-1]} by their paths."]


def _infer_session_settings(table: InferredTable, notes: list[str]) -> Settings:
    if click_types := roles.find_recommendation_clicks(table):
        notes.append(f"Recommendation clicks are {click_types}.")
        return {"clicks": click_types}
    notes.append("Could not infer which event type is a recommendation click. Set sessions.clicks.")
    return {}


def _has_small_last_day(table: InferredTable, time_format: str | None) -> bool:
    """Test whether the log spans many days, of which the last is too small as a test split."""
    if "time" not in table.role_columns or not table.sample.is_complete:
        return False
    days = values.estimate_days(table.sample.rows[table.role_columns["time"]], time_format)
    return days.nunique() > _MAX_SHORT_LOG_DAYS and (days == days.max()).sum() < _MIN_TEST_DAY_ROWS


def _make_relative(location: str, output: Path) -> str:
    """Return `location` relative to the directory of `output` if it is inside, else absolute."""
    path = Path(os.path.abspath(location))  # noqa: PTH100 (`resolve` would follow symlinks)
    directory = output.resolve().parent
    return str(path.relative_to(directory) if path.is_relative_to(directory) else path)
