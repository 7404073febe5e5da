"""Compares the layers with the papers' equations in NumPy. Random biases expose dropped masks."""

from functools import partial

import keras
import numpy as np
import pytest
from scipy.special import expit, softmax

from ml.layers.activation_unit import ActivationUnit
from ml.layers.attention import CandidateAttention
from ml.layers.augru import AUGRU
from ml.layers.auxiliary_loss import AuxiliaryLoss
from ml.layers.dice import Dice
from ml.layers.embedding import SparseEmbedding
from ml.layers.prediction_head import PredictionHead
from ml.layers.recurrent import HistoryLSTM

LENGTHS = np.array([4, 0, 2], np.int32)


@pytest.fixture
def sample_normal():
    rng = np.random.default_rng(0)
    return lambda *shape: rng.normal(0, 0.7, shape).astype(np.float32)


def call_with_random_weights(layer, sample_normal, *inputs):
    inputs = tuple(map(keras.ops.convert_to_tensor, inputs))
    layer(*inputs)
    for weight in layer.trainable_weights:
        weight.assign(sample_normal(*weight.shape))
    return keras.tree.map_structure(np.asarray, layer(*inputs))


def run_reference_lstm(layer, sequence):
    kernel, recurrent_kernel, bias = layer.get_weights()
    h = c = np.zeros(len(recurrent_kernel))
    states = []
    for x in sequence:
        i, f, g, o = np.split(x @ kernel + h @ recurrent_kernel + bias, 4)
        c = expit(f) * c + expit(i) * np.tanh(g)
        h = expit(o) * np.tanh(c)
        states.append(h)
    return np.array(states)


@pytest.mark.parametrize(
    "create_layer",
    [
        partial(ActivationUnit, 4),
        partial(CandidateAttention, 4, 2, 2),
        partial(AUGRU, 4),
        AuxiliaryLoss,
        Dice,
        partial(SparseEmbedding, 6, 4),
        partial(PredictionHead, [4], 0.1, Dice),
        partial(HistoryLSTM, 4, 1, True),
    ],
)
def test_layer_accepts_name_and_dtype(create_layer):
    layer = create_layer(name="custom", dtype="mixed_bfloat16")
    assert (layer.name, layer.compute_dtype) == ("custom", "bfloat16")


def test_bilstm_reads_both_directions_and_ignores_padding(sample_normal):
    layer, sequence = HistoryLSTM(3, 2, bidirectional=True), sample_normal(3, 4, 5)
    states, final_state = call_with_random_weights(layer, sample_normal, sequence, LENGTHS)
    for index in (0, 2):
        expected = sequence[index, : LENGTHS[index]]
        for forward, backward in zip(layer.forward_layers, layer.backward_layers, strict=True):
            backward_states = run_reference_lstm(backward, expected[::-1])[::-1]
            expected = np.hstack([run_reference_lstm(forward, expected), backward_states])
        assert states[index, : LENGTHS[index]] == pytest.approx(expected, abs=1e-5)
        expected_final_state = np.hstack([expected[-1, :3], expected[0, 3:]])
        assert final_state[index] == pytest.approx(expected_final_state, abs=1e-5)
    assert not final_state[1].any()


def test_attention_equals_the_candidate_row_of_self_attention(sample_normal):
    layer = CandidateAttention(hidden_dim=6, num_heads=2, head_dim=4)
    candidates, sequence = sample_normal(4, 6), sample_normal(3, 4, 6)
    request_index, slot = np.array([[0, 0, 1, 2], [0, 1, 0, 0]], np.int32)
    mask = np.arange(4) < LENGTHS[:, None]
    outputs = call_with_random_weights(
        layer, sample_normal, candidates, sequence, mask, request_index, slot
    )

    query_kernel, query_bias = layer.query_dense.get_weights()
    output_kernel, output_bias = layer.output_dense.get_weights()
    projections = [
        (query_kernel.reshape(6, 2, 4), query_bias.reshape(2, 4)),
        (layer.key_kernel.numpy().transpose(2, 0, 1), sample_normal(2, 4)),
        (layer.value_kernel.numpy().transpose(1, 0, 2), layer.value_bias.numpy()),
    ]
    keras_attention = keras.layers.MultiHeadAttention(2, 4)
    keras_attention(sequence, sequence)
    projection_weights = [weight for projection in projections for weight in projection]
    keras_attention.set_weights([*projection_weights, output_kernel.reshape(2, 4, 6), output_bias])
    for candidate, index, output in zip(candidates, request_index, outputs, strict=True):
        x = np.vstack([candidate, sequence[index, : LENGTHS[index]]])
        q, k, v = (
            np.einsum("tw,whs->hts", x, kernel) + bias[:, None] for kernel, bias in projections
        )
        heads = softmax(q @ k.transpose(0, 2, 1) / np.sqrt(4), axis=-1) @ v
        assert output == pytest.approx(heads[:, 0].ravel() @ output_kernel + output_bias, abs=1e-4)
        assert output == pytest.approx(
            np.asarray(keras_attention(x[None], x[None]))[0, 0], abs=1e-4
        )


