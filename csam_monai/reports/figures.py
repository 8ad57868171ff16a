"""Plots, as SVG whose text can be edited."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from csam_monai.metrics.agreement import LIMIT_SDS
from csam_monai.reports.words import words

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.transforms import Bbox

# Okabe and Ito's colours, which colour-blind readers can tell apart, and then five more.
COLOURS = ["#56b4e9", "#e69f00", "#cc79a7", "#009e73", "#f0e442", "#0072b2", "#d55e00"]
COLOURS += ["#99ff99", "#9d7bff", "#00f0e0", "#ff5060", "#c9b48a"]
BLUE, RED, GREY = "#0072b2", "#d55e00", "#57606a"
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "csam_monai",  # the same data give the same file
    "text.parse_math": False,  # users' names are not mathematics
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
MOST_NAMED = 8  # outliers in a plot


def label_colours(labels: Mapping[str, int]) -> dict[str, str]:
    by_value = sorted(labels, key=lambda name: labels[name])
    return {name: COLOURS[place % len(COLOURS)] for place, name in enumerate(by_value)}


def _as_svg[**Arguments](draw: Callable[Arguments, Axes]) -> Callable[Arguments, str]:
    @wraps(draw)
    def drawn(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> str:
        import matplotlib  # slow to import, and most inference reports have no plot

        buffer = io.StringIO()
        with matplotlib.rc_context(STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the reader's fonts draw the text
            figure: Any = draw(*arguments, **keywords).figure
            figure.savefig(buffer, format="svg", metadata={"Date": None})
        return buffer.getvalue()

    return drawn


def _axes(count: int = 1, columns: int = 4, width: float = 3.6, height: float = 3.3) -> list[Axes]:
    from matplotlib.figure import Figure

    columns = min(count, columns)
    rows = -(-count // columns)
    figure = Figure((width * columns, height * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for one in axes:
        one.set_prop_cycle(color=COLOURS)
    return axes


def _text(name: object, longest: int = 40) -> str:
    """XML holds no control characters, and a very long name would leave no room for the plot."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    return text if len(text) <= longest else f"{text[: longest // 2]}…{text[-longest // 2 :]}"


@_as_svg
def distributions(panels: Mapping[str, Mapping[str, pd.Series]], label: str) -> Axes:
    """Each name's points with their median and quartiles, in a panel per title."""
    rows = max(map(len, panels.values()))
    axes = _axes(len(panels), columns=2, width=6, height=1 + 0.35 * rows)
    for one, (title, groups) in zip(axes, panels.items(), strict=True):
        for place, group in enumerate(groups.values()):
            values = group.dropna()
            if values.empty:
                continue
            jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(values))
            one.plot(values, place + jitter, "o", markersize=3, markeredgewidth=0, color=COLOURS[0], alpha=0.7)
            low, middle, high = np.percentile(values, [25, 50, 75])
            spread = [[middle - low], [high - middle]]
            one.errorbar(middle, place, xerr=spread, fmt="|", color="black", capsize=4, markersize=14)
        one.set_yticks(range(len(groups)), [_text(name) for name in groups])
        one.set(title=_text(title), xlabel=f"{label} (median and quartiles)", ylim=(len(groups) - 0.5, -0.5))
    return axes[0]


def roc_points(truth: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """1 - specificity and sensitivity, from calling nothing down through each distinct score."""
    distinct, rank = np.unique(-scores, return_inverse=True)
    false, true = (np.bincount(rank[truth == answer], minlength=len(distinct)).cumsum() for answer in (0, 1))
    return np.append(0, false / false[-1]), np.append(0, true / true[-1])


@_as_svg
def roc_curves(panels: Mapping[str, Mapping[str, tuple[np.ndarray, np.ndarray]]]) -> Axes:
    """(truth, scores) for each name, in a panel per title."""
    axes = _axes(len(panels))
    for one, (title, curves) in zip(axes, panels.items(), strict=True):
        lines = [one.plot(*roc_points(truth, scores))[0] for truth, scores in curves.values()]
        one.plot([0, 1], [0, 1], ":", color=GREY)
        one.set(title=_text(words(title)), xlabel="1 - specificity", ylabel="sensitivity")
        if len(curves) > 1:
            one.legend(lines, [_text(name) for name in curves], fontsize="small")
    return axes[0]


@_as_svg
def froc_curve(false_positives_per_case: Sequence[float], sensitivity: Sequence[float]) -> Axes:
    (axes,) = _axes()
    axes.step(false_positives_per_case, sensitivity, ".-", where="post", markersize=3)
    axes.set(title="FROC", xlabel="false positives per case", ylabel="sensitivity", ylim=(-0.02, 1.02))
    return axes


@_as_svg
def uncertainty_analyses(measures: Mapping[str, Mapping[str, Any]]) -> Axes:
    axes = _axes(2 * len(measures), height=2.8)
    for index, (name, analysis) in enumerate(measures.items()):
        spread, curve = axes[2 * index : 2 * index + 2]
        for place, (low, middle, high) in enumerate((analysis["right_quartiles"], analysis["wrong_quartiles"])):
            spread.errorbar(place, middle, [[middle - low], [high - middle]], fmt="o", capsize=8)
        spread.set_xticks([0, 1], ["right voxels", "wrong voxels"])
        spread.set(title=name, ylabel="median and quartiles", xlim=(-0.6, 1.6))
        curve.plot(analysis["curve"]["uncertainty"], analysis["curve"]["error_rate"], "o-", markersize=3)
        curve.set(title=name, xlabel="uncertainty", ylabel="error rate")
    return axes[0]


def _name_points(axes: Axes, points: pd.DataFrame) -> None:
    """Write each point's name beside it, in the first of a few places that lies in the plot and covers no other."""
    axes.figure.canvas.draw()
    frame = axes.get_window_extent()
    taken: list[Bbox] = []
    for name, x, y in points[["name", "mean", "difference"]].itertuples(index=False):
        label = axes.annotate(_text(name, 24), (x, y), (0, 0), textcoords="offset points", fontsize=7, va="center")
        label.set_in_layout(False)
        for right, up in ((4, 0), (-4, 0), (3, 7), (-3, 7), (3, -7), (-3, -7)):
            label.set(position=(right, up), ha="left" if right > 0 else "right")
            box = label.get_window_extent()
            if frame.x0 <= box.x0 and box.x1 <= frame.x1 and not box.count_overlaps(taken):
                taken.append(box)
                break
        else:
            label.remove()


@_as_svg
def bland_altman_plot(pairs: pd.DataFrame, outliers: pd.Index, statistics: Mapping[str, Any]) -> Axes:
    """
    Args:
        pairs: `name`, `measured` and `reference`.
        outliers: rows of `pairs`; the first few are named.
        statistics: `title`, `unit`, `difference_unit`, and the fields of `BlandAltman`.
    """
    (axes,) = _axes(width=4.4, height=3.3)
    points = pairs.assign(
        mean=(pairs["measured"] + pairs["reference"]) / 2, difference=pairs["measured"] - pairs["reference"]
    )
    for shown, colour in ((points.drop(outliers), BLUE), (points.loc[outliers], RED)):
        axes.plot(shown["mean"], shown["difference"], "o", markersize=3.5, markeredgewidth=0, color=colour, alpha=0.75)
    lines = {"bias": "bias", "lower_limit": f"-{LIMIT_SDS} SD", "upper_limit": f"+{LIMIT_SDS} SD"}
    drawn = {key: name for key, name in lines.items() if np.isfinite(statistics[key])}
    for key in drawn:
        axes.axhline(statistics[key], color=GREY, linewidth=1, linestyle="-" if key == "bias" else "--")
        if np.isfinite(statistics[f"{key}_low"]):
            axes.axhspan(statistics[f"{key}_low"], statistics[f"{key}_high"], color=GREY, alpha=0.12, linewidth=0)
    margin = axes.secondary_yaxis("right")
    margin.set_ticks([statistics[key] for key in drawn], [f"{n}\n{statistics[key]:z.1f}" for key, n in drawn.items()])
    margin.tick_params(length=0, labelsize=8)
    margin.spines["right"].set_visible(False)
    axes.margins(0.06, 0.08)
    axes.set_title(f"{statistics['title']} (n = {statistics['n']})")
    axes.set_xlabel(f"Mean of model and experts, {statistics['unit']}")
    axes.set_ylabel(f"Model less experts, {statistics['difference_unit']}")
    _name_points(axes, points.loc[outliers[:MOST_NAMED]])
    return axes
