"""The report's pictures, each as a data URI."""

from collections.abc import Mapping, Sequence
from itertools import groupby

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import roc_curve

from LungCADLib.studies.detection.paper import TITLES
from LungCADLib.studies.detection.results import CurvePoint, DetectionResults, positives
from LungCADLib.studies.froc import CPM_RATES
from LungCADLib.studies.froc_plot import PLOT_RATES
from LungCADLib.studies.report import data_uri

_COLOURS = {method: f"C{number}" for number, method in enumerate(TITLES)}
_AXES = {
    "trees": "Trees",
    "features": "Features",
    "depth": "Greatest depth",
    "min_split": "Fewest samples to split",
    "min_leaf": "Fewest samples in a leaf",
}
_RATES = np.linspace(0, 1, 401)


def roc_curves(results: DetectionResults, kind: str) -> str:
    """The paper's Figure 12: each forest's folds and their mean, then the means together."""
    rows, is_positive = results.cohort.rows, positives(results.cohort)[kind]
    used = is_positive | rows.is_negative
    folds = [used & (rows.fold == fold) for fold in range(results.study.folds)]
    lines = len(results.forests) // 3 + 1
    figure = Figure((12, 3.7 * lines), layout="constrained")
    *panels, together = (
        figure.add_subplot(lines, 3, n + 1) for n in range(len(results.forests) + 1)
    )
    for axes, (method, result) in zip(panels, results.forests.items(), strict=True):
        curves = [roc_curve(is_positive[own], result.validated.scores[own])[:2] for own in folds]
        for curve in curves:
            axes.plot(*curve, color="0.7", linewidth=0.8)
        mean = np.mean([np.interp(_RATES, *curve) for curve in curves], axis=0)
        label = f"{TITLES[method]}, AUC {result.balanced[kind]['auc'].mean():.3f}"
        for target in (axes, together):
            target.plot([0, *_RATES], [0, *mean], color=_COLOURS[method], label=label)
        axes.set_title(label)
    together.set_title("The means")
    together.legend(frameon=False, loc="lower right", fontsize=9)
    for axes in (*panels, together):
        axes.set(xlabel="1 − specificity", ylabel="Sensitivity")
        axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return data_uri(figure)


def froc_curves(results: DetectionResults) -> str:
    figure = Figure((8, 4.5), layout="constrained")
    axes = figure.subplots()
    for method, result in results.forests.items():
        label = f"{TITLES[method]}, CPM {result.per_scan.figures['cpm']:.3f}"
        axes.semilogx(PLOT_RATES, result.per_scan.curve, color=_COLOURS[method], label=label)
    axes.set_xticks(CPM_RATES, [f"{rate:g}" for rate in CPM_RATES])
    axes.minorticks_off()
    axes.set(xlabel="False marks per scan", ylabel="Sensitivity", ylim=(-0.02, 1.02))
    axes.grid(color="0.9")
    figure.legend(frameon=False, loc="outside right upper")
    return data_uri(figure)


def validation_curves(points: Sequence[CurvePoint], used: Mapping[str, int]) -> str:
    curves = {name: list(own) for name, own in groupby(points, lambda point: point.hyperparameter)}
    figure = Figure((1 + 2.3 * len(curves), 3.6), layout="constrained")
    panels = figure.subplots(1, len(curves), sharey=True, squeeze=False)[0]
    for axes, (name, own) in zip(panels, curves.items(), strict=True):
        values = [point.value for point in own]
        for kind in own[0].accuracy:
            folds = np.array([point.accuracy[kind] for point in own])
            axes.plot(values, folds.mean(axis=1), marker="o", label=f"{kind.title()} nodules")
            axes.fill_between(values, folds.min(axis=1), folds.max(axis=1), alpha=0.12)
        axes.axvline(used[name], color="0.4", linestyle=":")
        axes.set_xlabel(_AXES[name])
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    panels[0].set_ylabel("Balanced accuracy")
    legend = panels[0].get_legend_handles_labels()
    figure.legend(*legend, frameon=False, loc="outside lower center", ncols=2)
    return data_uri(figure)
