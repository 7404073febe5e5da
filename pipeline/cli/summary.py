"""A training run's metrics and verdict, for the terminal."""

from assets.monitoring.records import MonitoringRecord
from assets.orchestration.outcomes import RunOutcome, TrainingRun
from assets.storage.decisions import Action, Decision
from ml.schema import ALL

from .output import create_table, stdout

_RANKING_TITLES = {
    "fixed_position_auc": "AUC at a fixed position",
    "request_auc": "AUC within a request",
    "ndcg": "NDCG",
    "mrr": "MRR",
}


def print_metrics(decision: Decision) -> None:
    """Print the test AUC by age group of each model in the run that `decision` evaluated."""
    if decision.gate is None:
        return
    results = {
        name: model["test"] for name, model in decision.gate.models.items() if "test" in model
    }
    if not results:
        return
    groups = next(iter(results.values()))
    if decision.gate.baseline:
        results["production score"] = decision.gate.baseline
    table = create_table("Test AUC")
    for header in [*groups, "log loss"]:
        table.add_column(header, justify="right")
    for name, metrics in results.items():
        aucs = (metrics.get(group, {}).get("auc") for group in groups)
        table.add_row(
            name,
            *("undefined" if auc is None else f"{auc:.4f}" for auc in aucs),
            f"{metrics['all']['logloss']:.4f}",
            style="bold" if name == decision.model else None,
        )
    row_counts = (f"{metrics['rows']:,.0f}" for metrics in groups.values())
    table.add_row("impressions", *row_counts, style="dim")
    stdout.print(table)
    overall = results.get(str(decision.model), {}).get(ALL, {})
    ranking = [
        f"{title} {overall[key]:.4f}"
        for key, title in _RANKING_TITLES.items()
        if overall.get(key) is not None
    ]
    if ranking:
        stdout.print(f"Ranking by {decision.model}: {', '.join(ranking)}.")
    if comparison := decision.gate.baseline_comparison.get(ALL):
        condition = ", position held fixed" if comparison["position_fixed"] else ""
        stdout.print(
            f"Against the production score{condition}: {comparison['gain']:+.4f} AUC (95% interval "
            f"{comparison['lower_bound']:+.4f} to {comparison['upper_bound']:+.4f})."
        )


def print_monitoring_warnings(record: MonitoringRecord | None) -> None:
    if record and record.warnings:
        stdout.print(record.format_summary(), style="bold yellow")
        for warning in record.warnings:
            stdout.print(f"  - {warning}")


def print_training_run(run: TrainingRun, decision: Decision | None) -> None:
    """`decision` is the gate's verdict in `run`, if it reached one."""
    for note in run.notes:
        stdout.print(note, style="dim")
    if decision and decision.gate:
        day = f", tested on {decision.day}" if decision.day else ""
        stdout.print(
            f"{decision.action.capitalize()}: {decision.model}, version {decision.version}{day}.",
            style="bold green" if decision.action == Action.PROMOTED else "bold yellow",
        )
        for reason in decision.gate.reasons:
            stdout.print(f"  - {reason}")
    elif not run.failure:
        stdout.print("The last run has not reached a verdict.")
    if run.failure:
        article = "" if run.failure == RunOutcome.BAD_INPUT else "a "
        stdout.print(f"Stopped by {article}{run.failure}:", style="bold red")
        for error in run.errors:
            stdout.print(f"  - {error}")
