"""The checks on an input as a whole. They need no Spark and change nothing."""

import copy

from assets.config.dataset import DatasetConfig
from ml.errors import InputError

from . import planning
from .inventory import InputScan, scan_input
from .manifest import Manifest, Status


def check_input(manifest: Manifest, scan: InputScan, config: DatasetConfig) -> bool:
    """Return whether `config.input` replaces all previously ingested sources.

    Raises:
        InputError: A required table would have no file, or rows would be lost.
    """
    settings = config.ingest
    replaces_all_sources = not settings.keep_previous_input and planning.is_unrelated_input(
        manifest, scan.inventory
    )
    tables = {source.table for source in scan.inventory.sources.values()}
    if not scan.inventory.is_fully_hashed or not (replaces_all_sources or settings.forget_deleted):
        tables |= {source.table for source in manifest.select_sources(Status.ACCEPTED)}
    for name, table in config.tables.items():
        if name not in tables and not table.optional and not scan.errors:
            skipped = "".join(
                f" {file}: {reason}." for file, reason in list(scan.skipped.items())[:3]
            )
            raise InputError(
                f"{config.input} has no {name} file: none is named {' or '.join(table.files)}. "
                f"Add it, or correct --input or {name}.files. To describe other files, run "
                f"`gati init`.{' Skipped' + skipped if skipped else ''}"
            )
    if replaces_all_sources and not settings.forget_deleted:
        planning.require_recoverable(
            manifest, _list_content_hashes(manifest.input, config), scan.inventory.location
        )
    return replaces_all_sources


def _list_content_hashes(location: str | None, config: DatasetConfig) -> set[str]:
    try:
        scan = scan_input(copy.replace(config, input=location))
    except InputError:
        return set()
    return {source.content_hash for source in scan.inventory.sources.values()}
