"""The champion's scores for a day, and the checks on them. The checks warn and never block."""

import dagster as dg
from pyspark.sql import functions as F

from assets.ingestion.parsing import NO_DAY
from assets.orchestration.definitions import DatasetDefinitions
from assets.orchestration.links import link_model_version
from assets.orchestration.resources import (
    DeltaResource,
    MlflowResource,
    RunResource,
    SparkResource,
)
from assets.orchestration.steps import SUMMARY, build_check_results, report_step
from assets.orchestration.tables import TABLE_KINDS, describe_table
from assets.promotion.records import ServedDay
from assets.storage.delta import REQUESTS, SCORES, format_in_condition
from expectations.rules import MONITORING_CHECKS

from .records import MonitoringRecord
from .scores import score_logged_requests


def define_assets(dataset: DatasetDefinitions) -> list[dg.AssetsDefinition]:
    return [define_scores(dataset), define_monitoring(dataset)]


def define_scores(dataset: DatasetDefinitions) -> dg.AssetsDefinition:
    @dg.asset(
        key=dataset.get_key(SCORES),
        group_name=dataset.qualify_name("monitoring"),
        kinds=TABLE_KINDS,
        ins={"served": dg.AssetIn(dataset.get_key("champion"))},
        deps=[dataset.get_key(REQUESTS)],
        partitions_def=dataset.days,
    )
    @report_step(dataset)
    def scores(
        served: ServedDay,
        run: RunResource,
        spark: SparkResource,
        delta: DeltaResource,
        mlflow: MlflowResource,
    ) -> dg.MaterializeResult[ServedDay]:
        """The day's impressions, scored by the champion that was serving before its verdict."""
        run.load_config(dataset.name)
        if served.version is None:
            return dg.MaterializeResult(value=served, metadata={SUMMARY: "there is no champion"})
        store, split = delta.get_store(dataset.name), served.feature_set.split
        requests = store.read(spark.get_session(), REQUESTS).where(_get_day_condition(served))
        if split.day is None:
            requests = requests.where(split.conditions["test"])
        location = mlflow.get_registry(dataset.name).get_location(served.version)
        row_count = split.parts["test"].impression_count
        position = served.feature_set.request_schema.position
        rows = score_logged_requests(requests, location, row_count, position)
        rows = rows.withColumn("version", F.lit(served.version))
        store.write(rows, SCORES, replace_where=_get_day_condition(served))
        return dg.MaterializeResult(
            value=served,
            metadata={
                SUMMARY: f"{split.day or 'the test rows'}, by version {served.version}",
                "version": link_model_version(dataset.name, served.version),
                **describe_table(store, SCORES),
            },
        )

    return scores


def define_monitoring(dataset: DatasetDefinitions) -> dg.AssetsDefinition:
    @dg.asset(
        key=dataset.get_key("monitoring"),
        group_name=dataset.qualify_name("monitoring"),
        kinds={"python"},
        ins={"served": dg.AssetIn(dataset.get_key(SCORES))},
        partitions_def=dataset.days,
        check_specs=dataset.build_check_specs("monitoring", MONITORING_CHECKS),
    )
    @report_step(dataset)
    def monitoring(
        served: ServedDay, run: RunResource, delta: DeltaResource, mlflow: MlflowResource
    ) -> dg.MaterializeResult[None]:
        """That champion's accuracy by age group, and the day's drift from its training data."""
        from .checks import check_day, is_in_sample
        from .report import publish_monitoring

        config, registry = run.load_config(dataset.name), mlflow.get_registry(dataset.name)
        results, in_sample, summary = {}, False, "there is no champion"
        day, warnings = served.feature_set.split.day, []
        if served.version:
            store = delta.get_store(dataset.name)
            results = check_day(store, registry, config, served.version, day or NO_DAY)
            tags = registry.get_version(served.version).tags
            in_sample = is_in_sample(tags, day, config.zone)
            warnings = [warning for result in results.values() for warning in result.warnings]
            summary = " ".join(warnings) or (
                "nothing unusual" if results else "the day is too small"
            )
        if served.challenger_version:
            record = MonitoringRecord(
                version=served.version,
                day=day,
                evaluated=bool(results),
                in_sample=in_sample,
                warnings=warnings,
            )
            publish_monitoring(record, served.challenger_version, dataset.directory, registry)
        if in_sample:
            summary = (
                f"in-sample, as version {served.version} was fitted on this day or later: {summary}"
            )
        prefix = "in-sample " if in_sample else ""
        metrics = {
            f"{prefix}{name}, {group}": value
            for name in ("auc", "calibration")
            if name in results
            for group, value in results[name].metrics.items()
        }
        return dg.MaterializeResult(
            metadata={SUMMARY: summary, "in-sample": in_sample, **metrics},
            check_results=build_check_results(
                {
                    name: results[name].warnings if name in results else []
                    for name in MONITORING_CHECKS
                },
                {
                    name: results[name].metrics | {"in-sample": in_sample}
                    if name in results
                    else {"not evaluated": summary}
                    for name in MONITORING_CHECKS
                },
                dg.AssetCheckSeverity.WARN,
            ),
        )

    return monitoring


def _get_day_condition(served: ServedDay) -> str:
    return format_in_condition("day", [served.feature_set.split.day or NO_DAY])
