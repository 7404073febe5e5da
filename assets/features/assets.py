"""For each day: the data split, the encoder, and the encoded requests."""

import dagster as dg

from assets.ingestion.failed_checks import record_click_rate_check
from assets.ingestion.manifest import ManifestStore
from assets.orchestration.definitions import DatasetDefinitions
from assets.orchestration.io_manager import assign_partition
from assets.orchestration.resources import DeltaResource, RunResource, SparkResource
from assets.orchestration.steps import SUMMARY, report_step, update_training_run
from assets.orchestration.tables import (
    SUITE_CHECK,
    TABLE_KINDS,
    build_suite_check,
    describe_table,
    link_data_docs,
)
from assets.reporting.caveats import list_caveats
from assets.requests.days import count_daily_impressions
from assets.storage.delta import FEATURES, REQUESTS

from . import feature_sets
from .days import choose_test_day
from .records import FeatureSet
from .splits import compute_split


def define_assets(dataset: DatasetDefinitions) -> list[dg.AssetsDefinition]:
    return [define_encoder(dataset), define_features(dataset)]


def define_encoder(dataset: DatasetDefinitions) -> dg.AssetsDefinition:
    @dg.asset(
        key=dataset.get_key("encoder"),
        group_name=dataset.qualify_name("tables"),
        kinds={"spark"},
        deps=[dataset.get_key(REQUESTS)],
        partitions_def=dataset.days,
    )
    @report_step(dataset)
    def encoder(
        context: dg.AssetExecutionContext,
        run: RunResource,
        spark: SparkResource,
        delta: DeltaResource,
    ) -> dg.MaterializeResult[FeatureSet]:
        """The day's split, and the means, medians, modes and vocabularies of its training rows."""
        config, store = run.load_config(dataset.name), delta.get_store(dataset.name)
        daily_counts = count_daily_impressions(store)
        day = choose_test_day(daily_counts, config, run.get_day(context), run.unattended)
        dataset.add_days(context.instance, [day])
        assign_partition(context, dataset.get_partition_key(day))
        update_training_run(dataset, context.run.run_id, day=day)

        requests = store.read(spark.get_session(), REQUESTS)
        split = compute_split(requests, config, daily_counts, day)
        feature_set = feature_sets.create_feature_set(
            requests, split, store, dataset.directory, config
        )
        update_training_run(dataset, context.run.run_id, notes=list_caveats(config) + split.notes)
        impression_counts = {
            f"{name} impressions": part.impression_count for name, part in split.parts.items()
        }
        summary = " ".join([f"{split.format_summary()}.", *split.notes])
        return dg.MaterializeResult(
            value=feature_set,
            metadata={SUMMARY: summary, "feature set": feature_set.id, **impression_counts},
        )

    return encoder


def define_features(dataset: DatasetDefinitions) -> dg.AssetsDefinition:
    @dg.asset(
        key=dataset.get_key(FEATURES),
        group_name=dataset.qualify_name("tables"),
        kinds=TABLE_KINDS,
        ins={"feature_set": dg.AssetIn(dataset.get_key("encoder"))},
        partitions_def=dataset.days,
        check_specs=dataset.build_check_specs(FEATURES, SUITE_CHECK, blocking=True),
    )
    @report_step(dataset)
    def features(
        feature_set: FeatureSet, run: RunResource, spark: SparkResource, delta: DeltaResource
    ) -> dg.MaterializeResult[FeatureSet]:
        """The requests imputed, z-scored and one-hot encoded, by split and age group."""
        config, store = run.load_config(dataset.name), delta.get_store(dataset.name)
        requests, directory = store.read(spark.get_session(), REQUESTS), dataset.directory
        feature_sets.write_features(requests, feature_set, store, directory)
        feature_sets.write_stored_counters(
            spark.get_session(), feature_set, store, directory, config
        )
        result = feature_sets.check_features(requests, feature_set, store, directory, config)
        passed_days, failed_days = feature_sets.partition_days_by_click_rate(
            feature_set.split, config
        )
        remediation_message = record_click_rate_check(
            ManifestStore(directory.manifest),
            dataset.name,
            FEATURES,
            passed_days,
            failed_days if result.failures else set(),
        )
        request_count = feature_set.split.request_count
        return dg.MaterializeResult(
            value=feature_set,
            metadata={
                SUMMARY: f"{request_count:,} requests",
                "data docs": link_data_docs(dataset.name, result),
                "feature set": feature_set.id,
                **describe_table(store, FEATURES),
                "dagster/row_count": request_count,
            },
            check_results=build_suite_check(dataset.name, result, remediation_message),
        )

    return features
