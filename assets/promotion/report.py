"""Publishing a gate result: the HTML report, the version's page and the parent MLflow run."""

import tempfile
from pathlib import Path

from assets.config.dataset import DatasetConfig
from assets.reporting import plots
from assets.reporting.caveats import list_caveats
from assets.reporting.html import render_template
from assets.reporting.markdown import escape_markdown
from assets.storage.decisions import Decision, GateRecord
from assets.storage.directory import DatasetDirectory
from assets.training.parent_run import get_parent_run
from expectations.gate_metrics import GroupMetrics
from expectations.rules import GATE_RULES
from ml.evaluation.baseline import BaselineComparison
from ml.evaluation.metrics import split_by_age_group
from ml.evaluation.results import Evaluation
from ml.records import write_atomically
from ml.tracking.registry import Registry
from ml.tracking.runs import ExperimentTracker

from .diagnostics import compute_diagnostics
from .records import GateResult
from .version_page import SEPARATOR

_MAX_COLUMN_LIST_LENGTH = 1500
_SUMMARY_FIELDS = {"validation", "test", "device", "seconds"}


def publish_report(
    result: GateResult,
    config: DatasetConfig,
    directory: DatasetDirectory,
    tracker: ExperimentTracker,
    registry: Registry,
    features_uri: str,
) -> GateRecord:
    """Write the report and the body of the version's page. Return the record for the log."""
    selection, version = result.challenger.selection, result.challenger.version
    evaluations = {model.name: model.load_evaluation(directory) for model in selection.models}
    evaluation, scores = (
        evaluations[selection.best.name],
        selection.best.load_test_scores(directory),
    )
    baseline, comparisons, importances = compute_diagnostics(
        result, scores, features_uri, directory
    )
    groups = split_by_age_group(scores)
    figures = {
        "roc": plots.plot_roc(groups, "ROC on the test rows"),
        "calibration": plots.plot_calibration(groups, "Calibration on the test rows"),
        "loss": plots.plot_curves(
            _get_losses(evaluation), "Validation and training loss", "log loss"
        ),
    }
    test_metrics = {str(name): entry.test for name, entry in evaluations.items()}
    page = render_template(
        "training_run.html",
        title=f"{config.name}, version {version}",
        notes=list_caveats(config),
        headline=_format_headline(result),
        verdict=result.verdict,
        rules=GATE_RULES,
        challenger=selection.best.name,
        groups=_format_groups(result, config),
        test_metrics=test_metrics | ({"production score": baseline} if baseline else {}),
        baseline_comparisons=comparisons,
        importances=importances,
        evaluations=evaluations,
        split=result.challenger.feature_set.split,
        suite_results=result.metrics.suite_results,
        figures=figures,
    )
    report_path = directory.get_report_path(version)
    write_atomically(report_path, page)
    columns = result.challenger.feature_set.request_schema.list_input_columns()
    with tempfile.TemporaryDirectory() as artifacts:
        Path(artifacts, "report.html").write_text(page, "utf-8")
        Path(artifacts, "columns.txt").write_text("\n".join(columns), "utf-8")
        for name, image in figures.items():
            Path(artifacts, f"{name}.png").write_bytes(image)
        tracker.log_artifact(evaluation.mlflow_run_id, Path(artifacts))
    details = format_version_details(result, config, comparisons)
    registry.set_description(version, SEPARATOR + details)
    metrics = result.metrics
    return GateRecord(
        violations=result.verdict.violations,
        is_final=metrics.max_score_difference is not None and all(metrics.suite_results.values()),
        models={
            name: entry.model_dump(include=_SUMMARY_FIELDS) for name, entry in evaluations.items()
        },
        baseline={group: entry.model_dump() for group, entry in baseline.items()},
        baseline_comparison={group: entry.model_dump() for group, entry in comparisons.items()},
        report=report_path.relative_to(directory.path).as_posix(),
    )


