import pytest
from hypothesis import given
from hypothesis import strategies as st

from assets.storage.decisions import (
    Action,
    Decision,
    DecisionLog,
    GateRecord,
    find_final_decision,
    get_champion,
    get_champion_stack,
    get_version_status,
)

PROMOTED, REFUSED, OVERRIDDEN = Action.PROMOTED, Action.REFUSED, Action.OVERRIDDEN
ROLLED_BACK, UNSET = Action.ROLLED_BACK, Action.UNSET


def append_decision(decisions, action, version, **fields):
    if action in (PROMOTED, REFUSED):
        fields.setdefault("gate", GateRecord())
    champion = get_champion(decisions)
    decisions.append(Decision(action=action, version=version, previous_champion=champion, **fields))


def build_decisions(*entries):
    decisions = []
    for action, version in entries:
        append_decision(decisions, action, version)
    return decisions


def test_log_returns_what_was_appended_in_order(tmp_path):
    log = DecisionLog(tmp_path / "new #1?" / "decisions.db")
    assert log.load() == []
    assert not log.path.exists()
    decisions = build_decisions((PROMOTED, 1), (REFUSED, 2), (OVERRIDDEN, 2))
    log.append(decisions[:2])
    log.append(decisions[2:])
    assert DecisionLog(log.path).load() == decisions


@pytest.mark.parametrize(
    ("last_entry", "champion", "statuses"),
    [
        ((PROMOTED, 3), 3, ["replaced", "replaced", "champion"]),
        ((REFUSED, 3), 2, ["replaced", "champion", "refused"]),
        ((OVERRIDDEN, 1), 1, ["champion", "replaced", "not evaluated"]),
        ((ROLLED_BACK, 1), 1, ["champion", "rolled back", "not evaluated"]),
        ((UNSET, 2), None, ["replaced", "replaced", "not evaluated"]),
    ],
)
def test_champion_and_statuses_follow_the_last_decision(last_entry, champion, statuses):
    decisions = build_decisions((PROMOTED, 1), (PROMOTED, 2), last_entry)
    assert get_champion(decisions) == champion
    assert [get_version_status(decisions, version) for version in (1, 2, 3)] == statuses


def test_only_a_final_verdict_or_the_champions_is_not_evaluated_again():
    decisions = build_decisions((REFUSED, 1))
    append_decision(decisions, REFUSED, 2, gate=GateRecord(is_final=False))
    assert find_final_decision(decisions, 1) == decisions[0]
    assert find_final_decision(decisions, 2) is None
    append_decision(decisions, OVERRIDDEN, 2)
    assert find_final_decision(decisions, 2) == decisions[1]


@given(st.lists(st.tuples(st.sampled_from(Action), st.integers(1, 5)), max_size=25))
def test_rollbacks_visit_each_earlier_champion_once_newest_first(operations):
    decisions, promotion_indices = [], {}
    for index, (action, version) in enumerate(operations):
        champion = get_champion(decisions)
        if action in (PROMOTED, OVERRIDDEN):
            promotion_indices[version] = index
        elif action == UNSET:
            version = champion
        elif action == ROLLED_BACK and champion and len(promotion_indices) > 1:
            del promotion_indices[champion]
            version = max(promotion_indices, key=promotion_indices.get)
        elif action == ROLLED_BACK:
            version = None
        if version:
            append_decision(decisions, action, version)

    expected = sorted(promotion_indices, key=promotion_indices.get)
    assert get_champion_stack(decisions) == expected
    while len(expected) > 1:
        expected.pop()
        append_decision(decisions, ROLLED_BACK, expected[-1])
        assert (get_champion_stack(decisions), get_champion(decisions)) == (expected, expected[-1])
