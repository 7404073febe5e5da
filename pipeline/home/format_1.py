"""Upgrading a home of format 1, in which the manifest was Delta commit metadata.

The upgrade adds files, and changes no table, run or model. The first ingest after it recomputes
the statistics, the clean tables and `requests` from the raw tables.
"""

import datetime as dt
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from assets.config.dataset import TABLE_NAMES, IngestSettings
from assets.ingestion.manifest import (
    SNAPSHOT_KEYS,
    Manifest,
    ManifestStore,
    Source,
    SourceStatistics,
    Status,
)
from assets.ingestion.planning import strip_suffixes
from assets.orchestration.outcomes import TrainingRun
from assets.promotion.champion import ChampionManager, parse_day_tag
from assets.readers.path_dates import find_path_date
from assets.storage.decisions import Action, Decision, GateRecord, get_champion
from assets.storage.delta import QUARANTINE, DeltaStore, format_in_condition, get_commit_metadata
from assets.storage.home import Home
from ml.console import console

from .relocation import rebase_path

if TYPE_CHECKING:
    from mlflow.entities.model_registry import ModelVersion

    from ml.tracking.registry import Registry


def find_previous_location(home: Home) -> Path | None:
    """Format 1 did not record the home's path, but MLflow's artifact URIs contain it."""
    if not home.mlflow_file.exists():
        return None
    with closing(sqlite3.connect(home.mlflow_file, timeout=60)) as connection:
        row = connection.execute(
            "SELECT artifact_location FROM experiments "
            "WHERE artifact_location LIKE 'file:%/mlflow/artifacts/%'"
        ).fetchone()
    return Path.from_uri(row[0]).parents[2] if row else None


def upgrade_home(home: Home, previous_path: Path) -> None:
    console.print(f"Upgrading {home.path} to the current format.", style="dim")
    for name in home.list_datasets():
        directory = home.get_directory(name)
        with directory.lock(lambda: console.print("Waiting for a run of the old release to end.")):
            manifests = ManifestStore(directory.manifest)
            if not manifests.load().revision:
                manifests.commit(_read_manifest(home, name, previous_path))
            _upgrade_decisions(home, name)
    path = home.path / "dagster" / "dagster.yaml"
    if path.exists() and path.read_text("utf-8").startswith("{"):
        path.unlink()  # Format 1 generated it on every command, so it has no edits.


def _read_state(store: DeltaStore, table: str) -> dict[str, Any]:
    if not store.has_table(table):
        return {}
    return json.loads(get_commit_metadata(store.open_table(table)) or "{}")


def _read_manifest(home: Home, name: str, previous_path: Path) -> Manifest:
    store, sources, location = DeltaStore(home.get_lake_uri(name)), {}, None
    for table in TABLE_NAMES:
        raw_state = _read_state(store, f"raw_{table}")
        cleaned = _read_state(store, f"clean_{table}").get("sources", {})
        location = raw_state.get("inputs", {}).get("input", location)
        for source_id, entry in raw_state.get("sources", {}).items():
            counts = cleaned.get(source_id, {})
            # A file that was never cleaned may only have arrived beside a bad one.
            is_refused = source_id not in cleaned and _has_too_many_bad_rows(
                store, table, source_id
            )
            is_snapshot = table in SNAPSHOT_KEYS
            days = {day for name in entry["names"] if is_snapshot and (day := find_path_date(name))}
            sources[source_id] = Source(
                id=source_id,
                table=table,
                content_hash=entry["digest"],
                names=entry["names"],
                precedence=(strip_suffixes(max(entry["names"])), 0),
                is_test=entry.get("holdout", False),
                status=Status.STAGED if is_refused else Status.ACCEPTED,
                has_raw_rows=True,
                snapshot_days=sorted(days),
                ingestion_watermarks=[0] if is_snapshot and not days else [],
                statistics=SourceStatistics(
                    row_count=counts.get("rows", 0),
                    bad_row_count=counts.get("bad", 0),
                    days=counts.get("days", {}),
                ),
            )
    return Manifest(sources, location and rebase_path(location, previous_path, home.path))


