"""The status at the top of a version's page in MLflow, rendered from the decision log."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from assets.reporting.markdown import escape_markdown
from assets.storage.decisions import Action, Decision, get_version_status, select_history

if TYPE_CHECKING:
    from ml.tracking.registry import Registry

SEPARATOR = "\n\n---\n\n"
"""The status is above it. The text below, which the user may edit, is left unchanged."""
_MAX_DECISIONS, _MAX_SUMMARY_LENGTH = 4, 300
_HEADLINES = {
    "champion": "This version is the champion.",
    "refused": "Refused.",
    "rolled back": "Rolled back.",
    "replaced": "Replaced.",
    "not evaluated": "Not evaluated.",
}


def publish_status(registry: Registry, version: int, decisions: Sequence[Decision]) -> None:
    """Rewrite the version's status tags and the top of its description."""
    history, status = select_history(decisions, version), get_version_status(decisions, version)
    tags = {"status": status}
    for decision in history:
        if decision.gate and decision.version == version:
            tags["verdict"] = decision.action.value
        elif decision.action == Action.OVERRIDDEN and decision.version == version:
            tags["override"] = decision.format_summary()[:_MAX_SUMMARY_LENGTH]
        elif decision.action == Action.ROLLED_BACK and decision.version != version:
            tags["rolled_back"] = decision.format_summary()
    registry.set_tags(version, tags)
    lines = [
        f"- {escape_markdown(decision.format_summary()[:_MAX_SUMMARY_LENGTH])}"
        for decision in reversed(history[-_MAX_DECISIONS:])
    ]
    body = (registry.get_version(version).description or "").split(SEPARATOR, 1)[-1]
    registry.set_description(
        version, "\n".join([f"**{_HEADLINES[status]}**", "", *lines]) + SEPARATOR + body
    )
