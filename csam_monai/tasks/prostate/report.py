"""The cancer report: lesions, and how well they and their patients are detected."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pandas as pd

from csam_monai.inference.results import Results
from csam_monai.reports.figures import froc_curve, roc_curves
from csam_monai.reports.scores import roc_pairs, table_of
from csam_monai.reports.view import Order, Section, View
from csam_monai.reports.words import cell

HEADINGS = {
    "has_cancer": "truly cancer",
    "psa": "PSA",
    "psa_density": "PSA density",
    "longest_diameter_mm": "longest diameter, mm",
    "mean_adc": "mean ADC",
    "right_mm": "right, mm",
    "anterior_mm": "anterior, mm",
    "superior_mm": "superior, mm",
}


class CancerView(View):
    lead_columns = ("score", "has_cancer", "lesions", "psa_density")
    headings = HEADINGS
    case_tables = ("lesions",)

    def order(self, cases: pd.DataFrame) -> Order:
        """Dice says little of lesions: it is 1 or 0 wherever the truth is empty."""
        if {"score", "has_cancer"} <= set(cases.columns):
            return Order((cases["score"] - cases["has_cancer"]).abs(), "most wrong first")
        return super().order(cases)

    def sections(self, results: Results) -> list[Section]:
        summary = results.summary
        if "lesion_ap" not in summary:
            return []
        keys = ["auc", "auc_interval", "auc_any_voxel", "lesion_ap", "true_lesions"]
        table = table_of("", {"all cases": summary}, keys)
        table = table.rename(columns={"auc any voxel": "AUC, any voxel", "lesion ap": "lesion AP"})
        plots = {}
        if pairs := roc_pairs(results.tables["cases"], {"cancer": ("has_cancer", "score")}):
            plots["ROC curve"] = roc_curves({"ROC": {"": pairs["cancer"]}})
        if summary.get("true_lesions"):
            plots["FROC curve"] = froc_curve(
                summary["froc"]["false_positives_per_case"], summary["froc"]["sensitivity"]
            )
        note = "AUC uses each case's highest probability; \"any voxel\" is the paper's rule. FROC counts lesions."
        return [Section("Detection", [table], plots, [note])]

    def card_lines(self, summary: Mapping[str, Any]) -> list[str]:
        if "lesion_ap" not in summary:
            return []
        return [f"Patient AUC {cell(summary['auc'])}, lesion AP {cell(summary['lesion_ap'])}."]


VIEW = CancerView()