def _has_too_many_bad_rows(store: DeltaStore, table: str, source_id: str) -> bool:
    condition = format_in_condition("source", [source_id])
    bad_row_count, row_count = (
        sum(map(len, store.scan(name, ["source"], condition))) if store.has_table(name) else 0
        for name in (QUARANTINE, f"raw_{table}")
    )
    return bad_row_count > IngestSettings().max_bad_share * row_count


def _upgrade_decisions(home: Home, name: str) -> None:
    manager, directory = ChampionManager(home, name), home.get_directory(name)
    path = directory.path / "last_run.json"
    last_run = json.loads(path.read_text("utf-8")) if path.exists() else {}
    if (home.platform.mlflow_database or home.mlflow_file.exists()) and not manager.log.load():
        manager.log.append(_read_decisions(manager.registry, directory.path, last_run))
    manager.synchronize()
    if last_run:
        TrainingRun(
            dagster_run=last_run["dagster_run"],
            day=last_run["day"],
            version=last_run["version"],
            failure=last_run["stopped_by"],
            errors=last_run["reasons"] if last_run["stopped_by"] else [],
            notes=last_run["notes"],
        ).save(directory.last_run)


def _read_decisions(
    registry: Registry, directory: Path, last_run: dict[str, Any]
) -> list[Decision]:
    """Replay the verdicts and the overrides and rollbacks that the versions' tags record."""
    versions = {number: registry.get_version(number) for number in registry.list_versions()}
    events: list[tuple[dt.datetime, Action, int, dict[str, Any]]] = []
    for number, version in versions.items():
        tags = version.tags
        if "verdict" in tags:
            time = dt.datetime.fromtimestamp(version.creation_timestamp / 1000, dt.UTC)
            gate = _read_gate_record(registry, version, directory, last_run)
            events.append((time, Action(tags["verdict"]), number, {"gate": gate}))
        if "override" in tags:
            time, actor, reason = _parse_annotation(tags["override"])
            events.append((time, Action.OVERRIDDEN, number, {"actor": actor, "reason": reason}))
        if "rolled_back" in tags:
            time, actor, reason = _parse_annotation(tags["rolled_back"])
            events.append((time, Action.ROLLED_BACK, int(reason.split()[1]), {"actor": actor}))
    events.sort(key=lambda event: event[0])
    # The tags keep only each version's latest change, so the alias has the last word.
    if champion := registry.get_champion():
        events.append((dt.datetime.now(dt.UTC), Action.ROLLED_BACK, champion, {"actor": "a user"}))

    decisions: list[Decision] = []
    for time, action, number, fields in events:
        current = get_champion(decisions)
        if number in versions and not (action == Action.ROLLED_BACK and number == current):
            tags = versions[number].tags
            fields |= {"model": tags.get("model"), "day": parse_day_tag(tags), "time": time}
            decisions.append(
                Decision(action=action, version=number, previous_champion=current, **fields)
            )
    return decisions


def _parse_annotation(text: str) -> tuple[dt.datetime, str, str]:
    """Parse `on 2026-01-31 02:00 UTC by NAME: REASON`. The time is the end of that minute."""
    time, _, rest = text.removeprefix("on ").partition(" UTC by ")
    actor, _, reason = rest.partition(": ")
    return dt.datetime.fromisoformat(f"{time}:59Z"), actor, reason


def _read_gate_record(
    registry: Registry, version: ModelVersion, directory: Path, last_run: dict[str, Any]
) -> GateRecord:
    number, tags = int(version.version), version.tags
    report: str | None = f"reports/{number}.html"
    old_report = directory / "runs" / tags.get("features", "") / f"report-{number}.html"
    if old_report.exists():
        (directory / "reports").mkdir(exist_ok=True)
        shutil.copyfile(old_report, directory / str(report))
    else:
        report = None
    if last_run.get("version") == number:
        reasons, models, baseline = last_run["reasons"], last_run["models"], last_run["baseline"]
    else:
        metrics: dict[str, Any] = {}
        for key, value in registry.get_metrics(number).items():
            if key.startswith(("test/", "validation/")):
                split, group, metric = key.split("/")
                metrics.setdefault(split, {}).setdefault(group, {})[metric] = value
        reasons, models, baseline = ["Its page gives the reasons."], {tags["model"]: metrics}, {}
    violations = {"champion": reasons} if tags["verdict"] == Action.REFUSED else {}
    return GateRecord(violations=violations, models=models, baseline=baseline, report=report)
