"""The arguments that commands share, and how they select a data set."""

import copy
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from assets.config.dataset import DatasetConfig
from assets.config.loading import Settings, merge_settings, parse_assignments, read_toml
from assets.storage.delta import DeltaStore
from assets.storage.directory import DatasetDirectory
from assets.storage.home import DEMO, HOME_VARIABLE, DatasetRegistration, Home
from ml.errors import InputError
from pipeline.home import open_home

_DATASET_HELP = "A preset, a TOML description, or the name of a data set that has been run."
DatasetArgument = Annotated[str, typer.Argument(help=_DATASET_HELP, show_default=False)]
OptionalDatasetArgument = Annotated[
    str | None, typer.Argument(help=f"{_DATASET_HELP} Needed if the home has several.")
]
HomeOption = Annotated[
    Path, typer.Option("--home", envvar=HOME_VARIABLE, help="Where all state is stored.")
]
InputOption = Annotated[
    str | None, typer.Option("--input", help="The logs: a file, directory or glob. Remembered.")
]
ModelsOption = Annotated[
    str | None, typer.Option(help="With commas, such as gati-rs,din,logistic.")
]
ProfileOption = Annotated[
    str | None, typer.Option(help="`default`, or `paper` for the papers' settings.")
]
SetOption = Annotated[
    list[str] | None, typer.Option("--set", help="A setting, as key=value. Repeatable.")
]
SettingsOption = Annotated[
    Path | None, typer.Option("--settings", help="A TOML file of settings, as `gati tune` writes.")
]
DEFAULT_HOME = Path(".gati")


@dataclass(frozen=True)
class Selection:
    """The data set that a command line names. `config` includes the command's `overrides`."""

    home: Home
    config: DatasetConfig
    registration: DatasetRegistration
    overrides: Settings

    @property
    def directory(self) -> DatasetDirectory:
        return self.home.get_directory(self.config.name)

    @property
    def store(self) -> DeltaStore:
        return DeltaStore(self.home.get_lake_uri(self.config.name))

    def register(self, include_overrides: bool = False) -> None:
        overrides = self.overrides if include_overrides else {}
        settings = merge_settings(self.registration.settings, overrides)
        registration = copy.replace(self.registration, settings=settings)
        self.home.register_dataset(self.config.name, registration)


def select_dataset(
    dataset: str | None,
    home_path: Path,
    location: str | None = None,
    assignments: list[str] | None = None,
    settings_file: Path | None = None,
    **options: str | None,
) -> Selection:
    home = open_home(home_path)
    name, registration = home.resolve_dataset(dataset or DEMO)
    if location and name == DEMO:
        raise InputError(
            "--input needs a data set: a preset such as taobao-ads, or a file from `gati init`."
        )
    if location:
        # Unlike `resolve`, this does not follow symbolic links.
        absolute_location = os.path.abspath(Path(location).expanduser())  # noqa: PTH100
        settings = registration.settings | {"input": absolute_location}
        registration = copy.replace(registration, settings=settings)
    option_assignments = [f"{key}={value}" for key, value in options.items() if value is not None]
    overrides = merge_settings(
        read_toml(settings_file) if settings_file else {},
        parse_assignments([*(assignments or []), *option_assignments]),
    )
    return Selection(home, home.load_config(name, registration, overrides), registration, overrides)


def select_existing_dataset(dataset: str | None, home_path: Path) -> Selection:
    """Select a data set that has been run. `dataset` may be None if the home has only one."""
    home = open_home(home_path)
    names = home.list_datasets()
    if dataset is None and len(names) > 1:
        raise InputError(f"{home.path} has several data sets. Name one: {', '.join(names)}.")
    selection = select_dataset(dataset or next(iter(names), None), home_path)
    if selection.config.name not in names:
        raise InputError(
            f"{home.path} has no runs of {dataset or 'any data set'}. Use `gati run`, or "
            "another --home."
        )
    return selection
