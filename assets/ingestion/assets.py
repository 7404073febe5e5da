"""From input files to the raw and clean tables."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from assets.orchestration.definitions import DatasetDefinitions
from assets.orchestration.resources import DeltaResource, RunResource, SparkResource
from assets.orchestration.steps import SUMMARY, build_check_results, report_step
from assets.orchestration.tables import (
    SUITE_CHECK,
    TABLE_KINDS,
    build_suite_check,
    describe_table,
    link_data_docs,
)
from assets.storage.home import DEMO
from ml.console import console, format_count

from .clean import update_clean_table
from .failed_checks import record_click_rate_check
from .ingest import Ingestor
from .inventory import scan_input
from .manifest import ManifestStore, Status
from .row_counts import count_rows

DEMO_USER_COUNT = 4000
_MAX_PRINTED_FILES = 10


def define_assets(dataset: DatasetDefinitions) -> list[dg.AssetsDefinition]:
    demo_assets = [define_demo_logs(dataset)] if dataset.name == DEMO else []
    clean_tables = [define_clean_table(dataset, table) for table in dataset.config.tables]
    return [*demo_assets, define_raw_tables(dataset), *clean_tables]


def define_demo_logs(dataset: DatasetDefinitions) -> dg.AssetsDefinition:
    @dg.asset(key=dataset.get_key("logs"), group_name=dataset.qualify_name("tables"), kinds={"csv"})
    @report_step(dataset)
    def logs(run: RunResource) -> dg.MaterializeResult[None]:
        """Generated Taobao ad logs."""
        from assets.synthetic import ads

        run.load_config(dataset.name)
        directory = dataset.directory.path / "logs"
        if not (directory / "truth.json").exists():
            ads.generate_logs(directory, DEMO_USER_COUNT, seed=0, events_per_user=60)
        summary = f"{DEMO_USER_COUNT:,} generated users"
        return dg.MaterializeResult(metadata={SUMMARY: summary, "path": directory})

    return logs


def define_raw_tables(dataset: DatasetDefinitions) -> dg.AssetsDefinition:
    """One step writes all raw tables, because a change of input is decided for all at once."""
    specs = [
        dg.AssetSpec(
            dataset.get_key(f"raw_{table}"),
            description=f"The rows of the {table} files as text, each file's content once.",
            group_name=dataset.qualify_name("tables"),
            kinds=TABLE_KINDS,
            deps=[dataset.get_key("logs")] if dataset.name == DEMO else [],
            skippable=True,
        )
        for table in dataset.config.tables
    ]

    @dg.multi_asset(name=dataset.qualify_name("ingest_files"), specs=specs, can_subset=True)
    @report_step(dataset)
    def raw_tables(
        context: dg.AssetExecutionContext,
        run: RunResource,
        spark: SparkResource,
        delta: DeltaResource,
    ) -> Iterator[dg.MaterializeResult[None]]:
        config, store = run.load_config(dataset.name), delta.get_store(dataset.name)
        scan = scan_input(config, dataset.directory.file_cache, settled_only=run.unattended)
        skipped = [f"Skipped {name}: {reason}." for name, reason in scan.skipped.items()]
        for message in skipped[:_MAX_PRINTED_FILES]:
            console.print(message, style="dim")
        if len(skipped) > _MAX_PRINTED_FILES:
            console.print(f"`gati sources` lists all {len(skipped):,} skipped files.", style="dim")
        manifests = ManifestStore(dataset.directory.manifest)
        manifest = Ingestor(spark.get_session, store, manifests, config).ingest(scan)
        for table in dataset.config.tables:
            key = dataset.get_key(f"raw_{table}")
            metadata: dict[str, Any] = {SUMMARY: "no files"}
            if file_count := len(manifest.select_sources(Status.ACCEPTED, table)):
                metadata = describe_table(store, f"raw_{table}") | {"files": file_count}
                rows = format_count(metadata["dagster/row_count"], "row")
                metadata[SUMMARY] = f"{rows} from {format_count(file_count, 'file')}"
            if skipped and table == config.primary_table:
                metadata["skipped files"] = "\n".join(skipped[:100])
            if key in context.selected_asset_keys:
                yield dg.MaterializeResult(asset_key=key, metadata=metadata)

    return raw_tables


def define_clean_table(dataset: DatasetDefinitions, table: str) -> dg.AssetsDefinition:
    name = f"clean_{table}"

    @dg.asset(
        key=dataset.get_key(name),
        description=f"The {table}, typed and deduplicated. Bad rows are in the `quarantine` table.",
        group_name=dataset.qualify_name("tables"),
        kinds=TABLE_KINDS,
        deps=[dataset.get_key(f"raw_{table}")],
        check_specs=dataset.build_check_specs(name, SUITE_CHECK, blocking=True, partitioned=False),
    )
    @report_step(dataset)
    def clean_table(
        run: RunResource, spark: SparkResource, delta: DeltaResource
    ) -> dg.MaterializeResult[None]:
        from assets.storage.suite_results import check_table
        from expectations.suites import build_clean_suite

        config, store = run.load_config(dataset.name), delta.get_store(dataset.name)
        manifests = ManifestStore(dataset.directory.manifest)
        day_count = update_clean_table(spark.get_session, store, manifests, config, table)
        manifest = manifests.load()
        if table not in manifest.list_tables() and (
            config.tables[table].optional or not store.has_table(name)
        ):
            checks = build_check_results({"expectations": []})
            return dg.MaterializeResult(metadata={SUMMARY: "no files"}, check_results=checks)

        counts = count_rows(store, manifest, table)
        roles = list(config.required_roles[table])
        suite = build_clean_suite(roles, counts.read - counts.quarantined, config.checks)
        result = check_table(spark.get_session, store, dataset.directory, name, suite)
        days = manifest.get_days(table) if table == "impressions" else set()
        passed_days, failed_days = (set(), days) if result.failures else (days, set())
        remediation_message = record_click_rate_check(
            manifests, dataset.name, name, passed_days, failed_days
        )
        return dg.MaterializeResult(
            metadata={
                SUMMARY: f"{counts.kept:,} kept, {counts.duplicates:,} duplicates, "
                f"{counts.quarantined:,} quarantined",
                "data docs": link_data_docs(dataset.name, result),
                "days rebuilt": day_count,
                **counts.model_dump(),
                **describe_table(store, name),
            },
            check_results=build_suite_check(dataset.name, result, remediation_message),
        )

    return clean_table
