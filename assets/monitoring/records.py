"""The stored result of monitoring one day. Quick to import."""

import datetime as dt

from ml.records import Record


class MonitoringRecord(Record):
    """The keys appear in `gati status --json`."""

    version: int | None
    """The champion that was monitored."""
    day: dt.date | None
    evaluated: bool
    in_sample: bool
    warnings: list[str]

    def format_summary(self) -> str:
        if self.version is None:
            return "There was no champion to monitor."
        subject = f"Version {self.version} on {self.day or 'the test rows'}"
        if self.in_sample:
            subject += ", in-sample"
        if not self.evaluated:
            return f"{subject}: too few clicks to monitor."
        count = len(self.warnings)
        return f"{subject}: {count or 'no'} monitoring warning{'' if count == 1 else 's'}."
