"""The figures in summary.json, from saved tables alone, so that folds pool by joining their tables."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from csam_monai.data.task import QUESTIONS
from csam_monai.inference.results import Tables
from csam_monai.metrics.detection import average_precision, froc
from csam_monai.metrics.roc import auc_with_interval, operating_point
from csam_monai.metrics.uncertainty import analyse
from csam_monai.tasks.heart.measures import MEASURES


def structures_in(cases: pd.DataFrame) -> list[str]:
    return [column.removeprefix("volume_ml_") for column in cases.columns if column.startswith("volume_ml_")]


def _structure(cases: pd.DataFrame, name: str) -> dict[str, Any]:
    present = cases[f"true_volume_ml_{name}"] > 0
    figures: dict[str, Any] = {}
    for metric in ("dice", "ravd", "hd95"):
        figures |= {metric: cases[f"{metric}_{name}"].mean(), f"{metric}_sd": cases[f"{metric}_{name}"].std()}
    return figures | {
        "dice_where_present": cases.loc[present, f"dice_{name}"].mean(),
        "empty_truths": (~present).sum(),
        "empty_predictions": (cases[f"volume_ml_{name}"] == 0).sum(),
        "ravd_undefined": cases[f"ravd_{name}"].isna().sum(),
    }


def _agreement(cases: pd.DataFrame) -> dict[str, Any]:
    patients = cases.dropna(subset=f"true_{MEASURES[0]}").drop_duplicates("patient")
    errors = {name: patients[name] - patients[f"true_{name}"] for name in MEASURES}
    return {
        name: {"patients": e.count(), "bias": e.mean(), "sd": e.std(), "mean_absolute_error": e.abs().mean()}
        for name, e in errors.items()
    }


def _segmentation(tables: Tables) -> dict[str, Any]:
    cases = tables["cases"]
    summary = {
        "mean_dice": cases["mean_dice"].mean(),
        "structures": {name: _structure(cases, name) for name in structures_in(cases)},
        "views": {
            view: {"cases": len(rows), "mean_dice": rows["mean_dice"].mean()} for view, rows in cases.groupby("view")
        },
        "voxel_uncertainty": {},
    }
    for measure, rows in tables["voxel_uncertainty"].groupby("measure"):
        counts = rows.groupby("level")[["right", "wrong"]].sum()
        summary["voxel_uncertainty"][measure] = analyse(counts.index.to_numpy(), *counts.to_numpy().T)
    return summary | ({"heart_function": _agreement(cases)} if f"true_{MEASURES[0]}" in cases else {})


def _lesions(tables: Tables) -> dict[str, Any]:
    cases, detections = tables["cases"], tables["detections"]
    truth, segmented = cases["has_cancer"].to_numpy(), (cases["lesions"] > 0).to_numpy(int)
    is_lesion, scores = (detections.get(column, pd.Series()).to_numpy(float) for column in ("is_lesion", "score"))
    false_per_case, sensitivity = froc(is_lesion, scores, len(cases))
    return _segmentation(tables) | {
        **auc_with_interval(truth, cases["score"].to_numpy()),
        "auc_any_voxel": auc_with_interval(truth, segmented)["auc"],
        "lesion_ap": average_precision(is_lesion, scores),
        "true_lesions": int(is_lesion.sum()),
        "froc": {"false_positives_per_case": false_per_case, "sensitivity": sensitivity},
    }


def _question(cases: pd.DataFrame, question: str) -> dict[str, Any]:
    if len(cases) and cases[f"p_{question}"].isna().all():
        return {"cases": 0, "auc": None, "message": "No AUC: this head was never trained."}
    known = cases.dropna(subset=question)
    truth, called = known[question].to_numpy(), known[f"called_{question}"].to_numpy(float)
    figures = {
        "cases": len(known),
        "positives": int(truth.sum()),
        **auc_with_interval(truth, known[f"p_{question}"].to_numpy()),
    }
    return figures | (operating_point(truth, called) if len(known) and not np.isnan(called).any() else {})


def _classification(tables: Tables) -> dict[str, Any]:
    cases = tables["cases"]
    questions = {
        "appendicitis": _question(cases, "appendicitis"),
        "complicated": _question(cases, "complicated"),
        "complicated_among_positives": _question(cases[cases["appendicitis"] == 1], "complicated"),
    }
    return {"auc": questions["appendicitis"]["auc"], "questions": questions}


def roc_inputs(cases: pd.DataFrame) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Truth and scores of each question in the table that has both classes."""
    columns = {"cancer": ["has_cancer", "score"]} | {question: [question, f"p_{question}"] for question in QUESTIONS}
    known = {
        question: cases[pair].dropna().to_numpy(float) for question, pair in columns.items() if set(pair) <= set(cases)
    }
    return {question: (pairs[:, 0], pairs[:, 1]) for question, pairs in known.items() if len(set(pairs[:, 0])) == 2}


SUMMARIES: dict[str, Callable[[Tables], dict[str, Any]]] = {
    "segmentation": _segmentation,
    "lesions": _lesions,
    "classification": _classification,
}


def summarise(kind: str, tables: Tables) -> dict[str, Any]:
    cases = tables["cases"]
    counts = {
        "cases": len(cases),
        "patients": cases["patient"].nunique(),
        "seen_in_training": int(cases["seen_in_training"].sum()),
    }
    return counts | SUMMARIES[kind](tables)


def headline(summary: dict[str, Any]) -> str:
    parts = [
        f"{name} {summary[key]:.4f}"
        for key, name in (("mean_dice", "mean Dice"), ("auc", "AUC"))
        if summary.get(key) is not None
    ]
    message = summary.get("message") or summary.get("questions", {}).get("appendicitis", {}).get("message")
    return ", ".join([f"{summary['cases']} cases", *parts]) + (f". {message}" if message else "")
