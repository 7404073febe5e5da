"""From a day's trained models to a verdict."""

from typing import Any

import dagster as dg

from assets.features.records import FeatureSet
from assets.ingestion.manifest import ManifestStore
from assets.orchestration.alerts import send_alert
from assets.orchestration.decision_events import describe_version, report_decisions
from assets.orchestration.definitions import DatasetDefinitions
from assets.orchestration.links import link_mlflow_run, link_model_version
from assets.orchestration.outcomes import OUTCOME_TAG, RunOutcome
from assets.orchestration.resources import DeltaResource, MlflowResource, RunResource
from assets.orchestration.steps import (
    SUMMARY,
    build_check_results,
    report_step,
    update_training_run,
)
from assets.reporting.caveats import list_caveats
from assets.requests.table import select_ingested_tables
from assets.storage.decisions import Action, find_final_decision, get_champion
from assets.storage.delta import FEATURES, REQUESTS
from assets.training.parent_run import get_parent_run
from assets.training.records import TrainedModel
from expectations.gate import Verdict, evaluate_gate
from expectations.gate_metrics import GateMetrics
from expectations.rules import GATE_RULES
from ml.schema import ALL

from .challenger import compare_age_fractions, register_model, select_model
from .champion import ChampionManager
from .records import Challenger, GateResult, ModelSelection, ServedDay


def define_assets(dataset: DatasetDefinitions) -> list[dg.AssetsDefinition]:
    factories = (define_evaluation, define_challenger, define_gate, define_champion)
    return [define_asset(dataset) for define_asset in factories]


def define_evaluation(dataset: DatasetDefinitions) -> dg.AssetsDefinition:
    # A model that was not materialized for the day is left out of the comparison.
    optional_model: Any = TrainedModel | None
    model_keys = map(dataset.get_key, dataset.config.models)
    model_inputs = {
        key.path[-1]: dg.AssetIn(key, dagster_type=optional_model) for key in model_keys
    }

    @dg.asset(
        key=dataset.get_key("evaluation"),
        group_name=dataset.qualify_name("promotion"),
        kinds={"python"},
        ins={"feature_set": dg.AssetIn(dataset.get_key("features")), **model_inputs},
        partitions_def=dataset.days,
    )
    @report_step(dataset)
    def evaluation(
        feature_set: FeatureSet,
        run: RunResource,
        mlflow: MlflowResource,
        **models: TrainedModel | None,
    ) -> dg.MaterializeResult[ModelSelection]:
        """The day's models side by side. The best on validation is the challenger."""
        run.load_config(dataset.name)
        selection = select_model(models.values(), feature_set, dataset.directory)
        aucs = {
            f"validation AUC, {model.name}": model.load_evaluation(dataset.directory)
            .validation[ALL]
            .auc
            for model in selection.models
        }
        tracker = mlflow.get_tracker(dataset.name)
        link = link_mlflow_run(tracker.experiment_id, get_parent_run(tracker, feature_set))
        return dg.MaterializeResult(
            value=selection,
            metadata={
                SUMMARY: f"{selection.best.name} is the challenger",
                "MLflow run": link,
                **aucs,
            },
        )

    return evaluation


def define_challenger(dataset: DatasetDefinitions) -> dg.AssetsDefinition:
    @dg.asset(
        key=dataset.get_key("challenger"),
        group_name=dataset.qualify_name("promotion"),
        kinds={"mlflow"},
        ins={"selection": dg.AssetIn(dataset.get_key("evaluation"))},
        partitions_def=dataset.days,
    )
    @report_step(dataset)
    def challenger(
        selection: ModelSelection, run: RunResource, mlflow: MlflowResource
    ) -> dg.MaterializeResult[Challenger]:
        """The challenger as a registered version that takes raw values."""
        from ml.tracking.registry import CHALLENGER

        config, registry = run.load_config(dataset.name), mlflow.get_registry(dataset.name)
        experiment_id = mlflow.get_tracker(dataset.name).experiment_id
        version = register_model(selection.best, config, dataset.directory, registry, experiment_id)
        if not find_final_decision(ChampionManager(dataset.home, dataset.name).log.load(), version):
            registry.set_alias(CHALLENGER, version)
        return dg.MaterializeResult(
            value=Challenger(selection=selection, version=version),
            metadata={
                SUMMARY: f"version {version}",
                "version": link_model_version(dataset.name, version),
                "uri": f"models:/{dataset.name}/{version}",
            },
        )

    return challenger


