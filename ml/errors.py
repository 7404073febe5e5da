"""Exceptions that callers handle."""


class InputError(ValueError):
    """Invalid input or usage. The message states the cause and the fix; no traceback is shown."""


class ScoringError(Exception):
    """A model cannot be loaded, or cannot score the requested rows."""
