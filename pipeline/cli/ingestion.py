"""The commands on input files: `ingest`, `sources`, `withdraw` and `quarantine`."""

import datetime as dt
import json
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import typer

from assets.config.dataset import DatasetConfig
from assets.ingestion.manifest import MIN_TIME, Manifest, ManifestStore, Source, Status
from assets.storage.delta import QUARANTINE, format_in_condition
from ml.console import format_count
from ml.errors import InputError

from .execution import JobRunner, open_runner
from .options import (
    DEFAULT_HOME,
    DatasetArgument,
    HomeOption,
    InputOption,
    Selection,
    SetOption,
    select_dataset,
    select_existing_dataset,
)
from .output import create_table, redirect_output_to_log, stdout

_MAX_PRINTED_ROWS, _MAX_PRINTED_TEXT = 10, 160


def ingest(
    dataset: DatasetArgument,
    location: InputOption = None,
    home: HomeOption = DEFAULT_HOME,
    assignments: SetOption = None,
) -> None:
    """Ingest new and changed files up to the `requests` table, without training.

    Example: gati ingest shop.toml
    """
    with open_runner(select_dataset(dataset, home, location, assignments)) as runner:
        runner.run("ingest")


def sources(
    dataset: DatasetArgument,
    home: HomeOption = DEFAULT_HOME,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON and nothing else.")] = False,
) -> None:
    """List the ingested files with their rows and time ranges, and the files that were not.

    Example: gati sources shop
    """
    selection = select_existing_dataset(dataset, home)
    manifest = ManifestStore(selection.directory.manifest).load()
    entries = [
        _describe_source(source, selection.config)
        for source in sorted(manifest.sources.values(), key=_get_listing_key)
        if source.status != Status.PENDING_DELETION
    ]
    other_files = _list_other_files(selection, manifest)
    if as_json:
        print(json.dumps({"sources": entries, "not_ingested": other_files}, indent=2))
        return
    keys = ["file", "table", "status", "rows", "quarantined", "first", "last", "id"]
    table = create_table(*keys)
    for entry in entries:
        values = (entry[key] for key in keys)
        table.add_row(
            *(f"{value:,}" if isinstance(value, int) else value or "" for value in values)
        )
    # Names and ids are arguments of `gati withdraw`, so they are never shortened to fit.
    table.width = stdout.measure(table, options=stdout.options.update(width=10_000)).maximum
    stdout.print(table, crop=False)
    for entry in entries:
        if entry["reason"]:
            stdout.print(entry["reason"], style="red")
    for name, reason in other_files.items():
        stdout.print(f"Not ingested: {name}: {reason}", style="dim")


def withdraw(
    dataset: DatasetArgument,
    file: Annotated[str, typer.Argument(help="A name or id from `gati sources`, or a path.")],
    home: HomeOption = DEFAULT_HOME,
) -> None:
    """Delete one file's rows from the tables, and restore any rows that it replaced.

    Example: gati withdraw shop impressions_0512.csv
    """
    from assets.ingestion.lookup import find_sources

    selection = select_existing_dataset(dataset, home)
    withdrawn = find_sources(ManifestStore(selection.directory.manifest).load(), file)
    with redirect_output_to_log(selection.home) as log_path:
        op_config = {"files": [source.id for source in withdrawn]}
        JobRunner(selection, log_path).run("withdraw", op_config=op_config)
    for source in withdrawn:
        note = " It is ignored for as long as it stays in the input." if source.is_present else ""
        stdout.print(
            f"Withdrew {source.name} ({format_count(source.statistics.row_count, 'row')}).{note}"
        )


def quarantine(
    dataset: DatasetArgument,
    output: Annotated[
        Path | None, typer.Option(help="A .csv, .tsv, .jsonl or .parquet file for all the rows.")
    ] = None,
    home: HomeOption = DEFAULT_HOME,
) -> None:
    """Show the bad rows, with the file and the reason for each.

    Example: gati quarantine shop --output bad_rows.csv
    """
    import pandas as pd

    from assets.readers.files import list_paths
    from assets.reporting.table_files import check_output_path, write_table
    from ml.data.feature_store import cast_view_types

    selection, columns = (
        select_existing_dataset(dataset, home),
        ["table", "file", "row", "reason", "text"],
    )
    if output:
        location = selection.config.input
        has_input = output.exists() and location and Path(location).exists()
        check_output_path(output, list_paths(str(location)).values() if has_input else ())
    manifest = ManifestStore(selection.directory.manifest).load()
    names = {
        source.id: source.name
        for source in manifest.sources.values()
        if source.statistics.bad_row_count and source.status in (Status.ACCEPTED, Status.REFUSED)
    }
    rows = pd.DataFrame(columns=columns)
    if names:
        scan = selection.store.scan(QUARANTINE, condition=format_in_condition("source", names))
        rows = cast_view_types(scan.read_all()).to_pandas()
        rows = rows.assign(file=rows["source"].map(names)).sort_values(columns[:3])[columns]
    if output:
        write_table(rows, output)
        stdout.print(f"{format_count(len(rows), 'quarantined row')} written to {output}")
        return
    stdout.print(f"{format_count(len(rows), 'row')} in quarantine.", style="bold")
    for (file, reason), group in rows.groupby(["file", "reason"]):
        stdout.print(f"{file}, {format_count(len(group), 'row')}: {reason}")
        for row in group.head(_MAX_PRINTED_ROWS).itertuples():
            stdout.print(f"  row {row.row}: {row.text[:_MAX_PRINTED_TEXT]!r}", style="dim")


def _get_listing_key(source: Source) -> tuple[object, ...]:
    return source.table, source.statistics.first_time, source.precedence


def _describe_source(source: Source, config: DatasetConfig) -> dict[str, Any]:
    statistics, table = source.statistics, config.tables.get(source.table)
    first = last = None
    if table and table.time and statistics.days:
        first, last = str(min(statistics.days)), str(max(statistics.days))
    if statistics.first_time != MIN_TIME:
        first, last = (
            f"{dt.datetime.fromtimestamp(seconds, ZoneInfo(config.zone)):%Y-%m-%d %H:%M:%S}"
            for seconds in (statistics.first_time, statistics.last_time)
        )
    return {
        "file": source.name,
        "table": source.table,
        "status": _format_status(source),
        "rows": statistics.row_count,
        "quarantined": statistics.bad_row_count,
        "first": first,
        "last": last,
        "id": source.id,
        "reason": source.refusal.message if source.refusal else None,
    }


def _format_status(source: Source) -> str:
    if source.status != Status.ACCEPTED:
        return source.status.value
    if source.failed_check:
        return "failed a data check"
    if source.replacements:
        return "replaced" if source.is_replaced else "partly replaced"
    return "ingested" if source.is_present else "archived"


def _list_other_files(selection: Selection, manifest: Manifest) -> dict[str, str]:
    """Return the files in the input now that have no entry in the manifest, with the reason."""
    from assets.ingestion.inventory import scan_input
    from assets.readers.files import list_hidden_names

    try:
        scan = scan_input(selection.config, selection.directory.file_cache)
    except InputError as error:
        return {str(selection.config.input): str(error)}
    hashes = {source.content_hash for source in manifest.sources.values()}
    pending = {
        source.name: "it is new since the last ingest"
        for source in scan.inventory.sources.values()
        if source.content_hash not in hashes
    }
    copies = {
        name: f"it is a copy of {source.name}"
        for source in scan.inventory.sources.values()
        for name in source.names[1:]
    }
    hidden = dict.fromkeys(list_hidden_names(scan.inventory.location), "it is hidden")
    return pending | copies | scan.errors | scan.skipped | hidden
