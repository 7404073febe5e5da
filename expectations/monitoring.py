"""Checks the champion on one day's data: AUC, calibration and drift from the training split."""

import copy
import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ml.encoding import lists
from ml.encoding.encoder import MEAN_IMPUTED_INDEX, MISSING_INDEX, UNKNOWN_INDEX, Encoder
from ml.records import Record
from ml.schema import CANDIDATE, CONTEXT, Feature, Schema

from .gate import check_calibration, format_group_name, select_eligible_groups
from .gate_metrics import GroupMetrics
from .settings import GateSettings, MonitoringSettings

_QUANTILE_COUNT = 10
_MIN_BIN_FRACTION = 1e-3


class MonitoringResult(Record):
    metrics: dict[str, float]
    warnings: list[str]


class RequestSamples(NamedTuple):
    """Raw requests with the columns of the champion's schema."""

    training: pa.RecordBatch
    validation: pa.RecordBatch
    """Its drift from `training` is what is normal for the champion. It may be empty."""
    previous_day: pa.RecordBatch
    """The last day with requests before the monitored day. It may be empty."""
    current: pa.RecordBatch


def check_performance(
    groups: dict[str, GroupMetrics],
    test_aucs: dict[str, float | None],
    gate_settings: GateSettings,
    settings: MonitoringSettings,
) -> dict[str, MonitoringResult]:
    """Run the `auc` and `calibration` checks.

    Args:
        groups: The champion's metrics on the monitored day, by age group.
        test_aucs: The champion's AUC on its own test split, by age group.
        gate_settings: The minimum group size and the calibration bounds.
        settings: The warning thresholds.
    """
    eligible_groups = select_eligible_groups(groups, gate_settings)
    auc_warnings = []
    for name, group in eligible_groups.items():
        test_auc = test_aucs.get(name)
        if group.auc and test_auc and group.auc.upper_bound < test_auc - settings.auc_drop:
            auc_warnings.append(
                f"The AUC for {format_group_name(name)} is {group.auc.value:.3f}; "
                f"it was {test_auc:.3f} on the champion's test split."
            )
    aucs = {name: group.auc.value for name, group in groups.items() if group.auc}
    calibration_ratios = {
        name: math.exp(group.log_calibration_ratio.value)
        for name, group in groups.items()
        if group.log_calibration_ratio
    }
    calibration_warnings = list(check_calibration(eligible_groups, gate_settings))
    return {
        "auc": MonitoringResult(metrics=aucs, warnings=auc_warnings),
        "calibration": MonitoringResult(metrics=calibration_ratios, warnings=calibration_warnings),
    }


def select_monitored_features(encoder: Encoder) -> Encoder:
    """Return an encoder of only the context and candidate fields that come from the logs.

    The derived fields, which start with `_`, are functions of time and always drift.
    """
    features = [
        feature
        for feature in encoder.features
        if feature.group in (CONTEXT, CANDIDATE) and not feature.field.startswith("_")
    ]
    context, candidate = (
        {feature.field: feature.feature_type for feature in features if feature.group == group}
        for group in (CONTEXT, CANDIDATE)
    )
    position = encoder.requests.position
    schema = Schema(context=context, candidate=candidate, zone=None, position=position)
    return copy.replace(encoder, requests=schema, features=features)


