"""Builds a Keras model and traces it once for batches of any shape."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from ..data.batches import Batch, bucket_requests, build_batch
from ..data.request_arrays import InputLayout, RequestArrays
from ..models import get_model_class
from ..schema import CANDIDATE, CONTEXT
from ..settings import ModelConfig

SCORING_BATCH_SIZE = 2048


def get_device_name() -> str:
    """Return the name of the first GPU, or "CPU"."""
    gpus = tf.config.list_physical_devices("GPU")
    return tf.config.experimental.get_device_details(gpus[0])["device_name"] if gpus else "CPU"


def compile_function(
    function: Callable[..., tf.Tensor], *signature: Any
) -> Callable[..., tf.Tensor]:
    """Wrap `function` in a graph that is traced on the first call.

    The graph takes flattened arguments, which saves about 1 ms of argument checks per call.

    Args:
        function: The function to trace.
        *signature: A nested structure of `tf.TensorSpec` for each argument of `function`.
    """

    def call_with_flat_arguments(*tensors: tf.Tensor) -> tf.Tensor:
        return function(*tf.nest.pack_sequence_as(signature, tensors))

    @cache
    def trace_graph() -> Callable[..., tf.Tensor]:
        graph_function = tf.function(call_with_flat_arguments, autograph=False)
        return graph_function.get_concrete_function(*tf.nest.flatten(signature))

    def call_graph(*arguments: Any) -> tf.Tensor:
        return trace_graph()(*map(tf.constant, tf.nest.flatten(arguments)))

    return call_graph


class CompiledNetwork:
    """A built `ClickModel` with a traced forward pass.

    Args:
        layout: The input columns and the vocabulary sizes.
        config: The architecture and its hyperparameters.
        dense_dims: The number of dense columns in each group, including signals.
        precision: The name of a Keras dtype policy.
    """

    def __init__(
        self,
        layout: InputLayout,
        config: ModelConfig,
        dense_dims: dict[str, int],
        precision: str = "float32",
    ) -> None:
        self.input_signature = _build_input_signature(layout, dense_dims)
        # The global policy also covers layers that a subclass creates without a dtype.
        with _use_dtype_policy(precision):
            self.model = get_model_class(config.name)(layout, config)
            self.model(tf.nest.map_structure(_build_dummy_input, self.input_signature))
        self._run_forward_pass = compile_function(self.model, self.input_signature)

    def predict_logits(self, requests: RequestArrays) -> np.ndarray:
        """Return one logit per candidate, in the order of `requests`."""
        logits = np.empty(len(requests.candidates.ids), np.float32)
        for request_indices in bucket_requests(requests, SCORING_BATCH_SIZE):
            row_indices = requests.candidates.get_row_indices(request_indices)
            logits[row_indices] = self._run_forward_pass(build_batch(requests, request_indices))
        return logits


def _build_input_signature(layout: InputLayout, dense_dims: dict[str, int]) -> Batch:
    def build_group_specs(group: str, batch_shape: list[None]) -> Batch:
        return {
            "ids": tf.TensorSpec([*batch_shape, len(layout.list_id_features(group))], tf.int32),
            "dense": tf.TensorSpec([*batch_shape, dense_dims[group]], tf.float32),
        }

    int_vector_spec = tf.TensorSpec([None], tf.int32)
    return {
        CONTEXT: build_group_specs(CONTEXT, [None]),
        CANDIDATE: build_group_specs(CANDIDATE, [None]),
        "request_index": int_vector_spec,
        "slot": int_vector_spec,
        "histories": [
            build_group_specs(name, [None, None]) | {"length": int_vector_spec}
            for name in layout.history_names
        ],
    }


def _build_dummy_input(spec: tf.TensorSpec) -> tf.Tensor:
    """Use size 2 for dynamic axes, because Keras warns about a softmax over an axis of size 1."""
    return tf.zeros([2 if size is None else size for size in spec.shape], spec.dtype)


@contextmanager
def _use_dtype_policy(name: str) -> Iterator[None]:
    previous_policy = keras.config.dtype_policy()
    keras.config.set_dtype_policy(name)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(previous_policy)
