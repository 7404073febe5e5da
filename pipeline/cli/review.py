"""The commands that show and change the champion: `status`, `rollback` and `promote`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from assets.ingestion.manifest import ManifestStore, Status
from assets.ingestion.row_counts import count_all_rows
from assets.monitoring.records import MonitoringRecord
from assets.orchestration.outcomes import TrainingRun
from assets.promotion.champion import ChampionManager
from assets.storage.decisions import (
    Action,
    Decision,
    DecisionLog,
    GateRecord,
    find_gate_decision,
    get_champion,
)
from assets.storage.delta import DeltaStore
from assets.storage.home import Home
from pipeline.home import open_home

from .execution import JobRunner
from .options import DEFAULT_HOME, HomeOption, OptionalDatasetArgument, select_existing_dataset
from .output import redirect_output_to_log, stdout
from .summary import print_metrics, print_monitoring_warnings, print_training_run


def status(
    dataset: OptionalDatasetArgument = None,
    home_path: HomeOption = DEFAULT_HOME,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON and nothing else.")] = False,
) -> None:
    """Show the champion with its metrics, and the last run's verdict.

    Example: gati status taobao-ads --json
    """
    home = open_home(home_path)
    name = home.resolve_dataset(dataset)[0] if dataset else _find_latest_dataset(home)
    decisions, run = [], None
    if name in home.list_datasets():
        decisions = ChampionManager(home, name).synchronize()
        run = TrainingRun.load_if_exists(home.get_directory(name).last_run)
    if as_json:
        print(json.dumps(_build_status(home, name, decisions, run), indent=2))
    elif name is None or name not in home.list_datasets():
        stdout.print(
            f"{home.path} has no runs{f' of {name}' if name else ''} yet. `gati run` makes one."
        )
    else:
        _print_status(home, name, decisions, run)


def rollback(dataset: OptionalDatasetArgument = None, home: HomeOption = DEFAULT_HOME) -> None:
    """Restore the champion that the current one replaced.

    Example: gati rollback taobao-ads
    """
    decision = _change_champion(dataset, home, "rollback")
    stdout.print(
        f"Version {decision.version} is the champion again, in place of version "
        f"{decision.previous_champion}."
    )


def promote(
    arguments: Annotated[
        list[str],
        typer.Argument(
            metavar="[DATASET] VERSION", help="The data set is needed if the home has several."
        ),
    ],
    reason: Annotated[str, typer.Option(help="Why. It is recorded on the version's page.")],
    home: HomeOption = DEFAULT_HOME,
) -> None:
    """Make a version the champion whatever the gate's verdict, provided that it loads.

    Example: gati promote 7 --reason "The champion reads a column that was retired"
    """
    *datasets, version = arguments
    if len(datasets) > 1 or not version.isdecimal():
        raise typer.BadParameter("give a version's number, after the data set if one is needed")
    op_config = {"version": int(version), "reason": reason}
    _change_champion(next(iter(datasets), None), home, "override", op_config)
    stdout.print(f"Version {version} is the champion.")


def _change_champion(
    dataset: str | None, home: Path, job_name: str, op_config: dict[str, Any] | None = None
) -> Decision:
    selection = select_existing_dataset(dataset, home)
    with redirect_output_to_log(selection.home) as log_path:
        JobRunner(selection, log_path).run(job_name, has_run_resource=False, op_config=op_config)
    return DecisionLog(selection.directory.decisions).load()[-1]


def _find_latest_dataset(home: Home) -> str | None:
    def get_modification_time(name: str) -> int:
        path = home.get_directory(name).last_run
        return path.stat().st_mtime_ns if path.exists() else 0

    return max(home.list_datasets(), key=get_modification_time, default=None)


def _load_monitoring(home: Home, name: str, run: TrainingRun) -> MonitoringRecord | None:
    if run.version is None:
        return None
    return MonitoringRecord.load_if_exists(
        home.get_directory(name).get_monitoring_path(run.version)
    )


def _build_status(
    home: Home, name: str | None, decisions: list[Decision], run: TrainingRun | None
) -> dict[str, Any]:
    champion = last_run = None
    if version := get_champion(decisions):
        model = next(entry.model for entry in decisions if entry.version == version)
        champion = {"version": version, "model": model}
    if name and run:
        decision, directory = find_gate_decision(decisions, run.version), home.get_directory(name)
        gate = decision.gate if decision and decision.gate else GateRecord()
        row_counts = count_all_rows(
            DeltaStore(home.get_lake_uri(name)), ManifestStore(directory.manifest)
        )
        monitoring = _load_monitoring(home, name, run)
        stopped_verdict = Action.REFUSED if run.failure else None
        last_run = {
            "dagster_run": run.dagster_run,
            "day": str(run.day) if run.day else None,
            "challenger": decision.model if decision else None,
            "version": run.version,
            "verdict": decision.action if decision else stopped_verdict,
            "stopped_by": run.failure,
            "reasons": gate.reasons + run.errors,
            "notes": run.notes,
            "rows": {table: counts.model_dump() for table, counts in row_counts.items()},
            "models": gate.models,
            "baseline": gate.baseline,
            "baseline_comparison": gate.baseline_comparison,
            "monitoring": monitoring.model_dump(mode="json") if monitoring else None,
            "report": str(directory.path / gate.report) if gate.report else None,
        }
    history = [entry.model_dump(mode="json", exclude={"gate"}) for entry in decisions]
    result = {"dataset": name, "champion": champion, "last_run": last_run}
    return result | {"decisions": history} if history else result


def _print_status(
    home: Home, name: str, decisions: list[Decision], run: TrainingRun | None
) -> None:
    version = get_champion(decisions)
    champion = find_gate_decision(decisions, version)
    if version is None:
        stdout.print(f"{name}: there is no champion yet.", style="bold")
    else:
        model = next(entry.model for entry in decisions if entry.version == version)
        day = f", tested on {champion.day}" if champion and champion.day else ""
        stdout.print(f"{name}: the champion is version {version} ({model}){day}.", style="bold")
    changes = [entry for entry in decisions if entry.action != Action.REFUSED]
    if changes and changes[-1].action != Action.PROMOTED:
        stdout.print(f"{changes[-1].format_summary()}.", style="yellow")
    if champion:
        print_metrics(champion)
    if run:
        decision = find_gate_decision(decisions, run.version)
        if decision != champion or decision is None:
            stdout.print("The last training run:", style="bold")
            if decision:
                print_metrics(decision)
        print_training_run(run, decision)
        print_monitoring_warnings(_load_monitoring(home, name, run))
    manifest = ManifestStore(home.get_directory(name).manifest).load()
    if refused := manifest.select_sources(Status.REFUSED):
        stdout.print(f"{refused[0].name} was refused: see `gati sources {name}`.", style="red")
    if other_names := [other for other in home.list_datasets() if other != name]:
        stdout.print(f"Also in this home: {', '.join(other_names)}.", style="dim")
