"""Creating, writing and checking feature sets. Equal inputs give the same set, built once."""

import copy
import datetime as dt

import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession

from assets.config.dataset import DatasetConfig
from assets.config.request_schema import build_request_schema
from assets.ingestion.manifest import ManifestStore
from assets.requests.table import read_clean_tables, select_ingested_tables
from assets.storage.delta import FEATURES, REQUESTS, DeltaStore, TableState
from assets.storage.directory import DatasetDirectory
from expectations.gate_metrics import SuiteResult
from ml.encoding.encoder import Encoder
from ml.errors import InputError
from ml.records import compute_code_hash, compute_hash
from ml.serving.stored_counters import STORED_COUNTERS_FILE

from .encoding import PARTITION_COLUMNS, encode_requests, fit_request_encoder
from .records import DataSplit, FeatureSet
from .stored_counters import compute_stored_counters

MIN_DAYS_FOR_WEEKDAY = 14


def create_feature_set(
    requests: DataFrame,
    split: DataSplit,
    store: DeltaStore,
    directory: DatasetDirectory,
    config: DatasetConfig,
    fold_count: int | None = None,
) -> FeatureSet:
    """Fit the encoder on the training split. `fold_count` is given where `split` is a fold."""
    state = store.get_state(REQUESTS)
    assert state is not None
    manifest = ManifestStore(directory.manifest).load()
    schema = build_request_schema(select_ingested_tables(config, manifest))
    feature_set_id = compute_hash(
        state.content_hash,
        split.conditions,
        schema,
        config.encoder,
        fold_count,
        compute_code_hash(),
    )
    path = directory.feature_sets / feature_set_id / "encoder.json"
    if not path.exists():
        training = requests.where(split.conditions["train"])
        encoder, part = fit_request_encoder(training, schema, config.encoder), split.parts["train"]
        # In under two weeks each weekday occurs once or twice, so it would identify the date.
        if (part.last_day - part.first_day).days + 1 < MIN_DAYS_FOR_WEEKDAY:
            features = [
                entry for entry in encoder.features if not entry.field.startswith("_weekday_")
            ]
            encoder = copy.replace(encoder, features=features)
        encoder.save(path)
    content_hashes = state.input_hashes | {REQUESTS: state.content_hash, FEATURES: feature_set_id}
    return FeatureSet(
        id=feature_set_id, split=split, request_schema=schema, content_hashes=content_hashes
    )


def write_stored_counters(
    spark: SparkSession,
    feature_set: FeatureSet,
    store: DeltaStore,
    directory: DatasetDirectory,
    config: DatasetConfig,
) -> None:
    """Write the shared counters at both ends of the test split, which each model carries."""
    path, day = (
        directory.feature_sets / feature_set.id / STORED_COUNTERS_FILE,
        feature_set.split.day,
    )
    if day and feature_set.request_schema.counters and not path.exists():
        clean = read_clean_tables(spark, store, ManifestStore(directory.manifest).load(), config)
        temporary_path = path.with_suffix(".tmp")
        pq.write_table(
            compute_stored_counters(clean, feature_set.split.parts["test"].first_day, day),
            temporary_path,
            compression="zstd",
        )
        temporary_path.replace(path)


def load_encoder(directory: DatasetDirectory, feature_set: FeatureSet) -> Encoder:
    encoder = Encoder.load_if_exists(directory.feature_sets / feature_set.id / "encoder.json")
    if encoder is None:
        raise InputError("Maintenance has deleted this day's encoder. Materialize it again.")
    return encoder


def write_features(
    requests: DataFrame, feature_set: FeatureSet, store: DeltaStore, directory: DatasetDirectory
) -> None:
    partitions = store.open_table(FEATURES).partitions() if store.has_table(FEATURES) else []
    if any(partition["run"] == feature_set.id for partition in partitions):
        return
    state = store.get_state(REQUESTS)
    if state is None or state.content_hash != feature_set.content_hashes[REQUESTS]:
        raise InputError("`requests` changed after the encoder was fitted. Materialize it again.")
    encoder = load_encoder(directory, feature_set)
    store.write(
        encode_requests(requests, encoder, feature_set.split, feature_set.id),
        FEATURES,
        TableState(content_hash=feature_set.id),
        append=True,
        partition_by=PARTITION_COLUMNS,
    )


def check_features(
    requests: DataFrame,
    feature_set: FeatureSet,
    store: DeltaStore,
    directory: DatasetDirectory,
    config: DatasetConfig,
) -> SuiteResult:
    from assets.storage.suite_results import check_table
    from expectations.suites import build_features_suite

    encoder = load_encoder(directory, feature_set)
    suite = build_features_suite(encoder, feature_set.split.request_count, config.checks)
    return check_table(
        lambda: requests.sparkSession, store, directory, FEATURES, suite, feature_set.id
    )


def partition_days_by_click_rate(
    split: DataSplit, config: DatasetConfig
) -> tuple[set[dt.date], set[dt.date]]:
    """Return the days of the parts whose click rate is within `[checks]`, and the other days."""
    passed_days: set[dt.date] = set()
    failed_days: set[dt.date] = set()
    for part in split.parts.values():
        click_rate = part.click_count / part.impression_count
        is_in_bounds = config.checks.min_click_rate <= click_rate <= config.checks.max_click_rate
        offsets = range((part.last_day - part.first_day).days + 1)
        days = passed_days if is_in_bounds else failed_days
        days.update(part.first_day + dt.timedelta(offset) for offset in offsets)
    return passed_days, failed_days
