"""The decision log as Dagster shows it, on the partitions of the `champion` asset."""

import uuid
from collections.abc import Sequence
from typing import Any

import dagster as dg

from assets.reporting.markdown import escape_markdown
from assets.storage.decisions import (
    Action,
    Decision,
    find_gate_decision,
    get_champion,
    get_version_status,
)

from .definitions import DatasetDefinitions
from .links import link_file, link_model_version
from .steps import SUMMARY

_DECISION_COUNT_KEY = "decisions"
_MAX_LISTED_DAYS = 60


def describe_version(dataset: str, version: int, decisions: Sequence[Decision]) -> dict[str, Any]:
    """Return the metadata of a materialization of `champion` that is about `version`."""
    status, champion = get_version_status(decisions, version), get_champion(decisions)
    decision = find_gate_decision(decisions, version)
    verdict = status
    if status in ("champion", "replaced"):
        verdict = "promoted" if decision and decision.action == Action.PROMOTED else "overridden"
    summary = f"version {version} {verdict}"
    if champion != version:
        summary += f"; the champion is version {champion}" if champion else "; there is no champion"
    elif decisions[-1].action == Action.ROLLED_BACK:
        summary = f"rolled back from version {decisions[-1].previous_champion} to version {version}"
    metadata: dict[str, Any] = {
        SUMMARY: summary,
        "verdict": verdict,
        "champion": champion,
        "days": dg.MetadataValue.md(_format_days(decisions)),
        "version": link_model_version(dataset, version),
        _DECISION_COUNT_KEY: len(decisions),
    }
    if decision and decision.gate and decision.gate.report:
        metadata["report"] = link_file(dataset, decision.gate.report)
    if decision and decision.gate and decision.gate.reasons:
        metadata["reasons"] = " ".join(decision.gate.reasons)
    return metadata


def report_decisions(
    dataset: DatasetDefinitions,
    instance: dg.DagsterInstance,
    decisions: Sequence[Decision],
    run_id: str | None = None,
) -> None:
    """Report the decisions that Dagster has not shown, on the days of the versions they affect.

    `run_id` is the calling run. Dagster accepts only one result of a check for each partition
    without a run id, so a caller that has none gets a new one.
    """
    run_id = run_id or str(uuid.uuid4())
    key = dataset.get_key("champion")
    event = instance.get_latest_materialization_event(key)
    metadata = event.asset_materialization.metadata if event and event.asset_materialization else {}
    count = metadata[_DECISION_COUNT_KEY].value if _DECISION_COUNT_KEY in metadata else 0
    pending = decisions[int(str(count)) :]
    versions = [
        version
        for decision in pending
        for version in (decision.previous_champion, decision.version)
        if version and (version == decision.version or not decision.gate)
    ]
    days = {decision.version: decision.day for decision in decisions}
    dataset.add_days(instance, (days[version] for version in versions))
    # Each version once, at its last position, so that the newest decision is the latest event.
    for version in reversed(dict.fromkeys(reversed(versions))):
        metadata = describe_version(dataset.name, version, decisions)
        partition = dataset.get_partition_key(days[version])
        instance.report_runless_asset_event(
            dg.AssetMaterialization(key, metadata[SUMMARY], metadata, partition)
        )
        evaluation = dg.AssetCheckEvaluation(
            key,
            "promoted",
            passed=metadata["verdict"] in ("promoted", "overridden"),
            description=metadata[SUMMARY],
            partition=partition,
        )
        event_type = dg.DagsterEventType.ASSET_CHECK_EVALUATION.value
        instance.report_dagster_event(
            dg.DagsterEvent(event_type, job_name="", event_specific_data=evaluation), run_id
        )


def _format_days(decisions: Sequence[Decision]) -> str:
    """Return a Markdown table of the evaluated versions, newest day first."""
    evaluated = {decision.version: decision for decision in decisions if decision.gate}
    lines = ["| Day | Version | Model | Verdict | Current status |", "|---|---|---|---|---|"]
    ordered = sorted(
        evaluated.values(), key=lambda entry: (str(entry.day), entry.version), reverse=True
    )
    for decision in ordered[:_MAX_LISTED_DAYS]:
        status = get_version_status(decisions, decision.version)
        values = (decision.day or "all", decision.version, decision.model, decision.action, status)
        lines.append(f"| {' | '.join(escape_markdown(str(value)) for value in values)} |")
    return "\n".join(lines)
