"""Changing the champion, and keeping the registry and the decision log consistent.

A decision is appended to the log and then applied to the registry. `synchronize` completes one
that was interrupted, and logs a change of alias that was made in MLflow.
"""

import copy
import datetime as dt
import getpass
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from assets.storage.decisions import (
    Action,
    Decision,
    DecisionLog,
    GateRecord,
    get_champion,
    get_champion_stack,
)
from assets.storage.home import Home
from assets.storage.mlflow import open_registry
from ml.errors import InputError
from ml.records import Record

from .version_page import publish_status

if TYPE_CHECKING:
    from ml.tracking.registry import Registry


class RegistrySyncState(Record):
    applied_count: int = 0
    """The number of decisions that the registry reflects."""
    database_stat: tuple[int, int] | None = None
    """The size and modification time of MLflow's SQLite file when `applied_count` was verified."""


@dataclass(frozen=True)
class ChampionManager:
    home: Home
    dataset: str

    @cached_property
    def registry(self) -> Registry:
        return open_registry(self.home, self.dataset)

    @property
    def log(self) -> DecisionLog:
        return DecisionLog(self.home.get_directory(self.dataset).decisions)

    def synchronize(self) -> list[Decision]:
        """Reconcile the log with the registry, and return all decisions.

        MLflow is not imported if its SQLite file is unchanged.
        """
        decisions, stat = self.log.load(), self._get_database_stat()
        sync_state = RegistrySyncState(applied_count=len(decisions), database_stat=stat)
        if not self.home.platform.mlflow_database and stat is None:
            return decisions
        if stat and sync_state == RegistrySyncState.load_if_exists(self._sync_state_path):
            return decisions
        with self._open_transaction() as decisions:
            return decisions

    def record_gate_decision(
        self, version: int, gate: GateRecord, compared_champion: int | None
    ) -> Decision:
        """Promote `version` unless `gate` has a violation or the champion has changed since."""
        with self._open_transaction() as decisions:
            if get_champion(decisions) != compared_champion:
                reason = (
                    f"The champion changed from version {compared_champion} to "
                    f"{get_champion(decisions)} after the comparison. Materialize `gate` again."
                )
                violations = gate.violations | {"champion": [reason]}
                gate = copy.replace(gate, violations=violations, is_final=False)
            action = Action.REFUSED if gate.reasons else Action.PROMOTED
            return self._commit(action, version, gate=gate)

    def override(self, version: int, reason: str) -> Decision:
        if not reason.strip():
            raise InputError("An override is recorded with its reason. Give one with --reason.")
        self._require_loadable(version)
        with self._open_transaction():
            return self._commit(Action.OVERRIDDEN, version, actor=getpass.getuser(), reason=reason)

    def roll_back(self) -> Decision:
        """Restore the champion before the current one. A second call goes one further back."""
        with self._open_transaction() as decisions:
            current = self.registry.require_champion()
            if (version := self._find_previous_champion(decisions)) is None:
                raise InputError(
                    f"Version {current} replaced no champion, so there is none to restore."
                )
            self._require_loadable(version)
            return self._commit(Action.ROLLED_BACK, version, actor=getpass.getuser())

    @contextmanager
    def _open_transaction(self) -> Iterator[list[Decision]]:
        """Lock the log, and yield its decisions once the registry agrees with them."""
        self.log.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.log.path.with_suffix(".lock")):
            self._apply_pending()
            decisions, champion = self.log.load(), self.registry.get_champion()
            logged_champion = get_champion(decisions)
            if champion is None and logged_champion is not None:
                self._commit(Action.UNSET, logged_champion, actor="a user of MLflow")
            elif champion is not None and champion != logged_champion:
                is_earlier = champion in get_champion_stack(decisions)[:-1]
                action = Action.ROLLED_BACK if is_earlier else Action.OVERRIDDEN
                self._commit(action, champion, actor="a user of MLflow")
            yield self.log.load()

    def _commit(self, action: Action, version: int, **fields: Any) -> Decision:
        tags = {} if action == Action.UNSET else self.registry.get_version(version).tags
        decision = Decision(
            action=action,
            version=version,
            model=tags.get("model"),
            day=parse_day_tag(tags),
            previous_champion=get_champion(self.log.load()),
            **fields,
        )
        self.log.append([decision])
        self._apply_pending()
        return decision

    def _apply_pending(self) -> None:
        from ml.tracking.registry import CHAMPION, PREVIOUS

        decisions = self.log.load()
        sync_state = RegistrySyncState.load_if_exists(self._sync_state_path) or RegistrySyncState()
        if pending := decisions[sync_state.applied_count :]:
            versions = set(self.registry.list_versions())
            if any(decision.action != Action.REFUSED for decision in pending):
                champion = get_champion(decisions)
                self.registry.set_alias(CHAMPION, champion if champion in versions else None)
                self.registry.set_alias(PREVIOUS, self._find_previous_champion(decisions))
            affected = {decision.version for decision in pending}
            affected |= {decision.previous_champion or 0 for decision in pending}
            for version in sorted(affected & versions):
                publish_status(self.registry, version, decisions)
        stat = self._get_database_stat()
        RegistrySyncState(applied_count=len(decisions), database_stat=stat).save(
            self._sync_state_path
        )

    def _find_previous_champion(self, decisions: list[Decision]) -> int | None:
        candidates = set(self.registry.list_versions()) - {get_champion(decisions)}
        stack = get_champion_stack(decisions)
        return next((version for version in reversed(stack) if version in candidates), None)

    def _require_loadable(self, version: int) -> None:
        from ml.serving.rescore import load_served_model

        self.registry.get_version(version)
        try:
            load_served_model(self.registry.get_location(version))
        except Exception as error:
            raise InputError(
                f"Version {version} does not load, so it cannot be champion: {error}"
            ) from None

    def _get_database_stat(self) -> tuple[int, int] | None:
        if self.home.platform.mlflow_database or not self.home.mlflow_file.exists():
            return None
        stat = self.home.mlflow_file.stat()
        return stat.st_size, stat.st_mtime_ns

    @property
    def _sync_state_path(self) -> Path:
        return self.log.path.with_name("registry_sync.json")


def parse_day_tag(tags: dict[str, str]) -> dt.date | None:
    """Return a version's test day, or None if it was trained without times."""
    day = tags.get("day", "None")
    return None if day == "None" else dt.date.fromisoformat(day)
