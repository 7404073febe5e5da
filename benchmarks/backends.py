"""Compares each network's logits and gradients on JAX with those on TensorFlow.

python -m benchmarks.backends reference.npz
KERAS_BACKEND=jax JAX_DISABLE_JIT=1 python -m benchmarks.backends reference.npz

The first command saves the reference, and the second compares with it. JIT is disabled because JAX
cannot compile data-dependent shapes.
"""

import sys

import keras
import numpy as np

from ml.data.batches import Batch
from ml.data.request_arrays import InputLayout
from ml.layers import Tensor
from ml.models import ClickModel, get_model_class
from ml.schema import CANDIDATE, CONTEXT
from ml.settings import MODEL_NAMES, ModelName, build_model_config

from .id_encoder import FIELDS, build_id_encoder
from .measurement import print_header, print_row
from .workload import SEQ_LENGTH

REQUEST_COUNT, MAX_REQUEST_SIZE, VOCABULARY_SIZE, DENSE_DIM = 64, 4, 500, 3
LAYOUT = InputLayout(build_id_encoder(VOCABULARY_SIZE, VOCABULARY_SIZE))


def generate_batch() -> Batch:
    """Generate requests of 1 to `MAX_REQUEST_SIZE` candidates and 0 to `SEQ_LENGTH` events."""
    rng = np.random.default_rng(0)

    def generate_block(field_count: int, *shape: int) -> Batch:
        ids = rng.integers(VOCABULARY_SIZE, size=(*shape, field_count), dtype=np.int32)
        return {"ids": ids, "dense": rng.standard_normal((*shape, DENSE_DIM), np.float32)}

    last_slots = rng.integers(MAX_REQUEST_SIZE, size=(REQUEST_COUNT, 1))
    request_index, slot = np.nonzero(np.arange(MAX_REQUEST_SIZE) <= last_slots)
    lengths = np.linspace(0, SEQ_LENGTH, REQUEST_COUNT, dtype=np.int32)
    batch = {
        CONTEXT: generate_block(0, REQUEST_COUNT),
        CANDIDATE: generate_block(len(FIELDS), len(request_index)),
        "request_index": request_index.astype(np.int32),
        "slot": slot.astype(np.int32),
        "histories": [generate_block(len(FIELDS), REQUEST_COUNT, SEQ_LENGTH) | {"length": lengths}],
    }
    return keras.tree.map_structure(keras.ops.convert_to_tensor, batch)


def build_seeded_model(name: ModelName, batch: Batch, precision: str) -> ClickModel:
    """Build the `paper` profile with weights from NumPy, because the backends' RNGs differ."""
    keras.config.set_dtype_policy(precision)
    model = get_model_class(name)(LAYOUT, build_model_config(name, "paper"))
    model(batch)
    rng = np.random.default_rng(0)
    for weight in model.trainable_weights:
        weight.assign(rng.normal(0, 0.08, weight.shape))
    return model


def compute_outputs(model: ClickModel, batch: Batch, training: bool) -> dict[str, np.ndarray]:
    """Return the `logits`, and the flattened `gradient` of the loss."""

    def compute_loss(weights: list[Tensor]) -> tuple[Tensor, Tensor]:
        non_trainable_values = [variable.value for variable in model.non_trainable_variables]
        logits, _, auxiliary_losses = model.stateless_call(
            weights, non_trainable_values, batch, training=training, return_losses=True
        )
        return keras.ops.mean(keras.ops.softplus(logits)) + sum(auxiliary_losses), logits

    weights = [keras.ops.convert_to_tensor(weight.numpy()) for weight in model.trainable_variables]
    if keras.backend.backend() == "jax":
        import jax

        gradients, logits = jax.grad(compute_loss, has_aux=True)(weights)
    else:
        import tensorflow as tf

        with tf.GradientTape() as tape:
            tape.watch(weights)
            loss, logits = compute_loss(weights)
        gradients = tape.gradient(loss, weights, unconnected_gradients="zero")
        gradients = map(tf.convert_to_tensor, gradients)
    flat_gradient = np.concatenate([np.ravel(gradient) for gradient in gradients])
    return {"logits": np.asarray(logits), "gradient": flat_gradient}


def save_reference(path: str, batch: Batch) -> None:
    arrays: dict[str, np.ndarray] = {}
    for name in MODEL_NAMES:
        outputs = compute_outputs(build_seeded_model(name, batch, "float32"), batch, training=False)
        arrays |= {f"{name}/{key}": values for key, values in outputs.items()}
    np.savez(path, allow_pickle=False, **arrays)


def compare_with_reference(path: str, batch: Batch) -> None:
    """Print each model's relative errors in the Euclidean norm."""
    reference = np.load(path)
    print_header("Model", "Precision", "Logit error", "Gradient error", "Finite in training")
    for name in MODEL_NAMES:
        for precision in ("float32", "mixed_bfloat16"):
            model = build_seeded_model(name, batch, precision)
            errors = []
            for key, actual in compute_outputs(model, batch, training=False).items():
                expected = reference[f"{name}/{key}"]
                errors.append(np.linalg.norm(actual - expected) / np.linalg.norm(expected))
            is_finite = np.isfinite(compute_outputs(model, batch, training=True)["gradient"]).all()
            print_row(name, precision, *(f"{error:.1e}" for error in errors), is_finite)


if __name__ == "__main__":
    if keras.backend.backend() == "tensorflow":
        save_reference(sys.argv[1], generate_batch())
    else:
        compare_with_reference(sys.argv[1], generate_batch())
