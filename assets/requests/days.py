"""The days of the `requests` table, read without the JVM."""

import datetime as dt
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from assets.storage.delta import REQUESTS, DeltaStore
from ml.errors import InputError


def count_daily_impressions(store: DeltaStore) -> dict[dt.date, int]:
    """Return the number of impressions on each day that has any, in order."""
    if not store.has_table(REQUESTS):
        raise InputError("There is no `requests` table yet. Run `gati ingest`.")
    counts: Counter[dt.date] = Counter()
    for batch in store.scan(REQUESTS, ["day", "label"]):
        sizes = pa.table({"day": batch["day"], "size": pc.list_value_length(batch["label"])})
        totals = sizes.group_by("day").aggregate([("size", "sum")]).to_pydict()
        counts.update(dict(zip(totals["day"], totals["size_sum"], strict=True)))
    return dict(sorted(counts.items()))
