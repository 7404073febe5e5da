"""From the clean tables to `requests`, whose days become the partitions of the later assets."""

import dagster as dg

from assets.config.request_schema import build_request_schema
from assets.ingestion.manifest import ManifestStore
from assets.orchestration.definitions import DatasetDefinitions
from assets.orchestration.resources import DeltaResource, RunResource, SparkResource
from assets.orchestration.steps import SUMMARY, report_step
from assets.orchestration.tables import (
    SUITE_CHECK,
    TABLE_KINDS,
    build_suite_check,
    describe_table,
    link_data_docs,
)
from assets.storage.delta import REQUESTS

from .days import count_daily_impressions
from .table import select_ingested_tables, update_requests


def define_assets(dataset: DatasetDefinitions) -> list[dg.AssetsDefinition]:
    @dg.asset(
        key=dataset.get_key(REQUESTS),
        group_name=dataset.qualify_name("tables"),
        kinds=TABLE_KINDS,
        deps=[dataset.get_key(f"clean_{table}") for table in dataset.config.tables],
        check_specs=dataset.build_check_specs(
            REQUESTS, SUITE_CHECK, blocking=True, partitioned=False
        ),
    )
    @report_step(dataset)
    def requests(
        context: dg.AssetExecutionContext,
        run: RunResource,
        spark: SparkResource,
        delta: DeltaResource,
    ) -> dg.MaterializeResult[None]:
        """One row for each request: the user, each history once, and the candidates."""
        from assets.storage.suite_results import check_table
        from expectations.suites import build_requests_suite

        config, store = run.load_config(dataset.name), delta.get_store(dataset.name)
        manifests = ManifestStore(dataset.directory.manifest)
        days = update_requests(spark.get_session, store, manifests, config)
        dataset.add_days(context.instance, count_daily_impressions(store))

        has_impressions = config.primary_table == "impressions"
        suite = build_requests_suite(
            build_request_schema(select_ingested_tables(config, manifests.load())),
            store.count_rows("clean_impressions") if has_impressions else None,
            allow_equal_times=not has_impressions,
        )
        result = check_table(spark.get_session, store, dataset.directory, REQUESTS, suite)
        rebuilt = "all days" if days is None else ", ".join(map(str, sorted(days))) or "nothing"
        return dg.MaterializeResult(
            metadata={
                SUMMARY: f"{store.count_rows(REQUESTS):,} requests; rebuilt: {rebuilt}",
                "data docs": link_data_docs(dataset.name, result),
                "rebuilt": rebuilt,
                **describe_table(store, REQUESTS),
            },
            check_results=build_suite_check(dataset.name, result),
        )

    return [requests]
