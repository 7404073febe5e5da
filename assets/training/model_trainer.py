"""Training and evaluating models on one feature set, each with its MLflow run.

A result is stored under a hash of all that decides it. So an interrupted run or study resumes,
and a repeated one trains nothing.
"""

import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from assets.features.feature_sets import load_encoder
from assets.features.records import FeatureSet
from assets.storage.delta import FEATURES, DeltaStore
from assets.storage.directory import DatasetDirectory
from ml.data.feature_store import FeatureStore
from ml.data.request_arrays import InputLayout
from ml.evaluation.metrics import compute_metrics_by_group, find_best_threshold
from ml.evaluation.results import EpochMetrics, Evaluation, compute_examples_hash
from ml.records import compute_code_hash, compute_hash
from ml.serving.network import get_device_name
from ml.serving.scorer import Scorer
from ml.serving.stored_counters import STORED_COUNTERS_FILE
from ml.settings import ModelConfig
from ml.tracking.runs import ExperimentTracker
from ml.training.loop import train_model
from ml.training.prediction import predict_split
from ml.training.skipgram import train_skipgram

from .records import (
    EVALUATION_FILE,
    SCORER_DIRECTORY,
    TEST_SCORES_FILE,
    SkipgramResult,
    TrainedModel,
)


@dataclass(frozen=True)
class ModelTrainer:
    """Each model's MLflow run is a child of `parent_run_id`."""

    feature_set: FeatureSet
    store: DeltaStore
    directory: DatasetDirectory
    tracker: ExperimentTracker
    parent_run_id: str

    def fit_skipgram(self, config: ModelConfig) -> tuple[np.ndarray, SkipgramResult]:
        """Return the embeddings, and the loss of each epoch."""
        key = compute_hash(config.skipgram, config.model.embedding, config.training.seed)
        directory = self._feature_set_directory / f"skipgram-{key}"
        if not (directory / "losses.json").exists():
            layout = InputLayout(load_encoder(self.directory, self.feature_set))
            features = self._open_features()
            with self.tracker.start_child_run(self.parent_run_id, "skipgram") as run_id:
                embeddings, losses = train_skipgram(
                    lambda: features.read_arrays("train", layout), layout, config
                )
                directory.mkdir(exist_ok=True)
                np.save(directory / "embeddings.npy", embeddings)
                params = config.skipgram.model_dump() | {"tokens": layout.token_fields}
                self.tracker.log_params(run_id, params)
                for epoch, loss in enumerate(losses, 1):
                    self.tracker.log_metrics(run_id, {"training_loss": loss}, epoch)
                self.tracker.log_artifact(run_id, directory / "embeddings.npy")
                self.tracker.log_artifact(run_id, directory.with_name("encoder.json"))
            SkipgramResult(losses=losses).save(directory / "losses.json")
        return np.load(directory / "embeddings.npy"), SkipgramResult.load(directory / "losses.json")

    def fit_and_evaluate(self, config: ModelConfig, age_group: str | None = None) -> TrainedModel:
        """With `age_group`, train and validate on that group only."""
        name = f"{config.name}-{compute_hash(config, age_group, compute_code_hash())}"
        directory = self._feature_set_directory / name
        if not (directory / EVALUATION_FILE).exists():
            with self.tracker.start_child_run(self.parent_run_id, config.name) as run_id:
                self._log_inputs(run_id, config, age_group)
                evaluation = self._fit_into(directory, run_id, config, age_group)
            evaluation.save(directory / EVALUATION_FILE)
        return TrainedModel(name=config.name, feature_set=self.feature_set, directory_name=name)

    def fit(
        self,
        config: ModelConfig,
        on_epoch_end: Callable[[EpochMetrics], None],
        age_group: str | None = None,
    ) -> Scorer:
        """Train without storing anything or reading the test split."""
        embeddings = self.fit_skipgram(config)[0] if config.model.skipgram != "off" else None
        encoder = load_encoder(self.directory, self.feature_set)
        features = self._open_features(age_group)
        return train_model(features, encoder, config, self.directory.path, embeddings, on_epoch_end)

    def _fit_into(
        self, directory: Path, run_id: str, config: ModelConfig, age_group: str | None
    ) -> Evaluation:
        epochs = []

        def log_epoch(metrics: EpochMetrics) -> None:
            epochs.append(metrics)
            curves = {"training_loss": metrics.training_loss, "epoch": metrics.validation}
            self.tracker.log_metrics(run_id, curves, metrics.epoch)

        start = time.perf_counter()
        scorer = self.fit(config, log_epoch, age_group)
        seconds = time.perf_counter() - start
        features = self._open_features(age_group)
        validation = predict_split(scorer, features, "validation")
        test = predict_split(scorer, features, "test")
        threshold = find_best_threshold(
            validation["label"].to_numpy(), validation["score"].to_numpy()
        )
        evaluation = Evaluation(
            config=config,
            mlflow_run_id=run_id,
            device=get_device_name(),
            parameter_count=scorer.network.model.count_params(),
            seconds=seconds,
            epochs=epochs,
            best_epoch=scorer.metadata.best_epoch,
            examples_hash=compute_examples_hash(test),
            validation=compute_metrics_by_group(validation, threshold=threshold),
            test=compute_metrics_by_group(test, threshold=threshold),
        )
        metrics = evaluation.model_dump(
            include={"validation", "test", "seconds", "parameter_count"}
        )
        self.tracker.log_metrics(run_id, metrics)
        params = evaluation.model_dump(include={"device", "examples_hash", "best_epoch"})
        self.tracker.log_params(run_id, params)
        scorer.save(directory / SCORER_DIRECTORY)
        stored_counters = self._feature_set_directory / STORED_COUNTERS_FILE
        if scorer.encoder.requests.counters and stored_counters.exists():
            shutil.copy(stored_counters, directory / SCORER_DIRECTORY)
        test.to_parquet(directory / TEST_SCORES_FILE)
        return evaluation

    def _log_inputs(self, run_id: str, config: ModelConfig, age_group: str | None) -> None:
        split = self.feature_set.split
        params = config.model_dump() | {
            "features": self.feature_set.id,
            "train_on": age_group or "all",
        }
        if split.day:
            params["days"] = {name: part.format_days() for name, part in split.parts.items()}
        self.tracker.log_params(run_id, params)
        tables = {
            table: (self.store.get_uri(table), result.version)
            for table, result in self.feature_set.load_suite_results(self.directory).items()
            if result
        }
        self.tracker.log_input_tables(run_id, tables)

    def _open_features(self, age_group: str | None = None) -> FeatureStore:
        return FeatureStore(self.store.get_uri(FEATURES), self.feature_set.id, age_group)

    @property
    def _feature_set_directory(self) -> Path:
        return self.directory.feature_sets / self.feature_set.id
