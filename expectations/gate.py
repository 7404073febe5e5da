"""The promotion gate: a pure function from metrics to a verdict.

It fails closed. Every comparison is written so that NaN, like a missing metric, is a violation.
"""

import math
from collections.abc import Iterator

from ml.records import Record
from ml.schema import ALL

from .gate_metrics import GateMetrics, GroupMetrics
from .rules import GATE_RULES
from .settings import GateSettings


class Verdict(Record):
    violations: dict[str, list[str]]
    """The failure messages of each rule in `GATE_RULES`. A rule that passed has an empty list."""

    @property
    def reasons(self) -> list[str]:
        return [message for messages in self.violations.values() for message in messages]

    @property
    def passed(self) -> bool:
        return self.violations.keys() == GATE_RULES.keys() and not self.reasons


def evaluate_gate(metrics: GateMetrics, settings: GateSettings) -> Verdict:
    """Check the challenger's `metrics` against every rule in `GATE_RULES`."""
    eligible_groups = select_eligible_groups(metrics.groups, settings)
    if ALL in eligible_groups:
        calibration_violations = list(check_calibration(eligible_groups, settings))
    else:
        calibration_violations = ["The test split is too small to evaluate calibration."]
    return Verdict(
        violations={
            "data": list(_check_data(metrics)),
            "reproduces": list(_check_reproducibility(metrics, settings)),
            "skill": list(_check_skill(metrics, eligible_groups, settings)),
            "calibration": calibration_violations,
            "champion": list(_check_against_champion(metrics, eligible_groups, settings)),
        }
    )


def select_eligible_groups(
    groups: dict[str, GroupMetrics], settings: GateSettings
) -> dict[str, GroupMetrics]:
    """Return the groups in which at least `gate.min_clickers` users clicked."""
    return {
        name: group
        for name, group in groups.items()
        if group.positive_user_count >= settings.min_clickers
    }


def check_calibration(groups: dict[str, GroupMetrics], settings: GateSettings) -> Iterator[str]:
    """Yield a message for each group whose calibration is undefined or out of bounds."""
    for name, group in groups.items():
        log_ratio = group.log_calibration_ratio
        if log_ratio is None:
            yield f"Calibration is undefined for {format_group_name(name)}."
            continue
        total_error = math.hypot(log_ratio.standard_error, settings.calibration_slack)
        if not abs(log_ratio.value) <= settings.calibration_errors * total_error < math.inf:
            yield (
                f"The model predicts {math.exp(log_ratio.value):.2f} times the observed clicks "
                f"for {format_group_name(name)}."
            )


def format_group_name(name: str) -> str:
    return "all users" if name == ALL else f"the {name} group"


def _check_data(metrics: GateMetrics) -> Iterator[str]:
    if not metrics.suite_results:
        yield "No expectations were run on the model's tables."
    for table, result in metrics.suite_results.items():
        if result is None:
            yield f"The expectations were not run on the version of {table} that the model used."
        else:
            yield from (f"{table}: {failure}" for failure in result.failures)


def _check_reproducibility(metrics: GateMetrics, settings: GateSettings) -> Iterator[str]:
    if metrics.scoring_error:
        yield f"The registered version failed to score: {metrics.scoring_error}"
    elif metrics.max_score_difference is None:
        yield "The registered version was not scored."
    elif not metrics.max_score_difference <= settings.score_tolerance:
        yield (
            "The registered version's scores differ from the evaluated scores by up to "
            f"{metrics.max_score_difference:.2g}; gate.score_tolerance is "
            f"{settings.score_tolerance:g}."
        )


def _check_skill(
    metrics: GateMetrics, eligible_groups: dict[str, GroupMetrics], settings: GateSettings
) -> Iterator[str]:
    for name in [ALL, *(settings.required_groups or [])]:
        if name not in eligible_groups:
            user_count = metrics.groups[name].positive_user_count if name in metrics.groups else 0
            alternative = "" if name == ALL else ", or change gate.required_groups"
            yield (
                f"The test split is too small to evaluate {format_group_name(name)}: {user_count} "
                f"users clicked, and gate.min_clickers is {settings.min_clickers}. "
                f"Test on more days{alternative}."
            )
    if (overall := eligible_groups.get(ALL)) is None:
        return
    if overall.auc is None:
        yield "The AUC is undefined."
    elif not overall.auc.lower_bound > 0.5:
        yield (
            "The model may be no better than chance: the AUC's 95% interval is "
            f"{overall.auc.lower_bound:.3f} to {overall.auc.upper_bound:.3f}."
        )
    if not overall.logloss < overall.constant_logloss:
        yield (
            f"The log loss of {overall.logloss:.4f} is not below the "
            f"{overall.constant_logloss:.4f} of a constant prediction."
        )


def _check_against_champion(
    metrics: GateMetrics, eligible_groups: dict[str, GroupMetrics], settings: GateSettings
) -> Iterator[str]:
    if metrics.champion_version is None:
        return
    if metrics.champion_error or ALL not in eligible_groups:
        yield metrics.champion_error or "The test split is too small to compare with the champion."
        return
    for name, group in eligible_groups.items():
        gain, group_name = group.auc_gain, format_group_name(name)
        if gain is None or not math.isfinite(gain.value + gain.standard_error):
            yield f"The AUC difference from the champion is undefined for {group_name}."
            continue
        tolerance = settings.tolerance if name == ALL else settings.group_tolerance
        margin = settings.margin if name == ALL else settings.group_margin
        is_required = name == ALL or name in (settings.required_groups or [])
        summary = (
            f"AUC {gain.value:+.4f} "
            f"(95% interval {gain.lower_bound:+.4f} to {gain.upper_bound:+.4f})"
        )
        if gain.value < -max(tolerance, settings.harm_errors * gain.standard_error):
            yield f"The model is worse than the champion for {group_name}: {summary}."
        elif is_required and not gain.lower_bound > -margin:
            yield (
                f"An AUC loss of {margin} against the champion cannot be ruled out for "
                f"{group_name}: {summary}."
            )
