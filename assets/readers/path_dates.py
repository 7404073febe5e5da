"""Finding the date in a file's path, such as `catalogue_2027-01-03.csv`."""

import datetime
import re
from contextlib import suppress

_YEAR = r"(?P<year>19[7-9]\d|20\d\d)"
_DATE_PATTERNS = (
    re.compile(rf"(?<!\d){_YEAR}(?P<mark>[-_./])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)(?!\d)"),
    re.compile(rf"(?<!\d){_YEAR}[-/](?P<month>\d\d)[-/](?P<day>\d\d)(?!\d)"),
    re.compile(rf"(?<!\d){_YEAR}年(?P<month>\d\d?)月(?P<day>\d\d?)(?!\d)"),
    re.compile(rf"year={_YEAR}/month=(?P<month>\d\d?)/day=(?P<day>\d\d?)(?!\d)"),
    # A compact date, optionally followed by HH, HHMM or HHMMSS.
    re.compile(
        rf"(?<!\d){_YEAR}(?P<month>\d\d)(?P<day>\d\d)(([01]\d|2[0-3])([0-5]\d){{0,2}})?(?!\d)"
    ),
)
_IDENTIFIER = re.compile(
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"  # A UUID.
    r"|(?<![a-z0-9])(?=\d*[a-f])[0-9a-f]{12,}(?![a-z0-9])"  # A hexadecimal hash.
    r"|(?<![a-z])(part|shard|chunk|tid|id)[-_=]?\d{5,}"
)


def find_path_date(name: str) -> datetime.date | None:
    """Return the last valid year-first date in the relative path `name`, or None.

    The last date is the most specific: a file's own date overrides its directory's.
    Dates such as `03-01-2027` are ambiguous, and are ignored.
    """
    text = _IDENTIFIER.sub("#", name.casefold().replace("\\", "/"))
    matches = [match for pattern in _DATE_PATTERNS for match in pattern.finditer(text)]
    for match in sorted(matches, key=re.Match.start, reverse=True):
        with suppress(ValueError):
            return datetime.date(int(match["year"]), int(match["month"]), int(match["day"]))
    return None
