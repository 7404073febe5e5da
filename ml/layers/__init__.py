"""Keras layers. Masks are always explicit arguments, because Keras drops implicit ones silently.

In shapes, `requests` and `candidates` are the numbers of each in a batch. Every layer passes
`**kwargs`, such as `name` and `dtype`, to `keras.layers.Layer`.
"""

from typing import Any

from keras import ops

Tensor = Any
"""A tensor of the active Keras backend."""


def gather_rows(values: Tensor, indices: Tensor) -> Tensor:
    """Return `values[indices]`, a form of indexing that not every backend supports."""
    return ops.take(values, indices, axis=0)


def masked_softmax(logits: Tensor, mask: Tensor) -> Tensor:
    """Softmax over the last axis where `mask` is true. A fully masked row gets uniform weights."""
    return ops.softmax(ops.where(mask, logits, -1e30))
