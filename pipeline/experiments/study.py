"""Both papers' experiments: every model on k folds, or with n seeds on the time split."""

import copy
from pathlib import Path

from assets.storage.directory import PIN_FILE
from assets.training.model_trainer import ModelTrainer
from assets.training.records import TrainedModel
from ml.console import console
from ml.records import compute_hash
from ml.schema import ELDERLY
from ml.tracking.runs import ExperimentTracker

from .data import ExperimentData
from .study_report import ELDERLY_SUFFIX, publish_study

MIN_ELDERLY_IMPRESSIONS = 200


def run_study(
    data: ExperimentData,
    tracker: ExperimentTracker,
    fold_count: int,
    seed_count: int | None,
    elderly_alone: bool,
) -> Path:
    """Return the report's path. Models that are already trained are not trained again."""
    if seed_count:
        design = f"{seed_count} seeds on the time split"
        feature_sets = [data.prepare_time_split()] * seed_count
    else:
        design = f"{fold_count} stratified folds by user"
        feature_sets = data.prepare_folds(fold_count)
    pins = [data.directory.feature_sets / feature_set.id / PIN_FILE for feature_set in feature_sets]
    for pin in pins:
        pin.touch()
    configs = [data.config.get_model_config(name) for name in data.config.models]
    key = compute_hash([feature_set.id for feature_set in feature_sets], configs, elderly_alone)
    parent_run_id = tracker.get_or_create_parent_run(key, f"study: {design}")
    has_elderly = all(
        feature_set.split.parts[name].impressions_by_age.get(ELDERLY, 0) >= MIN_ELDERLY_IMPRESSIONS
        for feature_set in feature_sets
        for name in ("train", "validation")
    )
    age_groups = [None, ELDERLY] if elderly_alone and has_elderly else [None]

    models: dict[str, list[TrainedModel]] = {}
    for repeat, feature_set in enumerate(feature_sets):
        trainer = ModelTrainer(feature_set, data.store, data.directory, tracker, parent_run_id)
        for age_group in age_groups:
            for config in configs:
                name = config.name + (ELDERLY_SUFFIX if age_group else "")
                training = copy.replace(config.training, seed=config.training.seed + repeat)
                model = trainer.fit_and_evaluate(copy.replace(config, training=training), age_group)
                models.setdefault(name, []).append(model)
                console.print(f"✓ {name}, {repeat + 1} of {len(feature_sets)}")
    path = data.directory.reports / f"study-{key}.html"
    publish_study(data, design, models, tracker, parent_run_id, path)
    for pin in pins:
        pin.unlink(missing_ok=True)
    return path
