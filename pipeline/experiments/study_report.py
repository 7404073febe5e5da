"""A study's tables and plots, after those of both papers."""

from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from rich import box
from rich.table import Table

from assets.ingestion.manifest import ManifestStore
from assets.ingestion.row_counts import count_all_rows
from assets.reporting import plots
from assets.reporting.caveats import list_caveats
from assets.reporting.html import render_template
from assets.storage.directory import DatasetDirectory
from assets.training.records import TEST_SCORES_FILE, TrainedModel
from ml.console import console
from ml.evaluation import significance
from ml.evaluation.results import Evaluation
from ml.records import write_atomically
from ml.schema import ALL, ELDERLY
from ml.tracking.runs import ExperimentTracker

from .data import ExperimentData

ELDERLY_SUFFIX = " (elderly alone)"
_METRIC_NAMES = ["auc", "accuracy", "majority_accuracy", "f1", "best_f1", "logloss"]


@dataclass
class GroupSection:
    """The models' results on one age group's test rows."""

    group: str
    metrics: dict[str, dict[str, float]]
    differences: list[significance.AucDifference]
    figures: list[bytes]


def publish_study(
    data: ExperimentData,
    design: str,
    models: dict[str, list[TrainedModel]],
    tracker: ExperimentTracker,
    parent_run_id: str,
    path: Path,
) -> None:
    """`models` has, under each name, the model of each repeat."""
    evaluations = {
        name: [model.load_evaluation(data.directory) for model in repeats]
        for name, repeats in models.items()
    }
    first_name = next(iter(models))
    sections = [
        _build_section(group, models, evaluations, data.directory)
        for group in evaluations[first_name][0].test
    ]
    costs = {
        name: {
            field: np.mean([getattr(evaluation, field) for evaluation in repeats])
            for field in ("parameter_count", "seconds", "best_epoch")
        }
        | {"device": repeats[0].device}
        for name, repeats in evaluations.items()
    }
    split = models[first_name][0].feature_set.split
    age_counts = split.count_impressions_by_age()
    age_fractions = {name: count / age_counts.total() for name, count in age_counts.items()}
    page = render_template(
        "study.html",
        title=f"{data.config.name}: {design}",
        notes=list_caveats(data.config),
        profile=data.config.profile,
        sections=sections,
        costs=costs,
        split=split,
        row_counts=count_all_rows(data.store, ManifestStore(data.directory.manifest)),
        ages=plots.plot_fractions(age_fractions, "Age groups"),
    )
    write_atomically(path, page)
    tracker.client.log_text(parent_run_id, page, "study.html")
    tracker.log_metrics(parent_run_id, {section.group: section.metrics for section in sections})
    for section in sections:
        if section.group in (ALL, ELDERLY):
            _print_section(section)
    console.print("\n".join([*list_caveats(data.config), f"Report  {path}"]))


def _build_section(
    group: str,
    models: dict[str, list[TrainedModel]],
    evaluations: dict[str, list[Evaluation]],
    directory: DatasetDirectory,
) -> GroupSection:
    names = [name for name in models if group == ELDERLY or not name.endswith(ELDERLY_SUFFIX)]
    predictions = {
        name: [_read_predictions(model, group, directory) for model in models[name]]
        for name in names
    }
    replicates = significance.bootstrap_aucs(predictions)
    metrics, aucs = {}, {}
    for name in names:
        rows = [
            entry.test[group].model_dump() if group in entry.test else {}
            for entry in evaluations[name]
        ]
        table = pd.DataFrame(rows)[_METRIC_NAMES].astype(float)
        low, high = significance.compute_percentile_interval(replicates[name])
        metrics[name] = table.mean().to_dict() | {"low": low, "high": high}
        aucs[name] = table["auc"].to_numpy()
    elderly_names = [name for name in names if name.endswith(ELDERLY_SUFFIX)]
    pairs = list(combinations((name for name in names if name not in elderly_names), 2))
    pairs += [(name.removesuffix(ELDERLY_SUFFIX), name) for name in elderly_names]

    pooled = {name: pd.concat(predictions[name]) for name in names}
    figures = [plots.plot_roc(pooled, "ROC on the test rows")]
    for metric, title in (("accuracy", "accuracy"), ("logloss", "log loss")):
        curves = {
            name: [
                epoch.validation.get(group, {}).get(metric) for epoch in evaluations[name][0].epochs
            ]
            for name in names
        }
        figures.append(plots.plot_curves(curves, f"Validation {title}, first repeat", title))
    return GroupSection(
        group, metrics, significance.compare_models(aucs, replicates, pairs), figures
    )


def _read_predictions(model: TrainedModel, group: str, directory: DatasetDirectory) -> pd.DataFrame:
    return pd.read_parquet(
        model.get_directory(directory) / TEST_SCORES_FILE,
        columns=["user_key", "label", "score"],
        filters=None if group == ALL else [("age_group", "==", group)],
    )


def _print_section(section: GroupSection) -> None:
    headers = (f"Test AUC, {section.group}", "mean", "95% interval", "p")
    table = Table(*headers, box=box.SIMPLE_HEAD, pad_edge=False)
    for name, metrics in section.metrics.items():
        table.add_row(
            name, f"{metrics['auc']:.4f}", f"{metrics['low']:.4f} to {metrics['high']:.4f}"
        )
    for difference in section.differences:
        table.add_row(
            f"{difference.first_model} − {difference.second_model}",
            f"{difference.mean:+.4f}",
            f"{difference.lower_bound:+.4f} to {difference.upper_bound:+.4f}",
            f"{difference.p_value:.3f}",
        )
    console.print(table)
