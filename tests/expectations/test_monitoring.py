import numpy as np
import pyarrow as pa
import pytest

from expectations.gate_metrics import Estimate, GroupMetrics
from expectations.monitoring import RequestSamples, check_drift, check_performance
from expectations.settings import GateSettings, MonitoringSettings
from ml.schema import Schema
from tests.support.synthetic_requests import build_encoder, generate_requests


def build_group(auc=0.7, log_calibration_ratio=0.0, positive_user_count=300):
    return GroupMetrics(
        row_count=9000,
        positive_user_count=positive_user_count,
        logloss=0.18,
        constant_logloss=0.2,
        auc=Estimate(value=auc, standard_error=0.001),
        log_calibration_ratio=Estimate(value=log_calibration_ratio, standard_error=0.001),
    )


def list_checks_with_warnings(results):
    return [name for name, result in results.items() if result.warnings]


def list_drift_warnings(current_requests, click_rate=0.3):
    training_requests = generate_requests(800)
    encoder = build_encoder(training_requests)
    results = check_drift(
        encoder,
        RequestSamples(
            training_requests, training_requests[:400], training_requests[400:], current_requests
        ),
        0.3,
        click_rate,
        MonitoringSettings(),
    )
    return list_checks_with_warnings(results)


def replace_column(requests, name, values):
    return requests.drop_columns(name).append_column(name, pa.array(values))


@pytest.fixture(scope="module")
def requests():
    return generate_requests(800, seed=1)


@pytest.mark.parametrize(
    ("group", "expected_checks"),
    [
        (build_group(), []),
        (build_group(auc=0.65), ["auc"]),
        (build_group(log_calibration_ratio=0.5), ["calibration"]),
        (build_group(auc=0.5, log_calibration_ratio=0.5, positive_user_count=3), []),
    ],
)
def test_regression_in_one_age_group_warns_if_the_group_is_large_enough(group, expected_checks):
    groups, test_aucs = {"all": build_group(), "elderly": group}, {"all": 0.7, "elderly": 0.7}
    results = check_performance(groups, test_aucs, GateSettings(), MonitoringSettings())
    assert list_checks_with_warnings(results) == expected_checks


def test_same_distribution_does_not_warn(requests):
    assert list_drift_warnings(requests) == []


def test_changed_click_rate_warns(requests):
    assert list_drift_warnings(requests, click_rate=0.1) == ["click_rate_drift"]


def test_changed_feature_distribution_warns(requests):
    requests = replace_column(requests, "context__city", ["Linz"] * len(requests))
    assert list_drift_warnings(requests) == ["feature_drift"]


def test_out_of_vocabulary_ids_warn(requests):
    new_ids = [[f"new{item}" for item in ids] for ids in requests["candidate__item"].to_pylist()]
    assert "unseen_ids" in list_drift_warnings(replace_column(requests, "candidate__item", new_ids))


def generate_day(day, item_prefix="", daily_turnover=40):
    """Return requests for 100 items, of which `daily_turnover` are new. `_total` grows daily."""
    items = np.random.default_rng(day).integers(100, size=(500, 4)) + day * daily_turnover
    return pa.record_batch(
        {
            "candidate__item": [[f"{item_prefix}{item}" for item in row] for row in items],
            "candidate__published": (items + 100.0 * day).tolist(),
            "candidate___total": (items + 1000.0 * max(day - 1, 0)).tolist(),
        }
    )


def check_turnover(current, previous_day, validation=None):
    schema = Schema(
        candidate={"item": "id", "published": "numeric", "_total": "numeric"}, zone=None
    )
    validation = generate_day(1) if validation is None else validation
    samples = RequestSamples(generate_day(0), validation, previous_day, current)
    return check_drift(
        build_encoder(samples.training, schema), samples, 0.3, 0.3, MonitoringSettings()
    )


@pytest.mark.parametrize("day", [2, 3, 10])
def test_ordinary_item_turnover_does_not_warn_whatever_the_age_of_the_champion(day):
    results = check_turnover(generate_day(day), generate_day(day - 1))
    assert list_checks_with_warnings(results) == []
    assert list(results["feature_drift"].metrics) == ["candidate__item", "candidate__published"]


def test_changed_id_format_warns_despite_ordinary_turnover():
    results = check_turnover(generate_day(3, "sku-"), generate_day(2))
    assert list_checks_with_warnings(results) == ["unseen_ids"]


def test_ids_that_become_missing_warn():
    missing_ids = pa.array([[None] * 4] * 500, pa.list_(pa.string()))
    current = replace_column(generate_day(3), "candidate__item", missing_ids)
    assert list_checks_with_warnings(check_turnover(current, generate_day(2))) == ["feature_drift"]


def test_training_split_is_the_reference_if_there_are_no_other_requests():
    empty = generate_day(0)[:0]
    assert list_checks_with_warnings(check_turnover(generate_day(0), empty, empty)) == []
