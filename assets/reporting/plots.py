"""Plots as PNG bytes. `series` maps each line's label to its rows or its values by epoch."""

import io
from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_curve


def plot_roc(series: Mapping[str, pd.DataFrame], title: str) -> bytes:
    axes = _create_axes(title, "false positive rate", "true positive rate")
    axes.plot([0, 1], [0, 1], ":", color="grey")
    grid = np.linspace(0, 1, 201)
    for name, rows in series.items():
        if rows["label"].nunique() == 2:
            axes.plot(
                grid, np.interp(grid, *roc_curve(rows["label"], rows["score"])[:2]), label=name
            )
    return _render_png(axes)


def plot_calibration(series: Mapping[str, pd.DataFrame], title: str) -> bytes:
    axes = _create_axes(title, "predicted click rate", "observed click rate")
    axes.axline((0, 0), slope=1, linestyle=":", color="grey")
    for name, rows in series.items():
        bin_count = int(np.clip(len(rows) // 200, 2, 10))
        observed, predicted = calibration_curve(
            rows["label"], rows["score"], n_bins=bin_count, strategy="quantile"
        )
        axes.plot(predicted, observed, "o-", markersize=3, label=name)
    return _render_png(axes)


def plot_curves(series: Mapping[str, list[float | None]], title: str, metric: str) -> bytes:
    axes = _create_axes(title, "epoch", metric)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    for name, values in series.items():
        axes.plot(
            range(1, len(values) + 1), np.array(values, float), "o-", markersize=3, label=name
        )
    return _render_png(axes)


def plot_fractions(values: Mapping[str, float], title: str) -> bytes:
    axes = _create_axes(title, "", "fraction of impressions")
    axes.bar_label(axes.bar(list(values), list(values.values())), fmt="{:.1%}")
    return _render_png(axes)


def _create_axes(title: str, x_label: str, y_label: str) -> Axes:
    axes = Figure((4.4, 3.4)).subplots(
        gridspec_kw={"left": 0.16, "bottom": 0.14, "right": 0.97, "top": 0.9}
    )
    axes.set(title=title, xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _render_png(axes: Axes) -> bytes:
    if axes.get_legend_handles_labels()[0]:
        axes.legend(frameon=False, fontsize="small")
    image = io.BytesIO()
    axes.figure.savefig(image, format="png", dpi=130, metadata={"Software": None})  # type: ignore[union-attr]
    return image.getvalue()
