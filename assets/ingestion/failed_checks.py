"""Tracing a failed data check to the files that caused it."""

import copy
import datetime as dt
from collections.abc import Set

from .manifest import Manifest, ManifestStore, Status


def record_check_result(
    manifest: Manifest, table: str, checked_table: str, days: Set[dt.date], has_passed: bool
) -> Manifest:
    """Mark the sources of `table` that explain a failed click rate on `days`, or clear the marks.

    Only a source whose own click rate was out of bounds when it arrived is marked, so a mistaken
    setting cannot mark files that were sound. Removing a marked file withdraws it.
    """
    updated = []
    for source in manifest.select_sources(Status.ACCEPTED, table):
        checked_days = days & source.statistics.days.keys()
        if not checked_days:
            continue
        is_cause = source.is_present and checked_days <= set(
            source.statistics.click_rate_outlier_days
        )
        if has_passed and source.failed_check == checked_table:
            updated.append(copy.replace(source, failed_check=None))
        elif not has_passed and is_cause:
            updated.append(copy.replace(source, failed_check=checked_table))
    return manifest.update_sources(updated)


def record_click_rate_check(
    manifests: ManifestStore,
    dataset: str,
    checked_table: str,
    passed_days: Set[dt.date],
    failed_days: Set[dt.date],
) -> str:
    """Mark the files that explain `failed_days`, and return the remedy for the error message."""
    manifest = manifests.load()
    for days, has_passed in ((passed_days, True), (failed_days, False)):
        manifest = record_check_result(manifest, "impressions", checked_table, days, has_passed)
    sources = manifests.commit(manifest).select_sources(Status.ACCEPTED)
    if names := sorted(source.name for source in sources if source.failed_check == checked_table):
        return f"The cause is in {', '.join(names[:5])}. Correct or remove the file."
    return f"`gati sources {dataset}` lists the files, and `gati withdraw` removes one."
