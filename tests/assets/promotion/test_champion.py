"""`ChampionManager` on a real MLflow registry."""

import shutil
from pathlib import Path

import pytest

from assets.promotion.version_page import SEPARATOR
from assets.storage.decisions import Action, GateRecord, find_final_decision
from ml.errors import InputError
from ml.tracking.registry import Registry
from tests.support.registries import REFUSAL, promote_versions


@pytest.fixture
def manager(registry_project):
    """Versions 1, 2 and 3 were promoted in turn."""
    promote_versions(registry_project, 1, 2, 3)
    return registry_project.manager


def get_statuses(registry):
    return [registry.get_version(version).tags.get("status") for version in (1, 2, 3, 4)]


def test_promotion_moves_both_aliases_and_a_refusal_moves_none(manager):
    assert manager.record_gate_decision(4, REFUSAL, 3).action == Action.REFUSED
    assert manager.registry.get_aliases() == {"champion": 3, "previous": 2}
    assert get_statuses(manager.registry) == ["replaced", "replaced", "champion", "refused"]
    assert manager.registry.get_version(4).tags["verdict"] == "refused"


def test_verdict_against_a_former_champion_is_a_refusal_that_is_not_final(manager):
    decision = manager.record_gate_decision(4, GateRecord(), compared_champion=2)
    assert (decision.action, manager.registry.get_champion()) == (Action.REFUSED, 3)
    assert find_final_decision(manager.log.load(), 4) is None


def test_rollbacks_after_an_override_do_not_cycle(manager):
    manager.override(2, "a test")
    assert [manager.roll_back().version for _ in range(2)] == [3, 1]
    with pytest.raises(InputError, match="none to restore"):
        manager.roll_back()
    assert manager.registry.get_aliases() == {"champion": 1}


def test_rollback_skips_a_deleted_version(manager):
    manager.registry.client.delete_model_version("shop", "2")
    assert manager.roll_back().version == 1


def test_deleted_champion_can_be_replaced(manager):
    manager.registry.client.delete_model_version("shop", "3")
    assert manager.synchronize()[-1].action == Action.UNSET
    assert manager.record_gate_decision(4, GateRecord(), None).action == Action.PROMOTED
    assert manager.registry.get_aliases() == {"champion": 4, "previous": 2}


@pytest.mark.parametrize(
    ("version", "action", "aliases"),
    [
        (1, Action.ROLLED_BACK, {"champion": 1}),
        (4, Action.OVERRIDDEN, {"champion": 4, "previous": 3}),
        (None, Action.UNSET, {"previous": 3}),
    ],
)
def test_alias_change_in_mlflow_is_logged_once(manager, version, action, aliases):
    manager.registry.set_alias("champion", version)
    manager.synchronize()
    (decision,) = manager.synchronize()[3:]
    assert (decision.action, decision.champion) == (action, version)
    assert decision.actor == "a user of MLflow"
    assert manager.registry.get_aliases() == aliases


@pytest.mark.parametrize("alias", ["champion", "previous"])
def test_promotion_interrupted_before_an_alias_moves_is_completed(manager, monkeypatch, alias):
    set_alias = Registry.set_alias

    def interrupt(registry, name, version):
        if name == alias:
            raise KeyboardInterrupt
        set_alias(registry, name, version)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Registry, "set_alias", interrupt)
        manager.record_gate_decision(4, GateRecord(), 3)
    assert [decision.action for decision in manager.synchronize()] == [Action.PROMOTED] * 4
    assert manager.registry.get_aliases() == {"champion": 4, "previous": 3}
    assert get_statuses(manager.registry) == ["replaced", "replaced", "replaced", "champion"]


def test_override_needs_a_reason_and_a_version_that_loads(manager):
    with pytest.raises(InputError, match="--reason"):
        manager.override(4, " ")
    with pytest.raises(InputError, match="no version 9"):
        manager.override(9, "a test")
    shutil.rmtree(Path.from_uri(manager.registry.get_location(4)))
    with pytest.raises(InputError, match="Version 4 does not load"):
        manager.override(4, "a test")
    with pytest.raises(InputError, match="Version 2 does not load"):
        manager.roll_back()
    assert (len(manager.log.load()), manager.registry.get_champion()) == (3, 3)


def test_version_page_escapes_the_reason_retains_its_body_and_fits_postgresql(manager):
    manager.registry.set_description(4, f"{SEPARATOR}The operator's note. {'x' * 6000}")
    manager.override(4, "<b>[x](y)</b>")
    page = manager.registry.get_version(4).description
    assert page.startswith("**This version is the champion.**")
    assert "promoted by override" in page and "The operator's note." in page
    assert "<b>" not in page and "[x]" not in page
    assert len(page) <= 5000
