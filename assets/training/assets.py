"""An asset for each configured model, and for the skip-gram embeddings if one starts from them."""

import dagster as dg

from assets.features.records import FeatureSet
from assets.orchestration.definitions import DatasetDefinitions
from assets.orchestration.links import link_mlflow_run
from assets.orchestration.resources import DeltaResource, MlflowResource, RunResource
from assets.orchestration.steps import SUMMARY, report_step
from ml.schema import ALL
from ml.settings import MODEL_NAMES, ModelName

from .parent_run import get_parent_run
from .records import TrainedModel

_KINDS = {"tensorflow", "mlflow"}


def define_assets(dataset: DatasetDefinitions) -> list[dg.AssetsDefinition]:
    models = [define_model(dataset, name) for name in dict.fromkeys(dataset.config.models)]
    return [define_skipgram(dataset), *models] if _has_skipgram(dataset) else models


def define_unused_specs(dataset: DatasetDefinitions) -> list[dg.AssetSpec]:
    """Return the other models as assets that show their history but cannot be materialized."""
    names: list[str] = [name for name in MODEL_NAMES if name not in dataset.config.models]
    if not _has_skipgram(dataset):
        names.append("skipgram")
    return [
        dg.AssetSpec(
            dataset.get_key(name),
            description=f"`{name}` is not used by the description's `models`.",
            group_name=dataset.qualify_name("unused_models"),
            kinds=_KINDS,
            partitions_def=dataset.days,
        )
        for name in names
    ]


def define_skipgram(dataset: DatasetDefinitions) -> dg.AssetsDefinition:
    @dg.asset(
        key=dataset.get_key("skipgram"),
        group_name=dataset.qualify_name("models"),
        kinds=_KINDS,
        ins={"feature_set": dg.AssetIn(dataset.get_key("features"))},
        partitions_def=dataset.days,
    )
    @report_step(dataset)
    def skipgram(
        feature_set: FeatureSet, run: RunResource, delta: DeltaResource, mlflow: MlflowResource
    ) -> dg.MaterializeResult[None]:
        """Skip-gram embeddings of interactions, from the training histories only."""
        from .model_trainer import ModelTrainer

        config, tracker = run.load_config(dataset.name), mlflow.get_tracker(dataset.name)
        store, parent_run_id = delta.get_store(dataset.name), get_parent_run(tracker, feature_set)
        trainer = ModelTrainer(feature_set, store, dataset.directory, tracker, parent_run_id)
        _, result = trainer.fit_skipgram(config.get_model_config("skipgram-lstm"))
        if not result.losses:
            return dg.MaterializeResult(metadata={SUMMARY: "no tokens"})
        loss = result.losses[-1]
        return dg.MaterializeResult(metadata={SUMMARY: f"loss {loss:.3f}", "loss": loss})

    return skipgram


def define_model(dataset: DatasetDefinitions, name: ModelName) -> dg.AssetsDefinition:
    @dg.asset(
        key=dataset.get_key(name),
        description=f"`{name}`, trained on the training split and calibrated on validation.",
        group_name=dataset.qualify_name("models"),
        kinds=_KINDS,
        ins={"feature_set": dg.AssetIn(dataset.get_key("features"))},
        deps=[dataset.get_key("skipgram")] if _uses_skipgram(dataset, name) else [],
        partitions_def=dataset.days,
    )
    @report_step(dataset)
    def model(
        feature_set: FeatureSet, run: RunResource, delta: DeltaResource, mlflow: MlflowResource
    ) -> dg.MaterializeResult[TrainedModel]:
        from .model_trainer import ModelTrainer

        config, tracker = run.load_config(dataset.name), mlflow.get_tracker(dataset.name)
        store, parent_run_id = delta.get_store(dataset.name), get_parent_run(tracker, feature_set)
        trainer = ModelTrainer(feature_set, store, dataset.directory, tracker, parent_run_id)
        trained = trainer.fit_and_evaluate(config.get_model_config(name))
        evaluation = trained.load_evaluation(dataset.directory)
        validation_auc = evaluation.validation[ALL].auc or 0.0
        test_aucs = {
            f"test AUC, {group}": metrics.auc
            for group, metrics in evaluation.test.items()
            if metrics.auc is not None
        }
        return dg.MaterializeResult(
            value=trained,
            metadata={
                SUMMARY: f"validation AUC {validation_auc:.4f} at epoch {evaluation.best_epoch} of "
                f"{len(evaluation.epochs)}, on {evaluation.device}",
                "MLflow run": link_mlflow_run(tracker.experiment_id, evaluation.mlflow_run_id),
                "validation AUC": validation_auc,
                **test_aucs,
                "test log loss": evaluation.test[ALL].logloss,
                **evaluation.model_dump(include={"device", "parameter_count", "seconds"}),
            },
        )

    return model


def _uses_skipgram(dataset: DatasetDefinitions, name: ModelName) -> bool:
    return dataset.config.get_model_config(name).model.skipgram != "off"


def _has_skipgram(dataset: DatasetDefinitions) -> bool:
    return any(_uses_skipgram(dataset, name) for name in dataset.config.models)
