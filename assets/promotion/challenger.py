"""Selecting a day's best model on validation, and registering it."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from assets.config.dataset import DatasetConfig
from assets.features.records import FeatureSet
from assets.storage.directory import DatasetDirectory
from assets.training.records import SCORER_DIRECTORY, TrainedModel
from ml.errors import InputError
from ml.records import compute_hash
from ml.schema import ALL, UNKNOWN_AGE

from .records import ModelSelection

if TYPE_CHECKING:
    from ml.tracking.registry import Registry


def select_model(
    models: Iterable[TrainedModel | None], feature_set: FeatureSet, directory: DatasetDirectory
) -> ModelSelection:
    """Compare those of `models` that were trained on `feature_set`."""
    candidates = [model for model in models if model and model.feature_set.id == feature_set.id]
    if not candidates:
        raise InputError("No model has been trained on this day's features. Materialize one.")
    candidates.sort(key=lambda model: model.name)
    evaluations = {model.name: model.load_evaluation(directory) for model in candidates}
    if len({evaluation.examples_hash for evaluation in evaluations.values()}) > 1:
        raise RuntimeError(f"The models {list(evaluations)} were evaluated on different rows.")
    best = max(candidates, key=lambda model: evaluations[model.name].validation[ALL].auc or 0)
    return ModelSelection(models=candidates, best=best)


def register_model(
    model: TrainedModel,
    config: DatasetConfig,
    directory: DatasetDirectory,
    registry: Registry,
    experiment_id: str,
) -> int:
    """Return the model's version. The same model under the same gate settings has only one."""
    feature_set = model.feature_set
    key = compute_hash(feature_set.id, model.directory_name, config.gate_settings, config.checks)
    if versions := registry.list_versions({"fingerprint": key}):
        return versions[-1]
    from ml.tracking.packaging import log_model

    run_id = model.load_evaluation(directory).mlflow_run_id
    uri = log_model(model.get_directory(directory) / SCORER_DIRECTORY, run_id, experiment_id)
    tags = {
        "model": model.name,
        "day": str(feature_set.split.day),
        "test_from": str(feature_set.split.test_from),
        "training_rows": feature_set.split.conditions["train"],
        "validation_rows": feature_set.split.conditions["validation"],
        "features": feature_set.id,
        "fit": model.directory_name,
        "fingerprint": key,
    }
    return registry.create_version(uri, run_id, tags)


def compare_age_fractions(feature_set: FeatureSet, config: DatasetConfig) -> list[str]:
    """Return a note that compares the age groups' sizes with `ages.published`, if it is set."""
    if not config.ages.published:
        return []
    counts = feature_set.split.count_impressions_by_age()
    known_count = max(counts.total() - counts[UNKNOWN_AGE], 1)
    fractions = ", ".join(
        f"{name} {counts[name] / known_count:.1%} ({published:.1%})"
        for name, published in config.ages.published.items()
    )
    return [f"Fractions of the impressions with a known age, and the paper's: {fractions}."]
