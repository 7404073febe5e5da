"""The mapping from the columns of a table's files to roles and features."""

import codecs
import re
from typing import Annotated, Any, Literal, cast

from pydantic import Field, field_validator, model_validator

from ml.records import Record
from ml.schema import FeatureType

ColumnSource = str | Annotated[list[str], Field(min_length=1)]
"""A column's name in the files, or alternative names, of which the first present is read."""

ROLES = ("id", "user", "item", "time", "order", "label", "event", "url", "age", "baseline")
LABELS = {1: ("1", "1.0", "true", "yes", "t", "y"), 0: ("0", "0.0", "false", "no", "f", "n")}
ISO_DATE = r"^\d{4}[-/]\d\d?[-/]\d\d?([ T]\d\d?:\d\d[\d:.]* ?(Z|UTC|GMT|[-+][\d:]+)?)?$"
RESERVED_FEATURE_NAMES = {
    "item",
    "time",
    "event",
    "baseline",
    "user_key",
    "step",
    "order",
    "tie",
    "bucket",
}


def normalize_name(header: str) -> str:
    """Return `header` in snake case, without punctuation: `User ID ` becomes `user_id`."""
    return "_".join(re.findall(r"[^\W_]+", header.casefold()))


def get_header_key(header: str) -> str:
    """Return the key by which headers are compared. `userId` and `user_id` have the same key."""
    return normalize_name(header).replace("_", "")


class FeatureColumn(Record):
    type: FeatureType
    column: ColumnSource


class TableConfig(Record):
    files: list[str] = Field(description="Case-insensitive glob patterns of file names.")
    test_files: str | None = Field(
        None, description="The pattern of the files that form the test split."
    )
    optional: bool = Field(False, description="The data set runs without these files.")
    encoding: str = Field("utf-8", description="The text encoding.")
    separator: str = Field(
        ",",
        min_length=1,
        max_length=1,
        description="The field separator, tried before , ; tab and |.",
    )
    decimal: Literal[".", ","] = Field(".", description="The decimal mark.")
    header: list[str] | None = Field(None, description="Column names for files without a header.")
    time_format: str | None = Field(
        None, description="A strptime format, for times that are neither Unix nor ISO."
    )
    year: int | None = Field(None, description="The year, if `time_format` has none.")
    duplicates: Literal["drop", "keep"] = Field(
        "drop", description="Whether to drop or keep duplicate rows."
    )
    may_lack: list[str] = Field([], description="Roles and features whose columns are optional.")

    id: ColumnSource | None = Field(
        None, description="A unique row id. Rows with different ids are not duplicates."
    )
    user: ColumnSource | None = Field(None, description="The user id, or the session id.")
    item: ColumnSource | None = Field(None, description="The item id.")
    time: ColumnSource | None = Field(
        None,
        description="Unix seconds or milliseconds, or text. In a snapshot, its time.",
    )
    order: ColumnSource | None = Field(
        None, description="A number that orders events with equal times."
    )
    label: ColumnSource | None = Field(None, description="The click: 0/1, true/false or yes/no.")
    event: ColumnSource | None = Field(None, description="The type of an event.")
    url: ColumnSource | None = Field(None, description="The URL of a session's event.")
    age: ColumnSource | None = Field(None, description="The user's age, in years or as a level.")
    baseline: ColumnSource | None = Field(None, description="A production score to compare with.")

    position: str | None = Field(
        None,
        description="The display position. It is a feature, and ranking uses the first position.",
    )

    features: dict[str, FeatureType | FeatureColumn] = Field(
        {}, description="Column = `numeric`, `categorical` or `id`; or name = {type, column}."
    )
    of_page: list[str] = Field(
        [], description="Impression features that are constant within a request."
    )
    of_item: list[str] = Field([], description="Event features that describe the item.")

    running_totals: list[str] = Field(
        [],
        description="User or item features that count clicks. They come from the snapshot before.",
    )

    @model_validator(mode="before")
    @classmethod
    def _add_position_feature(cls, settings: Any) -> Any:
        if not isinstance(settings, dict) or not isinstance(settings.get("position"), str):
            return settings
        features, position = settings.get("features", {}), settings["position"]
        if not isinstance(features, dict) or normalize_name(position) in map(
            normalize_name, features
        ):
            return settings
        return settings | {"features": features | {position: "categorical"}}

    @field_validator("files", mode="before")
    @classmethod
    def _wrap_single_pattern(cls, files: object) -> object:
        return [files] if isinstance(files, str) else files

    @field_validator("encoding")
    @classmethod
    def _validate_encoding(cls, encoding: str) -> str:
        try:
            return codecs.lookup(encoding).name
        except LookupError:
            raise ValueError(
                f"{encoding} is not an encoding; try utf-8, gb18030 or cp1252"
            ) from None

    @field_validator("features")
    @classmethod
    def _normalize_features(
        cls, features: dict[str, FeatureType | FeatureColumn]
    ) -> dict[str, FeatureColumn]:
        """Normalize the names, sort by them, and expand `column = type` to a `FeatureColumn`."""
        columns: dict[str, FeatureColumn] = {}
        for key, value in features.items():
            name = normalize_name(key)
            if not name:
                raise ValueError(f"a feature name must contain a letter or digit; received {key!r}")
            if name in columns:
                raise ValueError(f"two features are named {name}, ignoring case and punctuation")
            if name in RESERVED_FEATURE_NAMES:
                raise ValueError(
                    f'the name {name} is reserved; use my_{name} = {{type = ..., column = "{key}"}}'
                )
            columns[name] = (
                FeatureColumn(type=value, column=key) if isinstance(value, str) else value
            )
        return dict(sorted(columns.items()))

    @field_validator("of_page", "of_item", "may_lack", "running_totals")
    @classmethod
    def _normalize_names(cls, names: list[str]) -> list[str]:
        return [normalize_name(name) for name in names]

    @property
    def roles(self) -> dict[str, ColumnSource]:
        """The source column of each role that is set."""
        return {role: source for role in ROLES if (source := getattr(self, role)) is not None}

    @property
    def feature_columns(self) -> dict[str, FeatureColumn]:
        """`features`, with the type that validation guarantees."""
        return cast(dict[str, FeatureColumn], self.features)

    @property
    def feature_types(self) -> dict[str, FeatureType]:
        return {name: feature.type for name, feature in self.feature_columns.items()}


def get_feature_column(name: str) -> str:
    """Return the feature's column in the raw and clean tables. It cannot collide with a role."""
    return f"feature__{name}"
