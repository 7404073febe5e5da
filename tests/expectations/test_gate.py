import copy
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit
from scipy.stats import norm

from expectations.gate import Verdict, evaluate_gate
from expectations.gate_metrics import (
    Estimate,
    GateMetrics,
    GroupMetrics,
    SuiteResult,
    compute_group_metrics,
)
from expectations.settings import GateSettings

SETTINGS = GateSettings(required_groups=["elderly"])
PASSING_SUITE = SuiteResult(table="requests", version=1, expectation_count=3, failures=[])
FAILING_SUITE = copy.replace(PASSING_SUITE, failures=["no rows"])


def build_estimate(value, standard_error=0.001):
    return Estimate(value=value, standard_error=standard_error)


PASSING_GROUP = GroupMetrics(
    row_count=9000,
    positive_user_count=300,
    logloss=0.18,
    constant_logloss=0.2,
    auc=build_estimate(0.7),
    log_calibration_ratio=build_estimate(0),
    auc_gain=build_estimate(0),
)
PASSING_METRICS = GateMetrics(
    suite_results={"requests": PASSING_SUITE},
    max_score_difference=0,
    champion_version=1,
    groups=dict.fromkeys(["all", "young", "elderly"], PASSING_GROUP),
)


def replace_metrics(**changes):
    return copy.replace(PASSING_METRICS, **changes)


def replace_group(name, **changes):
    group = copy.replace(PASSING_GROUP, **changes)
    return replace_metrics(groups=PASSING_METRICS.groups | {name: group})


def list_failed_rules(metrics):
    violations = evaluate_gate(metrics, SETTINGS).violations
    return [rule for rule, messages in violations.items() if messages]


def simulate_group(age_group, auc_gain, rng, row_count=20_000, click_rate=0.05):
    """Simulate calibrated scores, correlated at 0.9, for a champion with an AUC of 0.7."""
    labels = (rng.random(row_count) < click_rate).astype(int)
    champion_noise = rng.normal(size=row_count)
    challenger_noise = 0.9 * champion_noise + math.sqrt(1 - 0.9**2) * rng.normal(size=row_count)

    def compute_scores(auc, noise):
        separation = math.sqrt(2) * norm.ppf(auc)
        return expit(logit(click_rate) + separation * (noise + separation * (labels - 0.5)))

    return pd.DataFrame(
        {
            "user_key": rng.integers(2**60, size=row_count // 5).repeat(5),
            "age_group": age_group,
            "label": labels,
            "champion": compute_scores(0.7, champion_noise),
            "score": compute_scores(0.7 + auc_gain, challenger_noise),
        }
    )


def simulate_promotion_rate(auc_gains, trial_count=30):
    rng, promotion_count = np.random.default_rng(0), 0
    for _ in range(trial_count):
        examples = pd.concat(simulate_group(name, gain, rng) for name, gain in auc_gains.items())
        metrics = replace_metrics(groups=compute_group_metrics(examples))
        promotion_count += evaluate_gate(metrics, SETTINGS).passed
    return promotion_count / trial_count


@pytest.mark.parametrize(
    "metrics",
    [
        PASSING_METRICS,
        copy.replace(replace_group("all", auc_gain=None), champion_version=None),
        replace_group(
            "young",
            positive_user_count=29,
            auc_gain=build_estimate(-0.3),
            log_calibration_ratio=None,
        ),
        replace_group("young", auc_gain=build_estimate(-0.01, 0.02)),
        replace_group(
            "elderly", auc_gain=build_estimate(-0.004), log_calibration_ratio=build_estimate(0.22)
        ),
    ],
)
def test_metrics_within_bounds_pass(metrics):
    assert evaluate_gate(metrics, SETTINGS).passed


@pytest.mark.parametrize(
    ("rule", "metrics"),
    [
        ("data", replace_metrics(suite_results={})),
        ("data", replace_metrics(suite_results={"requests": None})),
        ("data", replace_metrics(suite_results={"requests": FAILING_SUITE})),
        ("reproduces", replace_metrics(max_score_difference=None)),
        ("reproduces", replace_metrics(max_score_difference=0.01)),
        ("reproduces", replace_metrics(max_score_difference=math.nan)),
        ("reproduces", replace_metrics(scoring_error="does not load")),
        ("skill", replace_group("all", auc=build_estimate(0.51, 0.006))),
        ("skill", replace_group("all", auc=build_estimate(math.nan))),
        ("skill", replace_group("all", auc=None)),
        ("skill", replace_group("all", logloss=0.2)),
        ("skill", replace_group("all", logloss=math.nan)),
        ("skill", replace_group("elderly", positive_user_count=29)),
        ("skill", replace_metrics(groups={"all": PASSING_GROUP})),
        ("calibration", replace_group("young", log_calibration_ratio=build_estimate(-0.23))),
        ("calibration", replace_group("all", log_calibration_ratio=build_estimate(0, math.nan))),
        ("calibration", replace_group("all", log_calibration_ratio=None)),
        ("champion", replace_group("all", auc_gain=build_estimate(-0.003))),
        ("champion", replace_group("young", auc_gain=build_estimate(-0.006))),
        ("champion", replace_group("elderly", auc_gain=build_estimate(0, 0.011))),
        ("champion", replace_group("young", auc_gain=build_estimate(math.nan))),
        ("champion", replace_group("elderly", auc_gain=None)),
        ("champion", replace_metrics(champion_error="cannot score")),
    ],
)
def test_each_violation_fails_only_its_rule(rule, metrics):
    assert list_failed_rules(metrics) == [rule]


def test_missing_metrics_fail_every_rule():
    expected_rules = ["data", "reproduces", "skill", "calibration", "champion"]
    assert list_failed_rules(GateMetrics(champion_version=1)) == expected_rules


def test_verdict_without_rules_does_not_pass():
    assert not Verdict(violations={}).passed


@given(st.floats(-0.03, 0.03), st.floats(0, 0.015), st.floats(0, 0.03))
def test_elderly_rule_matches_the_documented_formula_and_is_monotonic(gain, error, extra_gain):
    def passes_gate(auc_gain):
        metrics = replace_group("elderly", auc_gain=build_estimate(auc_gain, error))
        return evaluate_gate(metrics, SETTINGS).passed

    assert passes_gate(gain) == (gain >= -max(0.005, 2.24 * error) and gain - 1.96 * error > -0.02)
    assert passes_gate(gain + extra_gain) >= passes_gate(gain)


def test_simulated_regression_for_the_elderly_is_refused():
    assert simulate_promotion_rate({"young": 0.02, "middle-aged": 0.02, "elderly": -0.02}) < 0.05


def test_simulated_small_gain_is_promoted():
    assert simulate_promotion_rate({"young": 0.005, "middle-aged": 0.005, "elderly": 0.005}) > 0.9


def test_metrics_load_from_the_keys_of_the_first_release():
    estimate = {"value": 0, "error": 0.001}
    group = {
        "rows": 9000,
        "clickers": 300,
        "logloss": 0.18,
        "constant_logloss": 0.2,
        "auc": {"value": 0.7, "error": 0.001},
        "miscalibration": estimate,
        "gain": estimate,
    }
    suite = {"table": "requests", "version": 1, "expectations": 3, "failures": [], "suite": ""}
    stored_metrics = {
        "suites": {"requests": suite},
        "scoring_gap": 0,
        "scoring_fault": None,
        "champion": 1,
        "champion_fault": None,
        "groups": dict.fromkeys(["all", "young", "elderly"], group),
    }
    assert GateMetrics.model_validate(stored_metrics) == PASSING_METRICS
