"""How a run ended, and the record of the last training run. Quick to import."""

import datetime as dt
from enum import StrEnum

from ml.records import Record

OUTCOME_TAG = "gati/outcome"
TRAINING_TAG = "gati/training"
"""Marks a run whose failure is a training run's, even if it happens while ingesting."""


class RunOutcome(StrEnum):
    PROMOTED = "promoted"
    REFUSED = "refused"
    DATA_CHECK = "data check"
    BAD_INPUT = "bad input"
    CRASH = "crash"
    NO_DATA = "no data"
    """The nightly schedule found nothing new, so it started no run."""


FAILURES = (RunOutcome.DATA_CHECK, RunOutcome.BAD_INPUT, RunOutcome.CRASH)


class TrainingRun(Record):
    """The verdict is not here: the decision log has it under `version`."""

    dagster_run: str
    day: dt.date | None = None
    version: int | None = None
    failure: RunOutcome | None = None
    errors: list[str] = []
    notes: list[str] = []
