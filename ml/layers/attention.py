"""The candidate's row of multi-head self-attention over X = [U; P; H] (Liu et al. 2025)."""

from typing import Any

import keras
from keras import ops
from keras.initializers import RandomNormal

from . import Tensor, gather_rows, masked_softmax


class CandidateAttention(keras.layers.Layer):
    """softmax(q Kᵀ / √d) V for each head, where the candidate is the only query.

    With one query, q·(x Wk) = (q Wkᵀ)·x and Σ a (x Wv) = (Σ a x) Wv. The key and value projections
    therefore run once per candidate instead of once per timestep, with an identical result. A key
    bias would add a constant to all of a query's logits, so there is none.

    Args:
        hidden_dim: The dimension of the inputs and of the output.
        num_heads: The number of attention heads.
        head_dim: The dimension d of each head.
    """

    def __init__(self, hidden_dim: int, num_heads: int, head_dim: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.num_heads, self.head_dim = num_heads, head_dim
        stddev, dtype = hidden_dim**-0.5, self.dtype_policy
        self.query_dense = keras.layers.Dense(num_heads * head_dim, name="query", dtype=dtype)
        self.key_kernel = self.add_weight(
            (num_heads, head_dim, hidden_dim), RandomNormal(stddev=stddev), name="key_kernel"
        )
        self.value_kernel = self.add_weight(
            (num_heads, hidden_dim, head_dim), RandomNormal(stddev=stddev), name="value_kernel"
        )
        self.value_bias = self.add_weight((num_heads, head_dim), "zeros", name="value_bias")
        self.output_dense = keras.layers.Dense(hidden_dim, name="output", dtype=dtype)

    def get_kernels(self) -> list[keras.Variable]:
        return [
            self.query_dense.kernel,
            self.key_kernel,
            self.value_kernel,
            self.output_dense.kernel,
        ]

    def call(
        self,
        candidates: Tensor,
        sequence: Tensor,
        sequence_mask: Tensor,
        request_index: Tensor,
        slot: Tensor,
    ) -> Tensor:
        """Attend from each candidate to itself and to its request's sequence.

        Args:
            candidates: Shape `(candidates, hidden_dim)`.
            sequence: Shape `(requests, seq_length, hidden_dim)`.
            sequence_mask: Shape `(requests, seq_length)`, false at padding.
            request_index: Each candidate's request, shape `(candidates,)`.
            slot: Each candidate's index within its request, shape `(candidates,)`.

        Returns:
            A tensor of shape `(candidates, hidden_dim)`.
        """
        query = ops.reshape(self.query_dense(candidates), [-1, self.num_heads, self.head_dim])
        projected_query = ops.einsum("nhs,hsw->nhw", query * self.head_dim**-0.5, self.key_kernel)

        self_logits = ops.matmul(projected_query, candidates[:, :, None])
        keys = ops.transpose(sequence, [0, 2, 1])
        sequence_logits = _matmul_by_request(projected_query, keys, request_index, slot)
        logits = ops.concatenate([self_logits, sequence_logits], axis=-1)
        mask = ops.concatenate([ops.ones_like(sequence_mask[:, :1]), sequence_mask], axis=1)
        weights = masked_softmax(logits, gather_rows(mask, request_index)[:, None])

        attention_output = weights[..., :1] * candidates[:, None]
        attention_output += _matmul_by_request(weights[..., 1:], sequence, request_index, slot)
        heads = ops.einsum("nhw,hws->nhs", attention_output, self.value_kernel) + self.value_bias
        return self.output_dense(ops.reshape(heads, [-1, self.num_heads * self.head_dim]))


def _matmul_by_request(left: Tensor, right: Tensor, request_index: Tensor, slot: Tensor) -> Tensor:
    """Compute `left @ right[request_index]` without copying `right` for each candidate.

    `left` is `(candidates, num_heads, input_dim)`; `right` is `(requests, input_dim, output_dim)`.
    """
    request_count, input_dim, output_dim = ops.shape(right)
    num_heads = left.shape[1]
    slot_count = ops.max(slot) + 1
    padded_count = request_count * slot_count
    padded_index = request_index * slot_count + slot
    is_rectangular = ops.shape(padded_index)[0] == padded_count
    padded_left = ops.cond(
        is_rectangular,
        lambda: left,
        lambda: ops.scatter(padded_index[:, None], left, [padded_count, num_heads, input_dim]),
    )
    padded_left = ops.reshape(padded_left, [request_count, slot_count * num_heads, input_dim])
    product = ops.reshape(ops.matmul(padded_left, right), [padded_count, num_heads, output_dim])
    return ops.cond(is_rectangular, lambda: product, lambda: gather_rows(product, padded_index))
