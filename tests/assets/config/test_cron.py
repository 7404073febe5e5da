import dagster as dg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from assets.config.cron import validate_cron

DEFAULT_FIELDS = ["0", "2", "*", "*", "*"]
ATOMS = st.sampled_from(
    [
        "*",
        "0",
        "1",
        "2",
        "5",
        "7",
        "07",
        "12",
        "30",
        "31",
        "59",
        "60",
        "L",
        "LW",
        "feb",
        "SUN",
        "sat",
    ]
)
FIELDS = st.recursive(
    ATOMS, lambda parts: st.tuples(parts, st.sampled_from(",-/#"), parts).map("".join), max_leaves=4
)


def build_schedule(expression):
    """Raise if Dagster rejects `expression`."""
    return dg.ScheduleDefinition(name="schedule", job_name="job", cron_schedule=expression)


@pytest.mark.parametrize(
    "expression",
    [
        "0 2 * * *",
        "*/15 0-6,22 1 jan-mar MON-FRI",
        "0 2 L * *",
        "0 2 29 2 *",
        "0 2 * * 7",
        "0 2 * * mon#2",
        *("@hourly", "@daily", "@midnight", "@weekly", "@monthly", "@yearly", "@annually"),
    ],
)
def test_valid_expression_is_accepted_here_and_by_dagster(expression):
    assert build_schedule(validate_cron(expression)).cron_schedule == expression


@pytest.mark.parametrize(
    "expression",
    ["2:00", "", "0 2 * *", "0 0 2 * * *", "60 2 * * *", "0 2 30 2 *", "0 2 30 2 1", "@reboot"],
)
def test_invalid_expression_is_rejected(expression):
    with pytest.raises(ValueError, match="must be a cron expression"):
        validate_cron(expression)


@settings(max_examples=1000)
@given(st.dictionaries(st.integers(0, 4), FIELDS, min_size=1, max_size=2))
def test_dagster_accepts_every_accepted_expression(overrides):
    fields = [overrides.get(index, default) for index, default in enumerate(DEFAULT_FIELDS)]
    try:
        expression = validate_cron(" ".join(fields))
    except ValueError:
        return
    build_schedule(expression)
