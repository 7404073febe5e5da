"""Trains a peer on the output of `benchmarks.export`, with early stopping on validation AUC.

python -m benchmarks.peers.exported_features lightgbm|din|dien FEATURES.npz
"""

import copy
import json
import sys

import numpy as np
from sklearn.metrics import roc_auc_score

Columns = dict[str, np.ndarray]

LIGHTGBM_PARAMETERS = {
    "objective": "binary",
    "metric": "auc",
    "learning_rate": 0.05,
    "num_leaves": 31,
    "min_data_in_leaf": 100,
    "feature_fraction": 0.5,
    "bagging_fraction": 0.8,
    "bagging_freq": 1,
    "verbose": -1,
}
EARLY_STOPPING_EPOCHS, MIN_AUC_GAIN = 2, 0.0005
PREDICTION_BATCH_SIZE = 4096


def predict_with_lightgbm(train: Columns, validation: Columns, test: Columns) -> list[np.ndarray]:
    """Return the validation scores and the test scores."""
    import lightgbm

    model = lightgbm.train(
        LIGHTGBM_PARAMETERS,
        lightgbm.Dataset(train["dense"], train["label"]),
        num_boost_round=2000,
        valid_sets=[lightgbm.Dataset(validation["dense"], validation["label"])],
        callbacks=[lightgbm.early_stopping(50, verbose=False)],
    )
    return [np.asarray(model.predict(split["dense"])) for split in (validation, test)]


def predict_with_deepctr(name: str, splits: list[Columns]) -> list[np.ndarray]:
    """Return the validation scores and the test scores. `splits` is train, validation and test."""
    import torch

    from .deepctr import add_negative_samples, build_model

    history_fields = [key.removeprefix("hist_") for key in splits[0] if key.startswith("hist_")]
    # DeepCTR requires the candidate to have every history field. One that it lacks, such as the
    # event type, is a constant.
    for field in history_fields:
        for split in splits:
            split.setdefault(field, np.ones_like(split["seq_length"]))
    vocabulary_sizes = {
        field: 1
        + max(
            int(split[key].max())
            for split in splits
            for key in (field, f"hist_{field}")
            if key in split
        )
        for field in splits[0]
        if field not in ("label", "dense", "seq_length") and not field.startswith("hist_")
    }
    model = build_model(
        name,
        vocabulary_sizes,
        [field for field in vocabulary_sizes if field in history_fields],
        embedding_dim=16,
        seq_length=splits[0]["hist_item"].shape[1],
        l2_reg_embedding=0.03,
    )
    model.compile(torch.optim.Adam(model.parameters(), 0.003), "binary_crossentropy")
    train, validation, test = map(add_negative_samples, splits)
    best_auc, best_weights, epochs_since_best = 0.0, None, 0
    while epochs_since_best < EARLY_STOPPING_EPOCHS:
        model.fit(train, train["label"], batch_size=512, verbose=0)
        epochs_since_best += 1
        auc = roc_auc_score(validation["label"], model.predict(validation, PREDICTION_BATCH_SIZE))
        if auc > best_auc + MIN_AUC_GAIN:
            best_auc, best_weights, epochs_since_best = auc, copy.deepcopy(model.state_dict()), 0
    model.load_state_dict(best_weights)
    return [model.predict(split, PREDICTION_BATCH_SIZE) for split in (validation, test)]


def main(name: str, features_path: str) -> None:
    arrays = np.load(features_path)
    train, validation, test = (
        {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}
        for prefix in ("train/", "validation/", "test/")
    )
    if name == "lightgbm":
        validation_scores, test_scores = predict_with_lightgbm(train, validation, test)
    else:
        validation_scores, test_scores = predict_with_deepctr(name, [train, validation, test])
    result = {
        "validation_auc": roc_auc_score(validation["label"], validation_scores),
        "test_auc": roc_auc_score(test["label"], test_scores),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
