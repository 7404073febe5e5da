"""Validation of cron expressions, without the cost of importing Dagster."""

import datetime as dt
import re
from typing import Annotated

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator

_ALIASES = {"@hourly", "@daily", "@midnight", "@weekly", "@monthly", "@yearly", "@annually"}
# cronsim also accepts seconds, `LW`, `5L` and lists that contain `#`, which Dagster does not.
_TERM = r"(\*|(\d+|[a-z]{3})(-(\d+|[a-z]{3}))?)(/\d+)?"
_FIELD = rf"{_TERM}(,{_TERM})*"
_PORTABLE_SYNTAX = re.compile(
    rf"{_FIELD} {_FIELD} ({_FIELD}|l) {_FIELD} ({_FIELD}|(\d|[a-z]{{3}})#\d)", re.IGNORECASE
)


def validate_cron(expression: str) -> str:
    """Return `expression` with single spaces. Raise `ValueError` unless Dagster can schedule it."""
    expression = " ".join(expression.split())
    if expression in _ALIASES:
        return expression
    message = "must be a cron expression (minute hour day month weekday), such as '0 2 * * *'"
    if not _PORTABLE_SYNTAX.fullmatch(expression):
        raise ValueError(message)
    without_weekday = f"{expression.rpartition(' ')[0]} *"
    try:
        CronSim(expression, dt.datetime.now())
        # Dagster rejects February 30 even if a weekday is given as an alternative.
        CronSim(without_weekday, dt.datetime.now())
    except CronSimError as error:
        raise ValueError(f"{message}: {str(error).lower()}") from None
    return expression


CronExpression = Annotated[str, AfterValidator(validate_cron)]
