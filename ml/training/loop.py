"""Trains one model: the epoch loop, early stopping and calibration."""

import copy
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import keras
import numpy as np
import pandas as pd
from rich.progress import Progress
from scipy.special import expit

from ..console import console
from ..data.batches import bucket_requests, build_batch, downsample_negatives
from ..data.counter_scaler import CounterScaler
from ..data.feature_store import FeatureStore, ShardCache
from ..data.request_arrays import InputLayout
from ..encoding.encoder import Encoder
from ..evaluation import metrics
from ..evaluation.calibration import Calibration
from ..evaluation.results import EpochMetrics
from ..serving.network import CompiledNetwork
from ..serving.scorer import ModelMetadata, Scorer
from ..settings import ModelConfig, TrainingSettings
from ..signals import Signals
from .item_turnover import compute_new_item_fraction, drop_item_identity
from .mean_embeddings import assign_mean_embeddings
from .skipgram import build_token_row_mask
from .trainer import Trainer


def train_model(
    store: FeatureStore,
    encoder: Encoder,
    config: ModelConfig,
    cache_directory: Path,
    embeddings: np.ndarray | None = None,
    on_epoch_end: Callable[[EpochMetrics], None] | None = None,
) -> Scorer:
    """Fit the signals and the network on the train split, and calibrate on validation.

    Args:
        store: The encoded requests.
        encoder: The encoder that produced them.
        config: The architecture and its hyperparameters.
        cache_directory: An existing directory for the temporary shard caches.
        embeddings: A table from `train_skipgram` to initialize the token embeddings with.
        on_epoch_end: Called with each epoch's metrics. An exception from it aborts the training.

    Returns:
        A scorer with the weights of the epoch that had the highest validation AUC.

    Raises:
        FloatingPointError: If the training loss or a validation logit is not finite.
    """
    settings = config.training
    keras.utils.set_random_seed(settings.seed)
    rng = np.random.default_rng(settings.seed)
    encoder, config = _select_inputs(store, encoder, config)
    layout = InputLayout(encoder, config.model.inputs)
    signals = Signals.fit(lambda: store.read_arrays("train", layout), layout, config.model.signals)
    scaler = CounterScaler.fit(next(store.read_arrays("train", layout)), encoder.requests.counters)
    validation_examples = store.read_examples("validation")
    train_shards = (
        scaler.transform(signals.transform_out_of_fold(shard))
        for shard in store.read_arrays("train", layout)
    )
    validation_shards = (
        scaler.transform(signals.transform(shard))
        for shard in store.read_arrays("validation", layout)
    )

    with (
        closing(ShardCache(train_shards, cache_directory)) as train_cache,
        closing(ShardCache(validation_shards, cache_directory)) as validation_cache,
    ):
        signals.drop_fold_statistics()
        dense_dims = _get_dense_dims(train_cache)
        network = CompiledNetwork(layout, config, dense_dims, settings.precision)
        frozen_row_mask = None
        if embeddings is not None:
            table, token_row_mask = network.model.embedding.table, build_token_row_mask(layout)
            table.assign(np.where(token_row_mask[:, None], embeddings, table.numpy()))
            if config.model.skipgram == "frozen":
                frozen_row_mask = token_row_mask
        trainer = Trainer(network, settings, frozen_row_mask)

        best_auc, best_epoch, best_weights = -1.0, 0, []
        for epoch in range(1, settings.epochs + 1):
            start_time = time.perf_counter()
            loss = _train_epoch(trainer, train_cache, scaler, rng, f"{config.name}, epoch {epoch}")
            seconds = time.perf_counter() - start_time
            assign_mean_embeddings(
                network.model.embedding.table, layout, next(train_cache.read_shards())
            )
            with trainer.use_averaged_weights():
                logits = np.concatenate(
                    [network.predict_logits(shard) for shard in validation_cache.read_shards()]
                )
                if not (np.isfinite(loss) and np.isfinite(logits).all()):
                    raise FloatingPointError(
                        f"{config.name}: the loss is not finite in epoch {epoch}. "
                        f"Lower training.learning_rate, which is {settings.learning_rate:g}."
                    )
                epoch_metrics = EpochMetrics(
                    epoch=epoch,
                    training_loss=loss,
                    seconds=seconds,
                    validation=_evaluate_logits(validation_examples, logits),
                )
                if epoch_metrics.validation_auc > best_auc:
                    best_auc, best_epoch = epoch_metrics.validation_auc, epoch
                    best_weights, best_logits = network.model.get_weights(), logits
            if on_epoch_end is not None:
                on_epoch_end(epoch_metrics)
            if epoch - best_epoch >= settings.patience:
                break
            trainer.decay_learning_rates()

    metadata = ModelMetadata(
        config=config,
        dense_dims=dense_dims,
        calibration=Calibration.fit(best_logits, validation_examples["label"].to_numpy()),
        best_epoch=best_epoch,
    )
    return Scorer(metadata, encoder, signals, scaler, best_weights)


