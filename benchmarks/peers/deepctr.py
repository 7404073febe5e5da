"""DeepCTR-Torch's DIN and DIEN."""

from typing import Any
from unittest import mock

import numpy as np

# The import starts a thread that queries PyPI for a newer release.
with mock.patch("threading.Thread.start"):
    import deepctr_torch


def build_model(
    name: str,
    vocabulary_sizes: dict[str, int],
    history_fields: list[str],
    embedding_dim: int,
    seq_length: int,
    **model_options: Any,
) -> Any:
    """Build `din` or `dien`. `history_fields` is a subset of the keys of `vocabulary_sizes`."""
    inputs, models = deepctr_torch.inputs, deepctr_torch.models
    columns = [
        inputs.SparseFeat(field, size, embedding_dim) for field, size in vocabulary_sizes.items()
    ]
    prefixes = ["hist", "neg_hist"] if name == "dien" else ["hist"]
    columns += [
        inputs.VarLenSparseFeat(
            inputs.SparseFeat(
                f"{prefix}_{field}", vocabulary_sizes[field], embedding_dim, embedding_name=field
            ),
            seq_length,
            length_name="seq_length",
        )
        for prefix in prefixes
        for field in history_fields
    ]
    if name == "din":
        return models.DIN(
            columns,
            history_fields,
            dnn_hidden_units=(200, 80),
            att_hidden_size=(36,),
            att_activation="relu",
            **model_options,
        )
    return models.DIEN(
        columns,
        history_fields,
        gru_type="AUGRU",
        use_negsampling=True,
        dnn_hidden_units=(200, 80),
        att_hidden_units=(36,),
        **model_options,
    )


def add_negative_samples(columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Add DIEN's `neg_hist_*` columns, sampled uniformly from the events of all histories."""
    histories = {name: ids for name, ids in columns.items() if name.startswith("hist_")}
    mask = next(iter(histories.values())) > 0
    indices = np.random.default_rng(0).integers(mask.sum(), size=mask.shape)
    return columns | {f"neg_{name}": ids[mask][indices] * mask for name, ids in histories.items()}
