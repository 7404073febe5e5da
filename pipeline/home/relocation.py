"""Rewriting the absolute paths in a home that was moved, copied or restored."""

import copy
import os
import sqlite3
from contextlib import closing
from pathlib import Path

from assets.ingestion.manifest import ManifestStore
from assets.storage.home import DatasetRegistration, Home

# MLflow stores absolute artifact URIs, and has no API to change them.
_URI_COLUMNS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}


def relocate_home(home: Home, previous_path: Path) -> None:
    if home.mlflow_file.exists():
        _rewrite_artifact_uris(home, previous_path)
    for name in home.list_datasets():
        directory = home.get_directory(name)
        registration = DatasetRegistration.load(directory.registration)
        settings = dict(registration.settings)
        if "input" in settings:
            settings["input"] = rebase_path(settings["input"], previous_path, home.path)
        source = rebase_path(registration.source, previous_path, home.path)
        copy.replace(registration, source=source, settings=settings).save(directory.registration)
        manifests = ManifestStore(directory.manifest)
        if (manifest := manifests.load()).input:
            location = rebase_path(manifest.input, previous_path, home.path)
            manifests.commit(copy.replace(manifest, input=location))


def rebase_path(path: str, previous_home: Path, home: Path) -> str:
    """Return `path` at the same position relative to the home, if it has moved along with it."""
    if not Path(path).is_absolute():
        return path
    rebased = Path(os.path.normpath(home / os.path.relpath(path, previous_home)))
    is_glob = any(character in rebased.name for character in "*?[")
    return str(rebased) if (rebased.parent if is_glob else rebased).exists() else path


def _rewrite_artifact_uris(home: Home, previous_path: Path) -> None:
    old, new = (f"{(path / 'mlflow').as_uri()}/" for path in (previous_path, home.path))
    with closing(sqlite3.connect(home.mlflow_file, timeout=60)) as connection, connection:
        for table, column in _URI_COLUMNS.items():
            connection.execute(
                f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                f"WHERE substr({column}, 1, length(:old)) = :old",
                {"old": old, "new": new},
            )
