"""The figures in summary.json that tasks share, from saved tables alone."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from csam_monai.inference.results import Tables
from csam_monai.metrics.uncertainty import analyse


def structures_in(cases: pd.DataFrame) -> list[str]:
    return [column.removeprefix("true_volume_ml_") for column in cases.columns if column.startswith("true_volume_ml_")]


def counts_of(cases: pd.DataFrame) -> dict[str, int]:
    seen = int(cases["seen_in_training"].sum())
    return {"cases": len(cases), "patients": cases["patient"].nunique(), "seen_in_training": seen}


def _structure(cases: pd.DataFrame, name: str, metrics: Sequence[str]) -> dict[str, Any]:
    present = cases[f"true_volume_ml_{name}"] > 0
    figures: dict[str, Any] = {}
    for metric in metrics:
        values = cases[f"{metric}_{name}"].replace([np.inf, -np.inf], np.nan)
        figures |= {metric: values.mean(), f"{metric}_sd": values.std()}
        if metric == "ravd" or values.isna().any():
            figures[f"{metric}_undefined"] = values.isna().sum()
    return figures | {
        "dice_where_present": cases.loc[present, f"dice_{name}"].mean(),
        "empty_truths": (~present).sum(),
        "empty_predictions": (cases[f"volume_ml_{name}"] == 0).sum(),
    }


def _voxel_uncertainty(histograms: pd.DataFrame) -> dict[str, Any]:
    analyses = {}
    for measure, rows in histograms.groupby("measure"):
        counts = rows.groupby("level")[["right", "wrong"]].sum()
        analyses[str(measure)] = analyse(counts.index.to_numpy(), *counts.to_numpy().T)
    return analyses


def segmentation_summary(tables: Tables, structures: Sequence[str], metrics: Sequence[str]) -> dict[str, Any]:
    cases = tables["cases"]
    views = {view: {"cases": len(rows), "mean_dice": rows["mean_dice"].mean()} for view, rows in cases.groupby("view")}
    return {
        "mean_dice": cases["mean_dice"].mean(),
        "metrics": list(metrics),
        "structures": {name: _structure(cases, name, metrics) for name in structures},
        "views": views,
        "voxel_uncertainty": _voxel_uncertainty(tables["voxel_uncertainty"]) if "voxel_uncertainty" in tables else {},
    }


def headline(summary: Mapping[str, Any]) -> str:
    parts = [f"{summary['cases']} cases"]
    for key, name in (("mean_dice", "mean Dice"), ("auc", "AUC")):
        if summary.get(key) is not None:
            before = summary.get("before", {}).get(key)
            parts.append(f"{name} {summary[key]:.4f}" + (f" ({before:.4f} before fine-tuning)" if before else ""))
    return ", ".join(parts) + (f". {summary['message']}" if summary.get("message") else "")


def roc_inputs(cases: pd.DataFrame) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Truth and scores of each question that has both classes: `X` with `p_X`, or `has_X` with `score`."""
    numbers = set(cases.select_dtypes("number").columns)
    columns = {name.removeprefix("has_"): [name, "score"] for name in cases if name.startswith("has_")}
    columns |= {name: [name, f"p_{name}"] for name in cases}
    known = {name: cases[pair].dropna().to_numpy(float) for name, pair in columns.items() if numbers >= set(pair)}
    return {name: (pairs[:, 0], pairs[:, 1]) for name, pairs in known.items() if len(set(pairs[:, 0])) == 2}
