"""The scores that every task has, as the report and the model card show them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from csam_monai.inference.results import Results
from csam_monai.reports import figures
from csam_monai.reports.view import Section
from csam_monai.reports.words import cell, heading, words

Summary = Mapping[str, Any]
OLD_METRICS = ("dice", "ravd", "hd95")  # of a summary that lists none
QUESTION_FIGURES = ("cases", "positives", "auc", "auc_interval", "accuracy", "sensitivity", "specificity")


def table_of(title: str, entries: Mapping[str, Mapping[str, Any]], keys: Iterable[str]) -> pd.DataFrame:
    """A row per entry, and a column for each key that any entry has a value for."""
    known = [key for key in keys if any(entry.get(key) is not None for entry in entries.values())]
    rows = [[words(name), *(cell(entry.get(key)) for key in known)] for name, entry in entries.items()]
    return pd.DataFrame(rows, columns=[title, *map(heading, known)])


def metrics_of(summary: Summary) -> list[str]:
    return list(dict.fromkeys(["dice", *summary.get("metrics", OLD_METRICS)]))


def fine_tuning(summary: Summary) -> str:
    """A sentence on the scores before and after, or nothing."""
    changes = []
    for key, before in (summary.get("before") or {}).items():
        if key in ("mean_dice", "auc") and before is not None and summary.get(key) is not None:
            changes.append(f"{heading(key)} was {before:.4f} before fine-tuning and is {summary[key]:.4f} after it")
    return f"On the same cases, {', and '.join(changes)}." if changes else ""


def roc_pairs(cases: pd.DataFrame, columns: Mapping[str, Sequence[str]]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Truth and scores for each title's two columns, where the table has them with both classes."""
    pairs = {}
    for title, pair in columns.items():
        if set(pair) <= set(cases.columns):
            truth, scores = cases[list(pair)].dropna().to_numpy(float).T
            if set(truth) == {0, 1}:
                pairs[title] = truth, scores
    return pairs


def _structures(results: Results) -> Section:
    summary, cases = results.summary, results.tables["cases"]
    metrics, structures = metrics_of(summary), summary["structures"]
    entries = {name: dict(entry) for name, entry in structures.items()}
    for entry in entries.values():
        for metric in metrics:
            if entry.get(metric) is not None and entry.get(f"{metric}_sd") is not None:
                digits = 3 if abs(entry[metric]) < 1 else 1
                entry[metric] = f"{entry[metric]:.{digits}f} ± {entry[f'{metric}_sd']:.{digits}f}"
    counts = ["empty_truths", "empty_predictions", "ravd_undefined"]
    has_empty = any(entry.get(key) for entry in entries.values() for key in counts)
    tables = [table_of("structure", entries, [*metrics, *(["dice_where_present", *counts] if has_empty else [])])]
    if len(summary.get("views", ())) > 1:
        tables.append(table_of("view", summary["views"], ["cases", "mean_dice"]))
    note = "Mean ± SD over cases, in 3D, on each scan's own grid. Two empty masks score Dice 1, and one scores 0"
    plot = figures.distributions({"": {words(name): cases[f"dice_{name}"] for name in structures}}, "Dice")
    ending = ", with the scan's diagonal as HD95." if "hd95" in metrics else "."
    return Section("Scores", tables, {"Dice per structure": plot}, [note + ending])


def _threshold_notes(summary: Summary) -> list[str]:
    thresholds = {name: value for name, value in (summary.get("thresholds") or {}).items() if value is not None}
    if not thresholds:
        return []
    listed = ", ".join(f"{words(name)} {cell(value)}" for name, value in thresholds.items())
    origin = (
        "They were fixed on these very cases, so whatever depends on them is optimistic here."
        if summary.get("thresholds_fixed_here")
        else "They were fixed on the validation cases of training."
    )
    return [f"Thresholds: {listed}. {origin}"]


def _questions(results: Results) -> Section:
    questions = results.summary["questions"]
    tables = [table_of("question", questions, QUESTION_FIGURES)]
    for name, question in questions.items():
        if question.get("confusion"):
            rows = [[f"truly {truth}", *row] for truth, row in zip(("no", "yes"), question["confusion"], strict=True)]
            tables.append(pd.DataFrame(rows, columns=[words(name), "called no", "called yes"]))
    pairs = roc_pairs(results.tables["cases"], {name: (name, f"p_{name}") for name in questions})
    return Section(
        "Scores",
        tables,
        {"ROC curves": figures.roc_curves({name: {"": pair} for name, pair in pairs.items()})} if pairs else {},
        _threshold_notes(results.summary),
        [f"{words(name)}: {question['message']}" for name, question in questions.items() if question.get("message")],
    )


def score_sections(results: Results) -> list[Section]:
    summary, sections = results.summary, []
    if summary.get("structures"):
        sections.append(_structures(results))
    if summary.get("questions"):
        sections.append(_questions(results))
    elif notes := _threshold_notes(summary):
        sections.append(Section("Thresholds", notes=notes))
    if summary.get("folds"):
        sections.append(Section("Folds", [table_of("fold", summary["folds"], ["cases", "mean_dice", "auc"])]))
    return sections


def uncertainty_sections(summary: Summary) -> list[Section]:
    measures = {name: analysis for name, analysis in (summary.get("voxel_uncertainty") or {}).items() if analysis}
    if not measures:
        return []
    table = table_of("measure", measures, ["auroc", "r"]).rename(columns={"auroc": "AUROC"})
    description = "Uncertainty of right and wrong voxels, and error rate against uncertainty"
    note = "Over all voxels: the AUROC for finding wrong ones, and the correlation of error rate with uncertainty."
    return [Section("Uncertainty", [table], {description: figures.uncertainty_analyses(measures)}, [note])]
