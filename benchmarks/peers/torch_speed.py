"""Measures the PyTorch libraries' training throughput, with Adagrad, no L2 and prebuilt tensors.

python -m benchmarks.peers.torch_speed deepctr|rechub MODEL ITEM_COUNT REQUEST_SIZE
"""

import sys
from collections.abc import Callable

import numpy as np
import torch

from ..workload import (
    BATCH_SIZE,
    CATEGORY_COUNT,
    EMBEDDING_DIM,
    SEQ_LENGTH,
    Workload,
    get_categories,
    measure_median_seconds,
)

# These libraries concatenate the embeddings of the two fields, where gati sums them.
FIELD_DIM = EMBEDDING_DIM // 2
ForwardPass = Callable[[], tuple[torch.Tensor, torch.Tensor | float]]
"""Returns the batch's click probabilities and its auxiliary loss."""


def build_deepctr(
    name: str, vocabulary_sizes: dict[str, int], columns: dict[str, np.ndarray]
) -> tuple[torch.nn.Module, ForwardPass]:
    from .deepctr import add_negative_samples, build_model

    model = build_model(
        name,
        vocabulary_sizes,
        list(vocabulary_sizes),
        FIELD_DIM,
        SEQ_LENGTH,
        l2_reg_embedding=0,
        dnn_dropout=0.5,
    )
    columns = add_negative_samples(columns) | {"seq_length": np.full(BATCH_SIZE, SEQ_LENGTH)}
    matrix = np.hstack([columns[key].reshape(BATCH_SIZE, -1) for key in model.feature_index])
    inputs = torch.tensor(matrix).float()
    return model, lambda: (model(inputs)[:, 0], model.aux_loss.sum())


def build_rechub_din(
    vocabulary_sizes: dict[str, int], columns: dict[str, np.ndarray]
) -> tuple[torch.nn.Module, ForwardPass]:
    from torch_rechub.basic.features import SequenceFeature, SparseFeature
    from torch_rechub.models.ranking import DIN

    candidate_features = [
        SparseFeature(field, size, FIELD_DIM) for field, size in vocabulary_sizes.items()
    ]
    history_features = [
        SequenceFeature(f"hist_{field}", size, FIELD_DIM, "concat", shared_with=field)
        for field, size in vocabulary_sizes.items()
    ]
    model = DIN(
        [SparseFeature("constant", 1, FIELD_DIM)],
        history_features,
        candidate_features,
        {"dims": [200, 80], "dropout": 0.5},
        {"dims": [36], "activation": "relu"},
    )
    columns = columns | {"constant": np.zeros(BATCH_SIZE, int)}
    inputs = {key: torch.tensor(values) for key, values in columns.items()}
    return model, lambda: (model(inputs), 0.0)


def measure_training(library: str, name: str, item_count: int, request_size: int) -> float:
    """Return the throughput in impressions per second."""
    workload = Workload.generate(item_count, request_size, BATCH_SIZE)
    histories, candidates, labels = workload.to_impressions()
    columns = {
        "item": candidates,
        "category": get_categories(candidates),
        "hist_item": histories,
        "hist_category": get_categories(histories),
    }
    vocabulary_sizes = {"item": item_count, "category": CATEGORY_COUNT}
    if library == "deepctr":
        model, run_forward_pass = build_deepctr(name, vocabulary_sizes, columns)
    elif (library, name) == ("rechub", "din"):
        model, run_forward_pass = build_rechub_din(vocabulary_sizes, columns)
    else:
        raise ValueError(f"Expected deepctr, or rechub with din; received {library} with {name}.")
    optimizer = torch.optim.Adagrad(model.parameters(), 0.001)

    def run_train_step() -> None:
        optimizer.zero_grad()
        probabilities, auxiliary_loss = run_forward_pass()
        loss = torch.nn.functional.binary_cross_entropy(probabilities, torch.tensor(labels))
        (loss + auxiliary_loss).backward()
        optimizer.step()

    return BATCH_SIZE / measure_median_seconds(run_train_step, 25)


if __name__ == "__main__":
    print(measure_training(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])))
