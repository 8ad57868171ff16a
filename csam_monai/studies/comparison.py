"""Comparing methods from their saved per-case tables."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from csam_monai.errors import CsamError, fault, listing
from csam_monai.evaluation.summary import roc_inputs, structures_in
from csam_monai.inference.results import Results
from csam_monai.metrics.paired import holm, mean_interval, signed_rank_p
from csam_monai.metrics.roc import auc_with_interval, delong_test, paired_auc_bootstrap

TEST_COLUMNS = [
    "method",
    "reference",
    "metric",
    "difference",
    "low",
    "high",
    "test",
    "p",
    "p_holm",
    "p_mann_whitney",
    "p_mann_whitney_holm",
]


@dataclass
class Comparison:
    cases: dict[str, pd.DataFrame]  # by method, in one order
    table: pd.DataFrame
    tests: pd.DataFrame
    warnings: list[str]


def _require_same_cases(runs: Sequence[Results]) -> None:
    remedy = "Score every method on the same data with the same --fold and --splits."
    first = runs[0].tables["cases"].set_index("id").sort_index()
    for run in runs:
        if not run.summary["scored"]:
            raise fault(run.folder, found="predictions without scores", expected="an evaluation", remedy=remedy)
        cases = run.tables["cases"].set_index("id").sort_index()
        if different := sorted(set(first.index) ^ set(cases.index)) or list(cases.index[cases.index.duplicated()]):
            raise fault(
                run.folder,
                found=f"different cases ({listing(different)})",
                expected=f"those of {runs[0].folder}",
                remedy=remedy,
            )
        if (run.summary["kind"], run.summary["labels"]) != (runs[0].summary["kind"], runs[0].summary["labels"]):
            raise fault(run.folder, found="another task", expected=f"that of {runs[0].folder}", remedy=remedy)
        answers = [column for column in first.columns if f"p_{column}" in first]
        truth = ["fingerprint", "patient", *answers, *(f"true_volume_ml_{name}" for name in structures_in(first))]
        changed = first[truth].round(3).fillna(-1) != cases[truth].round(3).fillna(-1)
        if changed.any(axis=None):
            found = (
                f"different images, patients or labels under the same ids ({listing(first.index[changed.any(axis=1)])})"
            )
            raise fault(run.folder, found=found, expected=f"the cases of {runs[0].folder}", remedy=remedy)


def metrics_in(cases: pd.DataFrame) -> list[str]:
    per_structure = [f"{metric}_{name}" for metric in ("dice", "ravd", "hd95") for name in structures_in(cases)]
    per_structure = [column for column in per_structure if column in cases]
    return ["mean_dice", *per_structure] if len(structures_in(cases)) > 1 else per_structure


def _by_patient(cases: pd.DataFrame, values: pd.Series) -> np.ndarray:
    """A patient's cases are not independent, so each patient counts once."""
    return values.groupby(cases["patient"]).mean().dropna().to_numpy()


def _row(name: str, run: Results, cases: pd.DataFrame) -> dict[str, Any]:
    row: dict[str, Any] = {"method": name}
    for metric in metrics_in(cases):
        low, high = mean_interval(_by_patient(cases, cases[metric]))
        row |= {
            metric: cases[metric].mean(),
            f"{metric}_sd": cases[metric].std(),
            f"{metric}_low": low,
            f"{metric}_high": high,
        }
    for question, (truth, scores) in roc_inputs(cases).items():
        area = auc_with_interval(truth, scores)
        low, high = area["auc_interval"] or (np.nan, np.nan)
        row |= {f"auc_{question}": area["auc"], f"auc_{question}_low": low, f"auc_{question}_high": high}
    row |= {
        key: run.summary[key]
        for key in ("auc_any_voxel", "lesion_ap", "parameters", "training_seconds")
        if key in run.summary
    }
    return row | {"seconds_per_case": cases["seconds"].mean()}


def _tests(cases: pd.DataFrame, reference: pd.DataFrame) -> Iterator[dict[str, Any]]:
    for metric in (metric for metric in metrics_in(cases) if metric in reference and not metric.startswith("hd95")):
        differences = _by_patient(cases, cases[metric] - reference[metric])
        if len(differences):
            low, high = mean_interval(differences)
            unpaired = stats.mannwhitneyu(cases[metric].dropna(), reference[metric].dropna()).pvalue
            yield {
                "metric": metric,
                "difference": differences.mean(),
                "low": low,
                "high": high,
                "test": "Wilcoxon by patient",
                "p": signed_rank_p(differences),
                "p_mann_whitney": unpaired,
            }
    theirs = roc_inputs(reference)
    for question, (truth, scores) in roc_inputs(cases).items():
        if question in theirs:
            patients = cases.loc[cases[question].notna() if question in cases else cases.index, "patient"].to_numpy()
            if len(set(patients)) == len(patients):
                test, outcome = "DeLong", delong_test(truth, scores, theirs[question][1])
            else:
                test, outcome = (
                    "bootstrap by patient",
                    paired_auc_bootstrap(truth, scores, theirs[question][1], patients),
                )
            yield {"metric": f"auc_{question}", "test": test} | dict(
                zip(("difference", "low", "high", "p"), outcome, strict=True)
            )


def compare_runs(folders: Sequence[str | Path], names: Sequence[str] | None = None) -> Comparison:
    """Each method against the first. Holm's correction covers the methods within each metric."""
    if len(folders) < 2:
        raise CsamError("Give two or more folders of results: csam compare RUN_A RUN_B --output_dir OUT")
    paths = [Path(folder).resolve() for folder in folders]
    runs = [Results.read(path) for path in paths]
    _require_same_cases(runs)
    if names is None:
        unique = len({path.name for path in paths}) == len(paths)
        names = [path.name if unique else path.relative_to(os.path.commonpath(paths)).as_posix() for path in paths]
    names = [str(name) for name in (names.split(",") if isinstance(names, str) else names)]
    if len(set(names)) != len(runs) or len(names) != len(runs):
        raise CsamError(f"{len(runs)} runs need as many different folders and --names; found {listing(names)}.")
    cases = {
        name: run.tables["cases"].sort_values("id", ignore_index=True) for name, run in zip(names, runs, strict=True)
    }
    rows = [
        {"method": name, "reference": names[0], **test}
        for name in names[1:]
        for test in _tests(cases[name], cases[names[0]])
    ]
    tests = pd.DataFrame(rows, columns=TEST_COLUMNS)
    for column in ("p", "p_mann_whitney"):
        tests[f"{column}_holm"] = tests.groupby("metric")[column].transform(lambda values: holm(values.to_numpy(float)))
    table = pd.DataFrame([_row(name, run, cases[name]) for name, run in zip(names, runs, strict=True)])
    warnings = [
        f"{name}: {run.summary['warning']}" for name, run in zip(names, runs, strict=True) if "warning" in run.summary
    ]
    return Comparison(cases, table, tests, warnings)
