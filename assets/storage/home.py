"""The directory that holds all state, and its registered data sets. Quick to import."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from pydantic import Field

from assets.config.dataset import DatasetConfig
from assets.config.loading import (
    PRESETS,
    Settings,
    derive_dataset_name,
    list_presets,
    merge_settings,
    read_toml,
    suggest_name,
    validate_settings,
)
from assets.config.platform import Platform
from ml.errors import InputError
from ml.records import Record, compute_hash

from .directory import DatasetDirectory

FORMAT_VERSION = 2
DEMO = "demo"
HOME_VARIABLE = "GATI_HOME"
_URL_OR_GLOB_CHARACTERS = re.compile(r"[#?%*:\\\[\]{}]")


class HomeFormat(Record):
    version: int


class DatasetRegistration(Record):
    """What the home stores about a data set's configuration between runs."""

    source: str
    """A preset's name, or the path of a TOML file, which is read again while it exists."""
    file_settings: Settings = Field({}, alias="copy_of_file")
    """The content of that file when it was last read."""
    settings: Settings = {}
    """Overrides from `--input` and `--remember`."""


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def from_path(cls, path: Path | str | None = None) -> Self:
        home = cls(Path(path or os.environ.get(HOME_VARIABLE, ".gati")).expanduser().resolve())
        if home.path.is_file():
            raise InputError(f"{home.path} is a file. Give --home a directory.")
        version = home.get_format_version()
        if version and version > FORMAT_VERSION:
            raise InputError(
                f"{home.path} was written by a newer gati (format {version}). Upgrade gati."
            )
        return home

    def get_format_version(self) -> int | None:
        """Return None if nothing has been stored in the home."""
        home_format = HomeFormat.load_if_exists(self.path / "format.json")
        return home_format.version if home_format else None

    def save_format_version(self) -> None:
        HomeFormat(version=FORMAT_VERSION).save(self.path / "format.json")

    def create(self) -> None:
        if self.get_format_version() is None:
            self.save_location(self.path)
            self.save_format_version()

    def get_saved_location(self) -> Path | None:
        """Return the path at which the home was last used."""
        location = _Location.load_if_exists(self.path / "location.json")
        return location.path if location else None

    def save_location(self, path: Path) -> None:
        _Location(path=path).save(self.path / "location.json")

    @cached_property
    def url_safe_path(self) -> Path:
        """`path`, or a symbolic link to it if it has URL or glob syntax.

        Spark and Dagster put paths into URLs and glob patterns without escaping them.
        """
        if not _URL_OR_GLOB_CHARACTERS.search(str(self.path)):
            return self.path
        cache_directory = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
        link = cache_directory / "gati" / compute_hash(self.path)
        link.parent.mkdir(parents=True, exist_ok=True)
        if not link.is_symlink():
            link.symlink_to(self.path, target_is_directory=True)
        return link

    @cached_property
    def platform(self) -> Platform:
        path = self.path / "platform.toml"
        if not path.exists():
            return Platform()
        return validate_settings(Platform, read_toml(path), str(path), show_values=False)

    @property
    def mlflow_file(self) -> Path:
        return self.path / "mlflow" / "mlflow.db"

    @property
    def mlflow_database(self) -> str:
        from sqlalchemy import URL

        embedded_url = URL.create("sqlite", database=str(self.mlflow_file))
        return self.platform.mlflow_database or embedded_url.render_as_string()

    @property
    def mlflow_artifacts(self) -> str:
        return self.platform.artifacts or (self.path / "mlflow" / "artifacts").as_uri()

    def get_directory(self, name: str) -> DatasetDirectory:
        return DatasetDirectory(self.path / "datasets" / name)

    def get_lake_uri(self, name: str) -> str:
        if self.platform.lake:
            return f"{self.platform.lake.rstrip('/')}/{name}"
        return str(self.url_safe_path / "datasets" / name / "lake")

    def list_datasets(self) -> list[str]:
        return sorted(path.parent.name for path in self.path.glob("datasets/*/dataset.json"))

    def resolve_dataset(self, dataset: str) -> tuple[str, DatasetRegistration]:
        """Resolve a TOML file's path, a preset's name, or the name of a registered data set."""
        path = Path(dataset).expanduser()
        if path.suffix.lower() == ".toml" or (path.is_file() and dataset not in list_presets()):
            return self._resolve_file(path.resolve())
        if dataset in self.list_datasets():
            return dataset, DatasetRegistration.load(self.get_directory(dataset).registration)
        if dataset == DEMO:
            settings = {"training": {"epochs": 2}}
            return DEMO, DatasetRegistration(source="taobao-ads", settings=settings)
        if dataset in list_presets():
            return dataset, DatasetRegistration(source=dataset)
        names = sorted({*self.list_datasets(), *list_presets()})
        if path.is_dir():
            hint = " For a directory of logs, run `gati init` on it."
        else:
            hint = suggest_name(dataset, names)
        raise InputError(f"{dataset} is neither a TOML file nor one of {', '.join(names)}.{hint}")

    def load_config(
        self,
        name: str,
        registration: DatasetRegistration | None = None,
        overrides: Settings | None = None,
    ) -> DatasetConfig:
        registration = registration or self.resolve_dataset(name)[1]
        path = Path(registration.source)
        if registration.source in list_presets():
            path = PRESETS / f"{registration.source}.toml"
        settings = read_toml(path) if path.exists() else dict(registration.file_settings)
        if isinstance(settings.get("input"), str):
            settings["input"] = os.path.normpath(path.parent / Path(settings["input"]).expanduser())
        if name == DEMO:
            settings["input"] = str(self.get_directory(DEMO).path / "logs")
        settings = merge_settings(merge_settings(settings, registration.settings), overrides or {})
        return validate_settings(DatasetConfig, settings | {"name": name}, registration.source)

    def register_dataset(self, name: str, registration: DatasetRegistration) -> None:
        self.create()
        registration.save(self.get_directory(name).registration)

    def _resolve_file(self, path: Path) -> tuple[str, DatasetRegistration]:
        file_settings = read_toml(path)
        named_settings = {"name": derive_dataset_name(path)} | file_settings
        name = validate_settings(DatasetConfig, named_settings, str(path)).name
        previous = DatasetRegistration.load_if_exists(self.get_directory(name).registration)
        similar_names = [
            other
            for other in self.list_datasets()
            if other != name and _normalize_name(other) == _normalize_name(name)
        ]
        has_other_source = (
            previous is not None
            and previous.source != str(path)
            and (previous.source in list_presets() or Path(previous.source).exists())
        )
        if name == DEMO or similar_names or has_other_source:
            raise InputError(
                f"{self.path} already has a data set named {(similar_names or [name])[0]}. Give "
                f'{path} its own, with name = "..." on its first line, or use another --home.'
            )
        settings = dict(previous.settings) if previous else {}
        if previous and previous.file_settings.get("input") != file_settings.get("input"):
            settings.pop("input", None)  # The file's new input replaces a remembered --input.
        return name, DatasetRegistration(
            source=str(path), copy_of_file=file_settings, settings=settings
        )


class _Location(Record):
    path: Path


def _normalize_name(name: str) -> str:
    """Dagster writes `-` as `_` in step names, and some file systems ignore case."""
    return name.lower().replace("-", "_")
