"""A version's accuracy on one day's scores, and that day's drift from its training data.

Everything about the version comes from the registry, so any version can be monitored.
"""

import datetime as dt

import mlflow
import pyarrow as pa

from assets.config.dataset import DatasetConfig
from assets.ingestion.parsing import get_midnight
from assets.requests.days import count_daily_impressions
from assets.storage.delta import REQUESTS, SCORES, DeltaStore, format_in_condition
from expectations import monitoring
from expectations.gate_metrics import compute_group_metrics
from ml.data.feature_store import cast_view_types
from ml.encoding import lists
from ml.encoding.encoder import Encoder
from ml.schema import ALL, Schema
from ml.serving.raw_values import parse_requests
from ml.tracking.registry import Registry

_SAMPLE_SIZE = 50_000
_SCORE_COLUMNS = ["user_key", "age_group", "label", "click_probability"]


def check_day(
    store: DeltaStore, registry: Registry, config: DatasetConfig, version: int, day: dt.date
) -> dict[str, monitoring.MonitoringResult]:
    """Check the `scores` of `day`. Return no results if they are too few."""
    condition = format_in_condition("day", [day])
    scores = cast_view_types(store.scan(SCORES, _SCORE_COLUMNS, condition).read_all()).to_pandas()
    groups = compute_group_metrics(scores.rename(columns={"click_probability": "score"}))
    if groups[ALL].positive_user_count < config.gate.min_clickers:
        return {}
    logged_metrics = registry.get_metrics(version)
    test_aucs = {name: logged_metrics.get(f"test/{name}/auc") for name in groups}
    results = monitoring.check_performance(groups, test_aucs, config.gate, config.monitoring)

    encoder_uri = f"{registry.get_location(version)}/artifacts/scorer/encoder.json"
    encoder = Encoder.model_validate_json(mlflow.artifacts.load_text(encoder_uri))
    encoder = monitoring.select_monitored_features(encoder)
    tags, schema = registry.get_version(version).tags, encoder.requests
    previous_days = [other for other in count_daily_impressions(store) if other < day][-1:]
    training, current = (
        _sample_requests(store, schema, rows) for rows in (_get_training_condition(tags), condition)
    )
    if not (len(training) and len(current)):
        return results
    samples = monitoring.RequestSamples(
        training=training,
        validation=_sample_requests(store, schema, _get_validation_condition(tags)),
        previous_day=_sample_requests(store, schema, format_in_condition("day", previous_days)),
        current=current,
    )
    return results | monitoring.check_drift(
        encoder,
        samples,
        float(lists.flatten_floats(training["label"]).mean()),
        float(scores["label"].mean()),
        config.monitoring,
    )


def is_in_sample(tags: dict[str, str], day: dt.date | None, zone: str) -> bool:
    """Return whether the version with `tags` was trained or calibrated on `day`, or after it."""
    return day is not None and get_midnight(day, zone) < int(tags.get("test_from", 0))


def _get_training_condition(tags: dict[str, str]) -> str:
    """Without the tag `training_rows`, all rows before the version's test split count."""
    test_from = int(tags.get("test_from", 0))
    return tags.get("training_rows", f"time < {test_from}" if test_from else "NOT holdout")


def _get_validation_condition(tags: dict[str, str]) -> str:
    """Without the tag `validation_rows`, use the 24 hours before the test split, or fold 0."""
    test_from = int(tags.get("test_from", 0))
    last_day = f"time >= {test_from - 86_400} AND time < {test_from}"
    return tags.get("validation_rows", last_day if test_from else "NOT holdout AND fold = 0")


def _sample_requests(store: DeltaStore, schema: Schema, condition: str) -> pa.RecordBatch:
    """Return `label` and the columns of `schema` for about `_SAMPLE_SIZE` requests, by user."""
    request_count = sum(map(len, store.scan(REQUESTS, ["user_key"], condition)))
    sampled = f"({condition}) AND user_key % {1 + request_count // _SAMPLE_SIZE} = 0"
    stored = {field.name for field in store.open_table(REQUESTS).schema().fields}
    columns = [name for name in schema.columns() if name in stored]
    table = cast_view_types(store.scan(REQUESTS, ["label", *columns], sampled).read_all())
    batch = pa.record_batch([column.combine_chunks() for column in table.columns], table.schema)
    return parse_requests(batch, schema).append_column("label", batch["label"])
