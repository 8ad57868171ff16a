"""Plots, as data URIs."""

from __future__ import annotations

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from csam_monai.reports.pictures import COLOURS, colour_of, data_uri
from csam_monai.tasks.heart.measures import MEASURES


def _axes(count: int = 1, columns: int = 4, width: float = 3.3, height: float = 2.9) -> list[Any]:
    from matplotlib.figure import Figure  # slow to import, and most inference reports have no plot

    columns = min(count, columns)
    rows = -(-count // columns)
    figure = Figure((width * columns, height * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for one in axes:
        one.spines[["top", "right"]].set_visible(False)
        one.set_prop_cycle(color=COLOURS)
    return axes


def _png(axes: Any) -> str:
    buffer = io.BytesIO()
    axes.figure.savefig(buffer, format="png", dpi=90)
    return data_uri(buffer.getvalue(), "png")


def _text(name: object) -> str:
    """Users' names are not mathematics."""
    return str(name).replace("$", r"\$")


def distributions(panels: Mapping[str, Mapping[str, Any]], label: str) -> str:
    """A horizontal box and its points for each name, in a panel per title."""
    rows = max(map(len, panels.values()))
    axes = _axes(len(panels), columns=2, width=5.5, height=1 + 0.35 * rows)
    for one, (title, groups) in zip(axes, panels.items(), strict=True):
        for place, values in enumerate(groups.values()):
            one.scatter(
                values, place + np.random.default_rng(0).uniform(-0.2, 0.2, len(values)), 8, COLOURS[0], alpha=0.6
            )
            low, middle, high = np.percentile(values, [25, 50, 75])
            one.errorbar(
                middle, place, xerr=[[middle - low], [high - middle]], fmt="|", color="black", capsize=4, markersize=14
            )
        one.set_yticks(range(len(groups)), [_text(name) for name in groups])
        one.set(title=_text(title), xlabel=f"{label} (median and quartiles)", ylim=(len(groups) - 0.5, -0.5))
    return _png(axes[0])


def roc_curves(panels: Mapping[str, Mapping[str, tuple[Any, Any]]]) -> str:
    """(truth, scores) for each name, in a panel per title."""
    from sklearn.metrics import roc_curve

    axes = _axes(len(panels), width=3.8, height=3.5)
    for one, (title, curves) in zip(axes, panels.items(), strict=True):
        lines = [one.plot(*roc_curve(truth, scores)[:2])[0] for truth, scores in curves.values()]
        one.plot([0, 1], [0, 1], ":", color="grey")
        one.set(title=title, xlabel="1 - specificity", ylabel="sensitivity")
        if len(curves) > 1:
            one.legend(lines, [_text(name) for name in curves], fontsize="small")
    return _png(axes[0])


def froc_curve(curve: Mapping[str, Sequence[float]]) -> str:
    (axes,) = _axes(width=3.8, height=3.5)
    axes.step(curve["false_positives_per_case"], curve["sensitivity"], ".-", where="post", markersize=3)
    axes.set(title="FROC", xlabel="false positives per case", ylabel="lesion sensitivity", ylim=(-0.02, 1.02))
    return _png(axes)


def uncertainty_analyses(measures: Mapping[str, Mapping[str, Any]]) -> str:
    axes = _axes(2 * len(measures))
    for index, (name, analysis) in enumerate(measures.items()):
        spread, curve = axes[2 * index : 2 * index + 2]
        for place, (low, middle, high) in enumerate((analysis["right_quartiles"], analysis["wrong_quartiles"])):
            spread.errorbar(place, middle, [[middle - low], [high - middle]], fmt="o", capsize=8)
        spread.set_xticks([0, 1], ["right voxels", "wrong voxels"])
        spread.set(title=name, ylabel="median and quartiles", xlim=(-0.6, 1.6))
        curve.plot(analysis["curve"]["uncertainty"], analysis["curve"]["error_rate"], "o-", markersize=3)
        curve.set(title=name, xlabel="uncertainty", ylabel="error rate")
    return _png(axes[0])


def agreement(patients: pd.DataFrame) -> str:
    """Bland-Altman plots of the heart's measures."""
    axes = _axes(len(MEASURES))
    for one, name in zip(axes, MEASURES, strict=True):
        errors = patients[name] - patients[f"true_{name}"]
        one.scatter((patients[name] + patients[f"true_{name}"]) / 2, errors, 12)
        for offset, style in ((0, "-"), (-1.96, ":"), (1.96, ":")):
            one.axhline(errors.mean() + offset * np.nan_to_num(errors.std()), color="grey", linestyle=style)
        one.set(title=name, xlabel="mean of the two", ylabel="predicted - true")
    return _png(axes[0])


def line_chart(
    x: Any, lines: Mapping[str, Any], x_label: str, y_label: str, top: float | None = None
) -> dict[str, Any]:
    """For the page's own small SVG: a matplotlib figure per case would take longer than its inference."""
    x = np.asarray(x, float)
    top = top or max(float(np.max(values)) for values in lines.values()) or 1
    across = 38 + 232 * (x - x.min()) / (np.ptp(x) or 1)
    drawn = [
        {
            "name": name,
            "colour": colour_of(index),
            "points": " ".join(f"{a:.1f},{125 - 105 * b / top:.1f}" for a, b in zip(across, values, strict=True)),
        }
        for index, (name, values) in enumerate(lines.items(), 1)
    ]
    return {
        "lines": drawn,
        "first": f"{x.min():g}",
        "last": f"{x.max():g}",
        "top": f"{top:.3g}",
        "x": x_label,
        "y": y_label,
    }
