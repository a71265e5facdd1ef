"""The report's pictures, each as a data URI."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from sklearn.calibration import calibration_curve
from sklearn.metrics import precision_recall_curve, roc_curve

from LungCADLib.malignancy.explanations import patch_heat
from LungCADLib.malignancy.merit import SIZE_ALONE
from LungCADLib.malignancy.patches import to_mosaic
from LungCADLib.studies.classification.metrics import net_benefit
from LungCADLib.studies.report import data_uri

_BLUE, _ORANGE = "#1f5fa8", "#d9730d"
_THRESHOLDS = np.linspace(0.01, 0.95, 95)
_DASHES = ("-", "-.", ":")


def curves(labels: np.ndarray, scores: Mapping[str, np.ndarray]) -> str:
    """The ROC, precision-recall, calibration and decision curves."""
    figure = Figure((10, 8.6 + 0.25 * (len(scores) // 4)), layout="constrained")
    roc, recall, calibration, decision = figure.subplots(2, 2).ravel()
    bins = int(np.clip(len(labels) // 20, 3, 10))
    for index, (name, its_scores) in enumerate(scores.items()):
        if np.isnan(its_scores).any():
            continue
        style = {"color": f"C{index % 10}", "linestyle": _DASHES[index // 10 % 3], "linewidth": 1.3}
        if name == SIZE_ALONE:
            style |= {"color": "black", "linestyle": "--"}
        roc.plot(*roc_curve(labels, its_scores)[:2], label=_plain(name), **style)
        precisions, recalls, _ = precision_recall_curve(labels, its_scores)
        recall.plot(recalls, precisions, drawstyle="steps-post", **style)
        found, said = calibration_curve(labels, its_scores, n_bins=bins, strategy="quantile")
        calibration.plot(said, found, marker="o", markersize=3, **style)
        decision.plot(_THRESHOLDS, net_benefit(labels, its_scores, _THRESHOLDS), **style)
    for axes, title, across, up, chance in (
        (roc, "ROC", "1 − specificity", "Sensitivity", [0, 1]),
        (recall, "Precision-recall", "Sensitivity", "Precision", [labels.mean()] * 2),
        (calibration, "Calibration", "Mean score", "Share labelled malignant", [0, 1]),
        (decision, "Decision curve", "Threshold", "Net benefit", [0, 0]),
    ):
        axes.plot([0, 1], chance, color="0.8", linewidth=1, zorder=0)
        axes.set(title=title, xlabel=across, ylabel=up, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    every = net_benefit(labels, np.ones(len(labels)), _THRESHOLDS)
    decision.plot(_THRESHOLDS, every, color="0.8", linewidth=1, zorder=0)
    decision.set_ylim(-0.05, labels.mean() + 0.05)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    return data_uri(figure)


def importance_bars(shares: Mapping[str, float]) -> str:
    figure = Figure((10, 0.8 + 0.2 * len(shares)), layout="constrained")
    axes = figure.subplots()
    axes.barh(list(shares), list(shares.values()), color=_BLUE)
    axes.set(xlabel="Share of the importance", ylim=(len(shares) - 0.4, -0.6))
    axes.tick_params(axis="y", labelsize=8)
    return data_uri(figure)


def histograms(groups: Mapping[str, np.ndarray], edges: np.ndarray, across: str, up: str) -> str:
    """Values beyond the edges count in the outer bins."""
    figure = Figure((8, 3), layout="constrained")
    axes = figure.subplots()
    for index, (name, values) in enumerate(groups.items()):
        axes.stairs(
            100 * np.histogram(values.clip(edges[0], edges[-1]), edges)[0] / len(values),
            edges,
            label=name,
            color=(_BLUE, _ORANGE)[index % 2],
            linestyle="--" if index > 1 else "-",
            linewidth=1.5,
        )
    axes.set(xlabel=across, ylabel=up)
    axes.legend(frameon=False)
    return data_uri(figure)


def heat_gallery(
    patches: Sequence[np.ndarray], activations: Sequence[np.ndarray], titles: Sequence[str]
) -> str:
    """Each nodule's mosaic, above the same with its Grad-CAM."""
    figure = Figure((3 * len(titles), 6.5), layout="constrained")
    columns = figure.subplots(2, len(titles), squeeze=False).T
    for pair, patch, activation, title in zip(columns, patches, activations, titles, strict=True):
        for axes in pair:
            axes.imshow(to_mosaic(patch), cmap="gray", vmin=0, vmax=255)
            axes.set_axis_off()
        heat = to_mosaic(patch_heat(activation))
        colours = colormaps["turbo"](heat)
        colours[..., 3] = 0.55 * np.sqrt(heat)
        pair[1].imshow(colours)
        pair[0].set_title(_plain(title), fontsize=10)
    return data_uri(figure, "png")


def _plain(text: str) -> str:
    return text.replace("$", r"\$")  # Two of them would start a formula.
