"""Reading, merging and validating settings from TOML files and `key=value` assignments."""

import difflib
import re
import tomllib
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, get_args, get_origin

import tomli_w
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from ml.errors import InputError
from ml.records import compute_hash

from .dataset import DatasetConfig

PRESETS = Path(__file__).with_name("presets")
Settings = dict[str, Any]

_MAX_DERIVED_NAME_LENGTH = 48
_MAX_REPORTED_ERRORS = 3
_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")
# Unlike in TOML, an unquoted segment may contain any character except `.` and `=`.
_KEY_SEGMENT = re.compile(
    r"""\s*(?:(?P<quoted>"(?:[^"\\]|\\.)*"|'[^']*')\s*|(?P<bare>[^.=\s][^.=]*))(?P<end>[.=])"""
)


def list_presets() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.toml"))


def read_toml(path: Path) -> Settings:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as TOML: {error}") from None


def derive_dataset_name(path: Path) -> str:
    """Return an ASCII name, as Dagster requires. A non-ASCII stem gets a hash suffix."""
    words = re.findall(r"[A-Za-z0-9_]+", path.stem)
    name = "-".join(words).strip("_")[:_MAX_DERIVED_NAME_LENGTH]
    if name and path.stem.isascii():
        return name
    return f"{name or 'data'}-{compute_hash(path.stem)[:6]}"


def merge_settings(base: Settings, overrides: Settings) -> Settings:
    """Return `base` updated recursively with `overrides`. Neither argument is modified."""
    result = dict(base)
    for key, value in overrides.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            result[key] = merge_settings(base[key], value)
        else:
            result[key] = value
    return result


def parse_assignments(assignments: Iterable[str]) -> Settings:
    """Parse `a.b=1` as `{"a": {"b": 1}}`.

    A key segment may be quoted, as in TOML. A value is TOML, or else plain text. A list setting
    also accepts the shorthand `x,y` or `x`, unless a segment of its key is quoted.
    """
    settings: Settings = {}
    for assignment in assignments:
        segments, text = _split_assignment(assignment)
        value = _parse_value(text)
        key = assignment.partition("=")[0].strip()
        if key in _get_list_keys() and not isinstance(value, list):
            value = [_parse_value(part.strip()) for part in text.split(",") if part.strip()]
        for segment in reversed(segments):
            value = {segment: value}
        settings = merge_settings(settings, value)
    return settings


def format_assignments(settings: Settings) -> list[str]:
    """Return the `key=value` strings that `parse_assignments` turns back into `settings`."""
    assignments = []
    for segments, value in _flatten_settings(settings):
        key = ".".join(_format_key_segment(segment) for segment in segments)
        if key in _get_list_keys() and not isinstance(value, list | tuple):
            # Quoting disables the list shorthand.
            key = ".".join(_format_value(segment) for segment in segments)
        assignments.append(f"{key}={_format_value(value)}")
    return assignments


def validate_settings[Model: BaseModel](
    model: type[Model], settings: Settings, origin: str, show_values: bool = True
) -> Model:
    """Return `settings` as an instance of `model`.

    Args:
        model: The class to validate against.
        settings: Nested settings, as in a TOML file.
        origin: The source of `settings`, which prefixes the error message.
        show_values: Include received values in the message. Disable it for possible secrets.

    Raises:
        InputError: A key is unknown or a value is invalid.
    """
    try:
        return model.model_validate(settings)
    except ValidationError as error:
        messages = [
            _format_error(details, model, show_values)
            for details in error.errors()[:_MAX_REPORTED_ERRORS]
        ]
        raise InputError(f"{origin}: {' '.join(messages)}") from None


def suggest_name(word: str, choices: Iterable[str]) -> str:
    """Return ` Did you mean X?` for the choice closest to `word`, or an empty string."""
    choices = list(choices)
    matches = [choice for choice in choices if choice.endswith(f".{word}")]
    matches = matches or difflib.get_close_matches(word, choices, n=1, cutoff=0.5)
    return f" Did you mean {matches[0]}?" if matches else ""


def _format_error(details: ErrorDetails, model: type[BaseModel], show_values: bool) -> str:
    key = ".".join(map(str, details["loc"]))
    value = details["input"]
    if details["type"] == "extra_forbidden":
        if isinstance(value, dict) and value:
            key += f".{next(iter(value))}"
        return f"{key} is not a setting.{suggest_name(key, _get_field_types(model))}"
    message = details["msg"].removeprefix("Value error, ")
    if not key:
        return f"{message}."
    if show_values and isinstance(value, str | int | float):
        message += f" (received {value!r})"
    return f"{key}: {message}."


def _split_assignment(assignment: str) -> tuple[list[str], str]:
    """Return the unquoted segments of the key, and the text of the value."""
    segments, offset = [], 0
    while match := _KEY_SEGMENT.match(assignment, offset):
        segments.append(_parse_value(match["quoted"]) if match["quoted"] else match["bare"].strip())
        offset = match.end()
        if match["end"] == "=":
            return segments, assignment[offset:].strip()
    raise InputError(
        f"A setting must be key=value, such as training.epochs=5; received {assignment!r}."
    )


def _parse_value(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def _flatten_settings(settings: Settings) -> Iterator[tuple[list[str], Any]]:
    """Yield the key segments and the value of each leaf. An empty table is a leaf."""
    for key, value in settings.items():
        if isinstance(value, dict) and value:
            for segments, leaf in _flatten_settings(value):
                yield [key, *segments], leaf
        else:
            yield [key], value


def _format_key_segment(segment: str) -> str:
    return segment if _BARE_KEY.fullmatch(segment) else _format_value(segment)


def _format_value(value: Any) -> str:
    """Return `value` as single-line TOML."""
    if isinstance(value, dict):
        pairs = [f"{_format_key_segment(key)} = {_format_value(value[key])}" for key in value]
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(_format_value(element) for element in value) + "]"
    return tomli_w.dumps({"value": value}).removeprefix("value = ").removesuffix("\n")


@cache
def _get_list_keys() -> frozenset[str]:
    """Return the dotted keys of the settings whose type is a list or an optional list."""
    return frozenset(
        key
        for key, annotation in _get_field_types(DatasetConfig).items()
        if any(get_origin(option) is list for option in (annotation, *get_args(annotation)))
    )


def _get_field_types(model: type[BaseModel], prefix: str = "") -> dict[str, Any]:
    """Return the annotation of each field of `model` and its nested models, by dotted key."""
    field_types: dict[str, Any] = {}
    for name, field in model.model_fields.items():
        for option in (field.annotation, *get_args(field.annotation)):
            if isinstance(option, type) and issubclass(option, BaseModel):
                field_types |= _get_field_types(option, f"{prefix}{name}.")
                break
        else:
            field_types[prefix + name] = field.annotation
    return field_types