def choose_batch_size(settings: TrainingSettings, impression_count: int) -> int:
    """Return `training.batch`, or a size from 64 to 1,024 that gives about 256 steps per epoch."""
    return settings.batch or int(np.clip(impression_count // 256, 64, 1024))


def _select_inputs(
    store: FeatureStore, encoder: Encoder, config: ModelConfig
) -> tuple[Encoder, ModelConfig]:
    """Drop the counters if the model reads none, and the item's identity if most items are new."""
    settings = config.model
    if not (settings.counters and settings.inputs == "all"):
        return copy.replace(encoder, requests=copy.replace(encoder.requests, counters=[])), config
    if encoder.requests.counters and settings.skipgram == "off":
        layout = InputLayout(encoder)
        fraction = compute_new_item_fraction(store.read_arrays("validation", layout), layout)
        if fraction > settings.max_new_item_fraction:
            return drop_item_identity(encoder, config)
    return encoder, config


def _get_dense_dims(cache: ShardCache) -> dict[str, int]:
    first_shard = next(cache.read_shards())
    return {group: block.dense.shape[1] for group, block in first_shard.blocks.items()}


def _train_epoch(
    trainer: Trainer,
    cache: ShardCache,
    scaler: CounterScaler,
    rng: np.random.Generator,
    description: str,
) -> float:
    """Run one epoch and return its mean log loss. `description` labels the progress bar."""
    settings = trainer.settings
    negative_count = cache.impression_count - cache.click_count
    sampled_negative_count: float = negative_count
    if settings.negatives_per_click:
        max_negative_count = settings.negatives_per_click * cache.click_count
        sampled_negative_count = min(negative_count, max_negative_count)
    expected_row_count = cache.click_count + sampled_negative_count
    batch_size = choose_batch_size(settings, int(expected_row_count))

    total_loss, row_count = 0.0, 0
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task_id = progress.add_task(description, total=expected_row_count)
        for shard in cache.read_shards(rng):
            if sampled_negative_count < negative_count:
                shard = downsample_negatives(shard, sampled_negative_count / negative_count, rng)
            if scaler.specs:
                scaler.mask_user_counters(shard, settings.counter_mask_rate, rng)
            for request_indices in bucket_requests(shard, batch_size, rng=rng):
                labels = shard.labels[shard.candidates.get_row_indices(request_indices)]
                total_loss += float(trainer.train_step(build_batch(shard, request_indices), labels))
                row_count += len(labels)
                progress.update(task_id, completed=row_count)
    return total_loss / row_count


def _evaluate_logits(
    examples: pd.DataFrame, logits: np.ndarray
) -> dict[str, dict[str, float | None]]:
    """Return the learning-curve metrics of each age group."""
    metrics_by_group = {}
    for name, rows in metrics.split_by_age_group(examples.assign(score=expit(logits))).items():
        labels, scores = rows["label"].to_numpy(), rows["score"].to_numpy()
        metrics_by_group[name] = {
            "auc": metrics.compute_auc(labels, scores),
            "logloss": metrics.compute_logloss(labels, scores),
            "accuracy": metrics.compute_accuracy(labels, scores),
        }
    return metrics_by_group
