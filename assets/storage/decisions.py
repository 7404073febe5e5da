"""The decision log: the one record of promotions, refusals, overrides and rollbacks.

It is append-only. `gati status`, Dagster and the version pages display it. Quick to import.
"""

import datetime as dt
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from pydantic import Field

from ml.records import Record

from .database import open_transaction

_TABLE_DEFINITION = "decisions (id INTEGER PRIMARY KEY, value TEXT)"


class Action(StrEnum):
    PROMOTED = "promoted"
    REFUSED = "refused"
    OVERRIDDEN = "overridden"
    ROLLED_BACK = "rolled back"
    UNSET = "unset"
    """The `champion` alias was deleted in MLflow."""


class GateRecord(Record):
    """What the gate saw of one training run."""

    violations: dict[str, list[str]] = {}
    """For each rule, why it failed."""
    is_final: bool = True
    """False if an input was missing, so that the same version may be evaluated again."""
    models: dict[str, dict[str, Any]] = {}
    """The validation and test metrics of each model of the run."""
    baseline: dict[str, Any] = {}
    baseline_comparison: dict[str, Any] = {}
    """The challenger's `BaselineComparison` in each age group."""
    report: str | None = None
    """A path within the data set's directory."""

    @property
    def reasons(self) -> list[str]:
        return [reason for reasons in self.violations.values() for reason in reasons]


class Decision(Record):
    action: Action
    version: int
    """The version that was evaluated, forced, restored or unset."""
    model: str | None = None
    day: dt.date | None = None
    """The test day of `version`."""
    previous_champion: int | None = None
    time: dt.datetime = Field(default_factory=lambda: dt.datetime.now(dt.UTC))
    actor: str = "the gate"
    reason: str = ""
    gate: GateRecord | None = None

    @property
    def champion(self) -> int | None:
        """The champion after this decision."""
        if self.action == Action.REFUSED:
            return self.previous_champion
        return None if self.action == Action.UNSET else self.version

    def format_summary(self) -> str:
        previous = f"version {self.previous_champion}" if self.previous_champion else "no champion"
        summaries = {
            Action.PROMOTED: f"Version {self.version} was promoted",
            Action.REFUSED: f"Version {self.version} was refused",
            Action.OVERRIDDEN: f"Version {self.version} was promoted by override",
            Action.ROLLED_BACK: f"Rolled back from {previous} to version {self.version}",
            Action.UNSET: f"The champion alias was removed from version {self.version}",
        }
        reason = f": {self.reason}" if self.reason else ""
        return f"{summaries[self.action]} on {self.time:%Y-%m-%d %H:%M} UTC by {self.actor}{reason}"


@dataclass(frozen=True)
class DecisionLog:
    path: Path

    def load(self) -> list[Decision]:
        """Return all decisions, oldest first."""
        if not self.path.exists():
            return []
        with open_transaction(self.path, _TABLE_DEFINITION) as connection:
            rows = connection.execute("SELECT value FROM decisions ORDER BY id").fetchall()
        return [Decision.model_validate_json(value) for (value,) in rows]

    def append(self, decisions: Iterable[Decision]) -> None:
        rows = [(decision.model_dump_json(),) for decision in decisions]
        with open_transaction(self.path, _TABLE_DEFINITION) as connection:
            connection.executemany("INSERT INTO decisions (value) VALUES (?)", rows)


def get_champion(decisions: Sequence[Decision]) -> int | None:
    return decisions[-1].champion if decisions else None


def get_champion_stack(decisions: Iterable[Decision]) -> list[int]:
    """Return the champions that rollbacks pass through, oldest first. None occurs twice."""
    stack: list[int] = []
    for decision in decisions:
        if decision.action == Action.ROLLED_BACK and decision.version in stack:
            del stack[stack.index(decision.version) + 1 :]
        elif decision.action not in (Action.REFUSED, Action.UNSET):
            stack = [
                *(version for version in stack if version != decision.version),
                decision.version,
            ]
    return stack


def find_gate_decision(decisions: Sequence[Decision], version: int | None) -> Decision | None:
    """Return the gate's latest verdict on `version`."""
    return next(
        (decision for decision in decisions[::-1] if decision.version == version and decision.gate),
        None,
    )


def find_final_decision(decisions: Sequence[Decision], version: int) -> Decision | None:
    """Return the gate's verdict on `version` if it stands, so that it is not evaluated again."""
    decision = find_gate_decision(decisions, version)
    if (
        decision
        and decision.gate
        and (decision.gate.is_final or get_champion(decisions) == version)
    ):
        return decision
    return None


def select_history(decisions: Iterable[Decision], version: int) -> list[Decision]:
    """Return the decisions that changed the status of `version`."""
    return [
        decision
        for decision in decisions
        if decision.version == version
        or (decision.previous_champion == version and decision.action != Action.REFUSED)
    ]


def get_version_status(decisions: Sequence[Decision], version: int) -> str:
    """Return `champion`, `refused`, `rolled back`, `replaced` or `not evaluated`."""
    if version == get_champion(decisions):
        return "champion"
    if not (history := select_history(decisions, version)):
        return "not evaluated"
    if history[-1].action in (Action.REFUSED, Action.ROLLED_BACK):
        return history[-1].action.value
    return "replaced"
