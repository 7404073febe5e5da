"""Encoder, model and training settings. The field names are public settings keys."""

from typing import Annotated, Any, Literal, get_args

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from .records import Record

ModelName = Literal[
    "gati-rs", "bilstm", "lstm", "skipgram-lstm", "token-lstm", "din", "dien", "logistic"
]
MODEL_NAMES: tuple[ModelName, ...] = get_args(ModelName)
Profile = Literal["default", "paper"]
Signal = Literal["counts", "matches", "cooccurrence", "similarity", "summaries"]
Inputs = Literal["all", "ids", "tokens"]
Fraction = Annotated[float, Field(ge=0, lt=1)]


class EncoderSettings(Record):
    max_categories: PositiveInt = Field(
        64, description="A categorical field with more distinct values is treated as an id."
    )
    max_ids: PositiveInt = Field(
        1_000_000, description="Maximum vocabulary size per field. Less frequent ids are unknown."
    )


class ModelSettings(Record):
    embedding: PositiveInt = Field(32, description="Dimension of the id embeddings.")
    units: PositiveInt = Field(32, description="Units of a recurrent layer, per direction.")
    layers: PositiveInt = Field(1, description="Number of recurrent layers.")
    heads: PositiveInt = Field(4, description="Number of attention heads.")
    head_size: PositiveInt = Field(16, description="Dimension of an attention head.")
    hidden: list[PositiveInt] = Field(
        [256, 128], description="Hidden layer sizes of the prediction head."
    )
    activation: Literal["silu", "relu"] = Field(
        "silu", description="Of the prediction head. `din` and `dien` always use Dice."
    )
    dropout: Fraction = Field(0.3, description="Dropout rate in the prediction head.")
    interaction: bool = Field(
        True, description="Add the product of the candidate and the encoded history as a feature."
    )
    signals: list[Signal] = Field(
        list(get_args(Signal)),
        description="The groups of training-split statistics to use as features.",
    )
    counters: bool = Field(True, description="Use the point-in-time counters as inputs.")
    max_new_item_fraction: Annotated[float, Field(ge=0, le=1)] = Field(
        0.25,
        description="With counters, drop item ids and signals if more validation items are new.",
    )
    inputs: Inputs = Field(
        "all", description="The inputs: `all`, only `ids` and categories, or only event `tokens`."
    )
    skipgram: Literal["off", "frozen", "tuned"] = Field(
        "off", description="Initialize from skip-gram embeddings, and freeze or fine-tune them."
    )


class TrainingSettings(Record):
    seed: NonNegativeInt = Field(
        0, description="Random seed for initialization, dropout and shuffling."
    )
    epochs: PositiveInt = Field(20, description="Maximum number of epochs.")
    patience: PositiveInt = Field(
        2, description="Stop after this many epochs without a higher validation AUC."
    )
    batch: PositiveInt | None = Field(
        None, description="Impressions per batch. Defaults to 64 to 1,024, by data set size."
    )
    optimizer: Literal["adam", "adamw", "adagrad"] = Field(
        "adam", description="Optimizer of the dense weights. Embeddings use sparse Adagrad."
    )
    learning_rate: PositiveFloat = Field(0.003, description="Learning rate of the dense weights.")
    decay: Annotated[float, Field(gt=0, le=1)] = Field(
        0.7, description="Multiplies the learning rates after each epoch."
    )
    l2: NonNegativeFloat = Field(
        0.0, description="L2 coefficient of the attention and output kernels."
    )
    embedding_rate: PositiveFloat = Field(0.05, description="Learning rate of the embeddings.")
    embedding_l2: NonNegativeFloat = Field(
        0.1, description="L2 coefficient of the embedding rows in a batch."
    )
    unknown_rate: Fraction = Field(
        0.1, description="Fraction of ids replaced by the unknown id in training."
    )
    counter_mask_rate: Fraction = Field(
        0.05, description="The fraction of training requests whose user counters are masked."
    )
    averaging: Fraction = Field(
        0.995, description="Decay of the dense weights' moving average; 0 disables it."
    )
    click_weight: Annotated[float, Field(gt=0, lt=1)] = Field(
        0.5, description="Loss weight w of clicks. Non-clicks get 1 − w."
    )
    negatives_per_click: PositiveFloat | None = Field(
        3.0, description="Down-sample training to this many non-clicks per click."
    )
    precision: Literal["float32", "mixed_bfloat16"] = Field(
        "float32", description="Keras dtype policy in training. Scoring always uses float32."
    )


