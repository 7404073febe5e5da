"""Searching one model's settings with Optuna. Nothing here reads the test split."""

from pathlib import Path
from typing import Any

import optuna
import tomli_w
from optuna.trial import TrialState

from assets.config.loading import merge_settings, validate_settings
from assets.training.model_trainer import ModelTrainer
from ml.console import console
from ml.errors import InputError
from ml.evaluation.results import EpochMetrics
from ml.records import compute_hash, write_atomically
from ml.settings import ModelConfig
from ml.tracking.runs import ExperimentTracker, build_sqlite_uri

from .data import ExperimentData

_FINISHED_STATES = (TrialState.COMPLETE, TrialState.PRUNED)


def tune_model(
    data: ExperimentData, tracker: ExperimentTracker, model: str, trial_count: int, output: Path
) -> float:
    """Write the best settings to `output`, and return their validation AUC.

    The first trial uses the configured settings. `trial_count` includes earlier calls' trials.
    """
    base = data.config.get_model_config(
        validate_settings(ModelConfig, {"name": model}, "--model").name
    )
    feature_set = data.prepare_time_split()
    key = compute_hash(feature_set.id, base)
    parent_run_id = tracker.get_or_create_parent_run(key, f"tune {model}")
    trainer = ModelTrainer(feature_set, data.store, data.directory, tracker, parent_run_id)
    storage = build_sqlite_uri(data.directory.path / "tuning.db")
    study = optuna.create_study(
        storage=storage, study_name=key, direction="maximize", load_if_exists=True
    )
    for interrupted in study.get_trials(states=[TrialState.RUNNING]):
        study.tell(interrupted.number, state=TrialState.FAIL)
    study.sampler = optuna.samplers.TPESampler(seed=base.training.seed + len(study.trials))
    study.pruner = optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=1)
    remaining_count = max(trial_count - len(study.get_trials(states=_FINISHED_STATES)), 0)
    study.optimize(lambda trial: _run_trial(trial, trainer, base), n_trials=remaining_count)
    if not study.get_trials(states=[TrialState.COMPLETE]):
        raise InputError("No trial completed. Lower training.learning_rate, or add --trials.")

    configured = data.config.model_dump(
        include={"profile", "model", "training", "skipgram"}, exclude_unset=True, exclude_none=True
    )
    settings = merge_settings(
        {"models": [model]} | configured, study.best_trial.user_attrs["changes"]
    )
    header = f"# Written by `gati tune`: validation AUC {study.best_value:.4f}.\n"
    write_atomically(output, header + tomli_w.dumps(settings))
    console.print(
        f"Best: trial {study.best_trial.number}. Next: gati run {data.config.name} "
        f"--settings {output}"
    )
    return study.best_value


def _run_trial(trial: optuna.Trial, trainer: ModelTrainer, base: ModelConfig) -> float:
    is_first = not trial.study.get_trials(states=_FINISHED_STATES)
    changes = {} if is_first else _suggest_settings(trial, base)
    trial.set_user_attr("changes", changes)
    config = ModelConfig.model_validate(merge_settings(base.model_dump(), changes))
    tracker, aucs = trainer.tracker, []
    with tracker.start_child_run(trainer.parent_run_id, f"trial {trial.number}") as run_id:
        tracker.log_params(run_id, config.model_dump())

        def report_epoch(metrics: EpochMetrics) -> None:
            aucs.append(metrics.validation_auc)
            tracker.log_metrics(run_id, {"epoch": metrics.validation}, metrics.epoch)
            trial.report(max(aucs), metrics.epoch)
            if trial.should_prune():
                raise optuna.TrialPruned

        try:
            trainer.fit(config, report_epoch)
            is_pruned = False
        except optuna.TrialPruned, FloatingPointError:
            is_pruned = True
        tracker.log_params(run_id, {"pruned": is_pruned})
        tracker.log_metrics(run_id, {"validation": {"all": {"auc": max(aucs, default=None)}}})
    suffix = ", pruned" if is_pruned else ""
    console.print(f"✓ trial {trial.number}: validation AUC {max(aucs, default=0):.4f}{suffix}")
    if is_pruned:
        raise optuna.TrialPruned
    return max(aucs)


def _suggest_settings(trial: optuna.Trial, base: ModelConfig) -> dict[str, Any]:
    training = {
        "learning_rate": trial.suggest_float(
            "learning_rate",
            base.training.learning_rate / 5,
            base.training.learning_rate * 4,
            log=True,
        ),
        "embedding_rate": trial.suggest_float("embedding_rate", 0.005, 0.3, log=True),
        "embedding_l2": trial.suggest_float("embedding_l2", 0.003, 3.0, log=True),
    }
    if base.name == "logistic":
        return {"training": training}
    hidden_dim = trial.suggest_categorical("width", [64, 128, 256])
    model = {
        "embedding": trial.suggest_categorical("embedding", [16, 32, 64]),
        "units": trial.suggest_categorical("units", [16, 32, 64]),
        "layers": trial.suggest_int("layers", 1, 2),
        "hidden": [hidden_dim >> depth for depth in range(trial.suggest_int("depth", 1, 3))],
        "dropout": trial.suggest_float("dropout", 0.0, 0.5, step=0.1),
    }
    return {"model": model, "training": training}