def define_gate(dataset: DatasetDefinitions) -> dg.AssetsDefinition:
    @dg.asset(
        key=dataset.get_key("gate"),
        group_name=dataset.qualify_name("promotion"),
        kinds={"python"},
        ins={"challenger": dg.AssetIn(dataset.get_key("challenger"))},
        partitions_def=dataset.days,
        check_specs=dataset.build_check_specs("gate", GATE_RULES),
    )
    @report_step(dataset)
    def gate(
        challenger: Challenger, run: RunResource, delta: DeltaResource, mlflow: MlflowResource
    ) -> dg.MaterializeResult[GateResult]:
        """Challenger and champion scored on the same test rows. Each rule is a check."""
        from .comparison import compute_gate_metrics

        manifest = ManifestStore(dataset.directory.manifest).load()
        settings = select_ingested_tables(run.load_config(dataset.name), manifest).gate_settings
        decisions = ChampionManager(dataset.home, dataset.name).synchronize()
        decision = find_final_decision(decisions, challenger.version)
        if decision and decision.gate:
            metrics, verdict = GateMetrics(), Verdict(violations=decision.gate.violations)
        else:
            metrics = compute_gate_metrics(
                challenger,
                get_champion(decisions),
                mlflow.get_registry(dataset.name),
                delta.get_store(dataset.name).get_uri(REQUESTS),
                dataset.directory,
            )
            verdict = evaluate_gate(metrics, settings)
        passed_count = sum(not messages for messages in verdict.violations.values())
        aucs = {
            f"{title}, {name}": estimate.value
            for name, group in metrics.groups.items()
            for title, estimate in (("AUC", group.auc), ("AUC gain", group.auc_gain))
            if estimate
        }
        return dg.MaterializeResult(
            value=GateResult(challenger=challenger, metrics=metrics, verdict=verdict),
            metadata={SUMMARY: f"{passed_count} of {len(GATE_RULES)} rules passed", **aucs},
            check_results=build_check_results(verdict.violations),
        )

    return gate


def define_champion(dataset: DatasetDefinitions) -> dg.AssetsDefinition:
    checks = {"promoted": "The day's challenger was promoted, and has not been rolled back."}

    @dg.asset(
        key=dataset.get_key("champion"),
        group_name=dataset.qualify_name("promotion"),
        kinds={"mlflow"},
        ins={"result": dg.AssetIn(dataset.get_key("gate"))},
        partitions_def=dataset.days,
        check_specs=dataset.build_check_specs("champion", checks),
    )
    @report_step(dataset)
    def champion(
        context: dg.AssetExecutionContext,
        result: GateResult,
        run: RunResource,
        delta: DeltaResource,
        mlflow: MlflowResource,
    ) -> dg.MaterializeResult[ServedDay]:
        """The gate's verdict, applied. The `champion` alias moves only if every rule passed."""
        from .report import log_verdict, publish_report

        config, tracker = run.load_config(dataset.name), mlflow.get_tracker(dataset.name)
        manager = ChampionManager(dataset.home, dataset.name)
        version, feature_set = result.challenger.version, result.challenger.feature_set
        notes = (
            list_caveats(config)
            + feature_set.split.notes
            + compare_age_fractions(feature_set, config)
        )
        decisions = manager.synchronize()
        report_decisions(dataset, context.instance, decisions, context.run.run_id)
        if decision := find_final_decision(decisions, version):
            notes.append(f"This day was evaluated before, as version {version}. No alias moved.")
        else:
            # Everything that may fail comes before the alias moves.
            features_uri = delta.get_store(dataset.name).get_uri(FEATURES)
            record = publish_report(
                result, config, dataset.directory, tracker, manager.registry, features_uri
            )
            decision = manager.record_gate_decision(
                version, record, result.metrics.champion_version
            )
        run_id, outcome = context.run.run_id, RunOutcome(decision.action)
        update_training_run(dataset, run_id, day=decision.day, version=version, notes=notes)
        context.instance.add_run_tags(run_id, {OUTCOME_TAG: outcome.value})
        log_verdict(result, decision, tracker)
        reasons = decision.gate.reasons if decision.gate else []
        if decision.action == Action.REFUSED:
            send_alert(dataset.name, outcome, reasons, run_id)

        metadata = describe_version(dataset.name, version, manager.synchronize())
        if metadata["verdict"] == Action.ROLLED_BACK:
            reasons = [metadata[SUMMARY]]
        return dg.MaterializeResult(
            value=ServedDay(
                feature_set=feature_set,
                version=decision.previous_champion or decision.champion,
                challenger_version=version,
            ),
            metadata=metadata,
            check_results=build_check_results({"promoted": reasons}),
        )

    return champion
