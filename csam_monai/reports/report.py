"""report.html, from a folder of saved results."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from csam_monai.evaluation.summary import roc_inputs
from csam_monai.inference.results import Results
from csam_monai.reports import figures, pictures
from csam_monai.reports.page import render
from csam_monai.reports.view import PLAIN, View
from csam_monai.tasks.heart.measures import MEASURES

MOST_PICTURED = 60  # the table lists every case
NOT_TABULATED = ("fingerprint", "seconds", "slice_axis", "called_appendicitis", "called_complicated", "error")


def _worst_first(cases: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    if "mean_dice" in cases:
        badness, order = -cases["mean_dice"], "lowest Dice first"
    elif "appendicitis" in cases:
        badness, order = (cases["p_appendicitis"] - cases["appendicitis"]).abs(), "most wrong first"
    elif "p_appendicitis" in cases:
        badness, order = cases["p_appendicitis"], "likeliest appendicitis first"
    else:
        badness, order = cases.get("uncertainty", pd.Series(0, cases.index)), "most uncertain first"
    return cases.loc[badness.sort_values(ascending=False, kind="stable", na_position="first").index], order


def _pictured(results: Results, row: dict[str, Any]) -> dict[str, Any]:
    with np.load(results.preview_path(row["id"]), allow_pickle=False) as stored:
        preview = dict(stored)
    own = {
        name: table[table["id"] == row["id"]]
        for name, table in results.tables.items()
        if name in ("volume_curves", "gates")
    }
    images, charts = [], []
    if "mask" in preview:
        images.append(pictures.overlays(preview))
    else:
        images += [pictures.region_view(preview, view) for view in ("coronal", "axial")]
    if "attention" in preview:
        images.append(pictures.key_slices(preview))
        charts.append(
            figures.line_chart(preview["attention_slices"], {"": preview["attention"]}, "slice", "attention", 1)
        )
    if len(curve := own.get("volume_curves", pd.DataFrame())):
        volumes = {name: curve[f"volume_ml_{name}"] for name in results.summary["labels"]}
        charts.append(figures.line_chart(curve["frame"], volumes, "frame", "volume, ml"))
    if len(gates := own.get("gates", pd.DataFrame())):
        levels = gates.pivot(index="slice", columns="level", values="gate")
        charts.append(
            figures.line_chart(levels.index, {f"level {n}": levels[n] for n in levels}, "slice", "slice gate", 1)
        )
    return {"row": row, "images": images, "charts": charts}


def _plots(results: Results) -> dict[str, str]:
    summary, cases, plots = results.summary, results.tables["cases"], {}
    if "structures" in summary:
        plots["dice"] = figures.distributions(
            {"": {name: cases[f"dice_{name}"] for name in summary["structures"]}}, "Dice"
        )
    if measures := {name: analysis for name, analysis in summary.get("voxel_uncertainty", {}).items() if analysis}:
        plots["uncertainty"] = figures.uncertainty_analyses(measures)
    if "heart_function" in summary:
        plots["agreement"] = figures.agreement(cases.dropna(subset=f"true_{MEASURES[0]}").drop_duplicates("patient"))
    if curves := roc_inputs(cases):
        plots["roc"] = figures.roc_curves({question: {"": pair} for question, pair in curves.items()})
    if summary.get("true_lesions"):
        plots["froc"] = figures.froc_curve(summary["froc"])
    return plots


def write_report(folder: str | Path, view: View = PLAIN) -> Path:
    results = Results.read(Path(folder))
    cases, order = _worst_first(results.tables["cases"])
    rows: list[Any] = cases.to_dict("records")
    failed = [row for row in rows if row.get("status") == "failed"]
    shown = [row for row in rows if row.get("status") != "failed" and results.preview_path(row["id"]).is_dir()]
    return render(
        "report.html",
        results.folder / "report.html",
        summary=results.summary,
        plots=_plots(results),
        order=order,
        columns=[column for column in cases.columns if column not in NOT_TABULATED],
        rows=rows,
        failed=failed,
        warned=[row for row in shown if row["warnings"]],
        pictured=[],
        legend={name: pictures.colour_of(value) for name, value in results.summary["labels"].items()},
        lesions=results.tables.get("lesions"),
    )
