"""The embedding of `MEAN_IMPUTED_INDEX`: a vocabulary's mean embedding over training rows."""

import keras
import numpy as np

from ..data.request_arrays import InputLayout, RequestArrays
from ..encoding.encoder import MEAN_IMPUTED_INDEX


def assign_mean_embeddings(
    table: keras.Variable, layout: InputLayout, requests: RequestArrays
) -> None:
    """Set each vocabulary's mean-imputed row of `table` to its mean over the ids of `requests`.

    A vocabulary that several groups share is averaged over the first, so over the candidates.
    """
    ids_by_vocabulary: dict[str, np.ndarray] = {}
    for group, block in requests.blocks.items():
        for name, ids in zip(layout.list_vocabularies(group), block.ids.T, strict=True):
            if len(ids):
                ids_by_vocabulary.setdefault(name, ids)
    embeddings = np.array(table.numpy())
    for name, ids in ids_by_vocabulary.items():
        frequencies, offset = np.bincount(ids) / len(ids), layout.row_offsets[name]
        rows = embeddings[offset : offset + len(frequencies)]
        embeddings[offset + MEAN_IMPUTED_INDEX] = frequencies.astype(np.float32) @ rows
    table.assign(embeddings)
