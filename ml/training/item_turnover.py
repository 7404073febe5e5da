"""The inputs to drop where most of the items to score are newer than the training split."""

import copy
from collections.abc import Iterable

from ..data.request_arrays import InputLayout, RequestArrays
from ..encoding.encoder import UNKNOWN_INDEX, Encoder
from ..schema import CANDIDATE
from ..settings import ModelConfig

MAX_HISTORY_LENGTH = 5


def compute_new_item_fraction(shards: Iterable[RequestArrays], layout: InputLayout) -> float:
    """Return the fraction of the impressions of `shards` whose item is not in the vocabulary."""
    fields = layout.list_vocabularies(CANDIDATE)
    if "item" not in fields:
        return 0.0
    new_count = impression_count = 0
    for shard in shards:
        new_count += int((shard.candidates.ids[:, fields.index("item")] == UNKNOWN_INDEX).sum())
        impression_count += len(shard.candidates.ids)
    return new_count / max(impression_count, 1)


def drop_item_identity(encoder: Encoder, config: ModelConfig) -> tuple[Encoder, ModelConfig]:
    """Remove the item id and the signals, and shorten the histories.

    They describe every item in training but few at scoring, so the network must not rely on them.
    """
    encoder = copy.replace(
        encoder,
        max_history_length=MAX_HISTORY_LENGTH,
        features=[feature for feature in encoder.features if feature.vocabulary_name != "item"],
        vocabularies={
            name: entry for name, entry in encoder.vocabularies.items() if name != "item"
        },
    )
    return encoder, copy.replace(config, model=copy.replace(config.model, signals=[]))
