"""The mapping from a table's raw columns to the columns of a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from assets.config.dataset import DatasetConfig
from assets.config.tables import TableConfig, get_feature_column, get_header_key
from ml.errors import InputError
from ml.schema import format_column_name

from .files import InputFile

_NUMERIC_ROLES = {"age", "baseline", "order"}
_MAX_REPORTED_HEADERS = 30
_MAX_REPORTED_HEADER_LENGTH = 40


@dataclass(frozen=True)
class TableColumns:
    """The raw columns of one table.

    Attributes:
        name: The table's name.
        table: The table's configuration.
        sources: For each raw column, its alternative names in the files, by priority.
        required: The raw columns that every file must have.
        numeric: The raw columns whose text is normalized as numbers.
    """

    name: str
    table: TableConfig
    sources: dict[str, list[str]]
    required: frozenset[str]
    numeric: frozenset[str]

    @classmethod
    def from_config(cls, config: DatasetConfig, table_name: str) -> Self:
        table = config.tables[table_name]
        configured_sources = dict(table.roles)
        numeric = table.roles.keys() & _NUMERIC_ROLES
        for name, feature in table.feature_columns.items():
            configured_sources[get_feature_column(name)] = feature.column
            if feature.type == "numeric":
                numeric.add(get_feature_column(name))
        if table_name == config.primary_table:
            for history_name, history in config.history_configs.items():
                for field, list_column in history.lists.items():
                    configured_sources[format_column_name(history_name, field)] = list_column
        sources = {
            name: [source] if isinstance(source, str) else source
            for name, source in configured_sources.items()
        }
        optional = {*table.may_lack, *map(get_feature_column, table.may_lack)}
        required = sources.keys() - optional
        return cls(table_name, table, sources, frozenset(required), frozenset(numeric))

    def find_indices(self, headers: Sequence[str]) -> dict[str, int]:
        """Return the index in `headers` of each raw column that is present."""
        keys = [get_header_key(header) for header in headers]
        column_indices = {}
        for name, sources in self.sources.items():
            if present_keys := [key for key in map(get_header_key, sources) if key in keys]:
                column_indices[name] = keys.index(present_keys[0])
        return column_indices

    def require_indices(self, file: InputFile, headers: Sequence[str]) -> dict[str, int]:
        """Return `find_indices(headers)`. Raise `InputError` for a missing or duplicate column."""
        column_indices = self.find_indices(headers)
        missing_headers = dict.fromkeys(
            sources[0]
            for name, sources in self.sources.items()
            if name in self.required and name not in column_indices
        )
        if missing_headers:
            actual_headers = ", ".join(
                repr(header[:_MAX_REPORTED_HEADER_LENGTH])
                for header in headers[:_MAX_REPORTED_HEADERS]
            )
            raise InputError(
                f"{file} has no column {', '.join(map(repr, missing_headers))}. "
                f"Its columns are {actual_headers or 'none'}. "
                f"Add the column or rename it under [{self.name}] in the description. If the file "
                "belongs to another data set, move it, or describe it with `gati init`."
            )
        keys = [get_header_key(header) for header in headers]
        for index in column_indices.values():
            if keys.count(keys[index]) > 1:
                raise InputError(f"{file} has two columns named {headers[index]!r}. Rename one.")
        return column_indices
