"""Features derived from timestamps: cyclical encodings, windowed event counts and event ages."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..schema import CONTEXT, Feature, Schema, format_column_name
from . import lists

WINDOW_SECONDS = {"hour": 3_600, "day": 86_400, "week": 7 * 86_400}


def compute_time_features(requests: pa.RecordBatch, schema: Schema) -> dict[Feature, pa.Array]:
    """Derive the time features. Their field names start with `_`, which user fields cannot."""
    if schema.zone is None:
        return {}
    features = {}

    def add_feature(group: str, field: str, values: pa.Array | np.ndarray) -> None:
        features[Feature(group, f"_{field}", "numeric")] = pa.array(values)

    local_times = requests["time"].cast(pa.timestamp("s", schema.zone))
    for name, extract_component, period in [("hour", pc.hour, 24), ("weekday", pc.day_of_week, 7)]:
        angles = 2 * np.pi * lists.flatten_floats(extract_component(local_times)) / period
        add_feature(CONTEXT, f"{name}_sin", np.sin(angles))
        add_feature(CONTEXT, f"{name}_cos", np.cos(angles))

    request_times = lists.flatten_floats(requests["time"])
    for name in schema.histories:
        event_times = requests[format_column_name(name, "time")]
        segment_ids = lists.compute_segment_ids(lists.get_lengths(event_times))
        ages = np.maximum(request_times[segment_ids] - lists.flatten_floats(event_times), 0)
        add_feature(name, "age", lists.unflatten_like(event_times, np.log1p(ages).round(2)))
        has_missing_age = np.bincount(segment_ids[np.isnan(ages)], minlength=len(request_times)) > 0
        for window, seconds in WINDOW_SECONDS.items():
            event_counts = np.bincount(segment_ids[ages <= seconds], minlength=len(request_times))
            log_counts = np.where(has_missing_age, np.nan, np.log1p(event_counts))
            add_feature(CONTEXT, f"{name}_last_{window}", log_counts)
    return features
