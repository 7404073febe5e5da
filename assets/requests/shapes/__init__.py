"""The four shapes of log, each of which yields the same `requests` table.

A shape's module has `build_requests(tables)` for the whole log, and
`build_scoring_requests(tables, rows)` for numbered rows that a user wants scored.
"""

from types import ModuleType

from assets.config.dataset import Shape

from . import events, impressions, joined, sessions

SHAPES: dict[Shape, ModuleType] = {
    "impressions": impressions,
    "joined": joined,
    "events": events,
    "sessions": sessions,
}