class SkipgramSettings(Record):
    window: PositiveInt = Field(10, description="Context tokens on each side of a token.")
    negatives: PositiveInt = Field(64, description="Negative samples in the sampled softmax.")
    epochs: PositiveInt = Field(5, description="Number of epochs over the training sequences.")


class ModelConfig(Record):
    """The architecture and all hyperparameters of one model."""

    name: ModelName
    model: ModelSettings = ModelSettings()
    training: TrainingSettings = TrainingSettings()
    skipgram: SkipgramSettings = SkipgramSettings()


Sections = dict[str, dict[str, Any]]
"""Setting values by section name and key."""

_MODEL_DEFAULTS: dict[str, Sections] = {
    "skipgram-lstm": {"model": {"skipgram": "frozen"}},
    "logistic": {"model": {"embedding": 1, "hidden": [], "dropout": 0.0}},
}
_PAPER_COMMON_SETTINGS: Sections = {
    "model": {"signals": [], "interaction": False, "counters": False, "activation": "relu"},
    "training": {
        "negatives_per_click": None,
        "learning_rate": 0.001,
        "decay": 1.0,
        "averaging": 0.0,
        "patience": 5,
        "epochs": 50,
    },
    "skipgram": {"window": 1},
}
_GATI_RS_PAPER_SETTINGS: Sections = {
    "model": {
        "embedding": 64,
        "units": 128,
        "layers": 2,
        "heads": 8,
        "head_size": 64,
        "hidden": [128, 256, 128],
        "dropout": 0.5,
    },
    "training": {"batch": 256, "l2": 0.0005},
}
_SKIPGRAM_PAPER_SETTINGS: Sections = {
    "model": {"embedding": 64, "units": 64, "hidden": [], "dropout": 0.0, "inputs": "tokens"},
    "training": {"batch": 128, "optimizer": "adamw"},
}
_DIN_DIEN_PAPER_SETTINGS: Sections = {
    "model": {"hidden": [200, 80], "dropout": 0.5},
    "training": {"batch": 128, "optimizer": "adagrad", "learning_rate": 0.1},
}
_PAPER_SETTINGS_BY_MODEL: dict[str, Sections] = {
    **dict.fromkeys(["gati-rs", "bilstm", "lstm"], _GATI_RS_PAPER_SETTINGS),
    **dict.fromkeys(["skipgram-lstm", "token-lstm"], _SKIPGRAM_PAPER_SETTINGS),
    **dict.fromkeys(["din", "dien"], _DIN_DIEN_PAPER_SETTINGS),
}


def build_model_config(name: ModelName, profile: Profile, **overrides: Record) -> ModelConfig:
    """Merge the profile's settings, the model's defaults and `overrides`; later ones win.

    Args:
        name: The architecture.
        profile: `paper` starts from the hyperparameters of the model's paper.
        **overrides: The `model`, `training` or `skipgram` section. Only fields that were set
            explicitly are used.
    """
    sources: list[Sections] = []
    if profile == "paper":
        sources += [_PAPER_COMMON_SETTINGS, _PAPER_SETTINGS_BY_MODEL.get(name, {})]
    sources.append(_MODEL_DEFAULTS.get(name, {}))
    sources.append({key: value.model_dump(exclude_unset=True) for key, value in overrides.items()})
    sections: Sections = {}
    for source in sources:
        for section_name, values in source.items():
            sections[section_name] = sections.get(section_name, {}) | values
    return ModelConfig.model_validate({"name": name, **sections})