def log_verdict(result: GateResult, decision: Decision, tracker: ExperimentTracker) -> None:
    """Give the parent run the day, the verdict and the challenger's headline metrics."""
    run_id = get_parent_run(tracker, result.challenger.feature_set)
    tags = {"verdict": decision.action, "challenger": decision.model, "version": decision.version}
    tracker.set_tags(run_id, tags | {"day": decision.day or "all"})
    metrics = {
        name: {
            "auc": group.auc and group.auc.value,
            "logloss": group.logloss,
            "auc_gain": group.auc_gain and group.auc_gain.value,
        }
        for name, group in result.metrics.groups.items()
    }
    tracker.log_metrics(run_id, {"test": metrics}, decision.version)


def format_version_details(
    result: GateResult, config: DatasetConfig, comparisons: dict[str, BaselineComparison]
) -> str:
    """Return Markdown, in order of importance, as the registry cuts off what does not fit."""
    feature_set = result.challenger.feature_set
    rules = [
        f"- {'**Failed**' if messages else 'Passed'}: {GATE_RULES[rule]}. "
        + escape_markdown(" ".join(messages))
        for rule, messages in result.verdict.violations.items()
    ]
    groups = [f"- **{name}**: {text}" for name, text in _format_groups(result, config).items()]
    tables = ", ".join(
        f"`{table}` v{suite.version}"
        for table, suite in result.metrics.suite_results.items()
        if suite
    )
    columns = feature_set.request_schema.list_input_columns()
    column_list = ", ".join(map(escape_markdown, columns))
    if len(column_list) > _MAX_COLUMN_LIST_LENGTH:
        column_list = f"`columns.txt` in the source run lists all {len(columns)}."
    baseline = [f"- **{name}**: {entry.format_summary()}" for name, entry in comparisons.items()]
    sections = [
        [f"**The gate's rules.** {_format_comparison(result)}", *list_caveats(config), "", *rules],
        ["**Age groups, on the test rows**", "", *groups],
        ["**Against the production score**", "", *baseline] if baseline else [],
        ["**Data**", "", f"- {feature_set.split.format_summary()}", f"- Tables: {tables}"],
        ["The source run has the plots and `report.html`."],
        ["**Columns of a request**", "", column_list],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _format_comparison(result: GateResult) -> str:
    champion, name = result.metrics.champion_version, result.challenger.selection.best.name
    if champion is None:
        return f"There was no champion to compare {name} with."
    return f"{name} was compared with version {champion}."


def _format_headline(result: GateResult) -> str:
    outcome = "Passed the gate" if result.verdict.passed else "Refused by the gate"
    return f"{outcome}. {_format_comparison(result)}"


def _format_groups(result: GateResult, config: DatasetConfig) -> dict[str, str]:
    return {
        name: _format_group(group, config.gate.min_clickers)
        for name, group in result.metrics.groups.items()
    }


def _format_group(group: GroupMetrics, min_positive_users: int) -> str:
    text = f"AUC {group.auc.value:.4f}" if group.auc else "AUC undefined"
    if gain := group.auc_gain:
        text += (
            f", {gain.value:+.4f} against the champion (95% interval {gain.lower_bound:+.4f} to "
            f"{gain.upper_bound:+.4f})"
        )
    elif group.auc:
        text += f" (95% interval {group.auc.lower_bound:.4f} to {group.auc.upper_bound:.4f})"
    text += f"; {group.row_count:,} impressions, {group.positive_user_count:,} users who clicked"
    if group.positive_user_count < min_positive_users:
        return f"{text}: too small to evaluate"
    return text


def _get_losses(evaluation: Evaluation) -> dict[str, list[float | None]]:
    losses = {
        group: [epoch.validation[group]["logloss"] for epoch in evaluation.epochs]
        for group in evaluation.validation
    }
    return losses | {"training": [epoch.training_loss for epoch in evaluation.epochs]}
