"""The encoder of a log whose only features are item ids and category ids."""

from ml.encoding.encoder import Encoder, Vocabulary
from ml.schema import FeatureType, History, Schema

FIELDS: dict[str, FeatureType] = {"item": "id", "category": "id"}
SCHEMA = Schema(candidate=FIELDS, histories={"events": History(fields=FIELDS)}, zone=None)


def build_id_encoder(item_count: int, category_count: int) -> Encoder:
    vocabularies = {
        field: Vocabulary(values=list(map(str, range(size))), one_hot=False)
        for field, size in zip(FIELDS, (item_count, category_count), strict=True)
    }
    return Encoder(
        requests=SCHEMA, features=SCHEMA.list_features(), scalers={}, vocabularies=vocabularies
    )