def check_drift(
    encoder: Encoder,
    samples: RequestSamples,
    training_click_rate: float,
    current_click_rate: float,
    settings: MonitoringSettings,
) -> dict[str, MonitoringResult]:
    """Run the `feature_drift`, `click_rate_drift` and `unseen_ids` checks.

    The thresholds of `feature_drift` and `unseen_ids` apply to the excess over the validation
    split's values. An id of the previous day is not new, so unseen ids do not accumulate as the
    champion ages.

    Args:
        encoder: The champion's encoder.
        samples: The requests to compare.
        training_click_rate: The click rate of the champion's training split.
        current_click_rate: The click rate of the monitored day.
        settings: The warning thresholds.
    """
    encoder = select_monitored_features(encoder)
    training, validation, current = (
        _encode_drift_values(encoder, requests)
        for requests in (samples.training, samples.validation, samples.current)
    )
    psi_by_column, unseen_fractions, drift_warnings, unseen_warnings = {}, {}, [], []
    for feature in encoder.features:
        name = feature.column
        psi_by_column[name] = psi = compute_psi(training[name], current[name])
        normal_psi = compute_psi(training[name], validation[name]) if len(validation[name]) else 0
        if psi - normal_psi > settings.feature_drift:
            drift_warnings.append(
                f"{name} has drifted (PSI {psi:.2f}; it was {normal_psi:.2f} in validation)."
            )
        if feature.group != CANDIDATE or feature.feature_type == "numeric":
            continue
        fraction = _compute_new_fraction(encoder, feature, samples.current, samples.previous_day)
        normal_fraction = _compute_new_fraction(
            encoder, feature, samples.validation, samples.training
        )
        unseen_fractions[name] = fraction
        if fraction - normal_fraction > settings.unseen_ids:
            unseen_warnings.append(
                f"{fraction:.0%} of the values of {name} are new; "
                f"{normal_fraction:.0%} were in validation."
            )

    click_rate_warnings = []
    max_click_rate_change = settings.click_rate_drift * training_click_rate
    if abs(current_click_rate - training_click_rate) > max_click_rate_change:
        click_rate_warnings.append(
            f"The click rate is {current_click_rate:.2%}; "
            f"it was {training_click_rate:.2%} in training."
        )
    click_rates = {"training": training_click_rate, "day": current_click_rate}
    return {
        "feature_drift": MonitoringResult(metrics=psi_by_column, warnings=drift_warnings),
        "click_rate_drift": MonitoringResult(metrics=click_rates, warnings=click_rate_warnings),
        "unseen_ids": MonitoringResult(metrics=unseen_fractions, warnings=unseen_warnings),
    }


def _encode_drift_values(encoder: Encoder, requests: pa.RecordBatch) -> dict[str, np.ndarray]:
    """Return the values whose distribution is monitored, by `Feature.column`."""
    encoded, values_by_column = encoder.encode(requests), {}
    for feature in encoder.features:
        values = lists.flatten_floats(encoded[feature.encoded_column])
        is_discrete_candidate = feature.group == CANDIDATE and feature.feature_type != "numeric"
        if is_discrete_candidate and not encoder.vocabularies[feature.vocabulary_name].one_hot:
            # Candidate ids are replaced over time, so only their missing fraction is stable.
            values = np.isin(values, (MISSING_INDEX, MEAN_IMPUTED_INDEX)).astype(float)
        values_by_column[feature.column] = values
    return values_by_column


def _compute_new_fraction(
    encoder: Encoder, feature: Feature, requests: pa.RecordBatch, earlier_requests: pa.RecordBatch
) -> float:
    """Return the fraction of values in neither the vocabulary nor `earlier_requests`."""
    values = lists.flatten_values(requests[feature.column])
    is_unknown = (
        encoder.vocabularies[feature.vocabulary_name].lookup_indices(values) == UNKNOWN_INDEX
    )
    is_repeated = pc.is_in(values, lists.flatten_values(earlier_requests[feature.column]))
    is_new = is_unknown & ~is_repeated.to_numpy(zero_copy_only=False)
    return float(is_new.mean()) if len(values) else 0.0


def compute_psi(reference_values: np.ndarray, current_values: np.ndarray) -> float:
    """Return the population stability index over the deciles of `reference_values`.

    Values equal to a decile get a bin of their own, which handles discrete features. Vocabulary
    indices are ordered by frequency, so their deciles separate frequent values from rare ones.
    """
    quantiles = np.linspace(0, 1, _QUANTILE_COUNT + 1)
    edges = np.unique(np.quantile(reference_values, quantiles, method="inverted_cdf"))

    def compute_bin_fractions(values: np.ndarray) -> np.ndarray:
        bins = np.searchsorted(edges, values, "left") + np.searchsorted(edges, values, "right")
        bin_counts = np.bincount(bins, minlength=2 * len(edges) + 1)
        return (bin_counts / len(values)).clip(_MIN_BIN_FRACTION)

    expected = compute_bin_fractions(reference_values)
    actual = compute_bin_fractions(current_values)
    return float(np.sum((actual - expected) * np.log(actual / expected)))