def test_dice_uses_batch_statistics_in_training_and_moving_averages_in_inference(sample_normal):
    layer, x = Dice(), sample_normal(50, 3) + 2
    call_with_random_weights(layer, sample_normal, x)

    def compute_dice(mean, variance):
        p = expit((x - mean) / np.sqrt(variance + 1e-8))
        return p * x + (1 - p) * layer.alpha.numpy() * x

    training_output = np.asarray(layer(x, training=True))
    assert training_output == pytest.approx(compute_dice(x.mean(0), x.var(0)), abs=1e-5)
    expected = compute_dice(*layer.batch_norm.get_weights())
    assert np.asarray(layer(x)) == pytest.approx(expected, abs=1e-5)


def test_augru_scales_the_update_gate_by_the_attention_weight(sample_normal):
    layer, sequence, request_index = AUGRU(3), sample_normal(2, 4, 5), np.array([0, 0, 1], np.int32)
    attention = expit(sample_normal(3, 4)) * (np.arange(4) < 3)
    outputs = call_with_random_weights(layer, sample_normal, sequence, attention, request_index)
    kernel, bias = layer.input_dense.get_weights()
    (w_u, w_r, w_h), (b_u, b_r, b_h) = np.split(kernel, 3, axis=-1), np.split(bias, 3)
    u_u, u_r, u_h = np.split(layer.recurrent_kernel.numpy(), 3, axis=-1)
    for index, output in enumerate(outputs):
        h = np.zeros(3)
        for x, a in zip(sequence[request_index[index], :3], attention[index], strict=False):
            u, r = a * expit(x @ w_u + h @ u_u + b_u), expit(x @ w_r + h @ u_r + b_r)
            h = (1 - u) * h + u * np.tanh(x @ w_h + r * (h @ u_h) + b_h)
        assert output == pytest.approx(h, abs=1e-5)


def test_auxiliary_loss_excludes_negatives_from_padding_and_the_same_history(sample_normal):
    states, sequence = sample_normal(2, 4, 3), sample_normal(2, 4, 3)
    tokens, mask = np.arange(8).reshape(2, 4), np.arange(4) < np.array([[3], [0]])
    loss = AuxiliaryLoss()(*map(keras.ops.convert_to_tensor, (states, sequence, tokens, mask)))
    positive_logits = (states[0, :2] * sequence[0, 1:3]).sum(1)
    assert float(loss) == pytest.approx(-np.log(expit(positive_logits)).mean(), abs=1e-6)


def test_activation_unit_is_an_mlp_over_query_key_and_product(sample_normal):
    layer = ActivationUnit(5, hidden_dim=3)
    queries, sequences = sample_normal(2, 5), sample_normal(2, 4, 5)
    outputs = call_with_random_weights(layer, sample_normal, queries, sequences)
    query_kernel, bias = layer.query_dense.get_weights()
    output_kernel, output_bias = layer.output_dense.get_weights()
    kernel = np.vstack([query_kernel, layer.key_kernel.numpy(), layer.product_kernel.numpy()])
    for query, keys, scores in zip(queries, sequences, outputs, strict=True):
        inputs = np.array([[*query, *key, *(query * key)] for key in keys])
        expected = np.maximum(inputs @ kernel + bias, 0) @ output_kernel + output_bias
        assert scores == pytest.approx(expected[:, 0], abs=1e-5)
