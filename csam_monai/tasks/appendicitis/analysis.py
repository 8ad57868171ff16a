"""Appendicitis: probabilities, the class and the key slices."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from csam_monai.bundle.folders import THRESHOLDS
from csam_monai.data import Case
from csam_monai.data.task import QUESTIONS
from csam_monai.errors import fault
from csam_monai.files import read_record
from csam_monai.inference.analysis import Analysis, Result
from csam_monai.inference.loading import NoWeights
from csam_monai.inference.pipeline import Pipeline
from csam_monai.inference.results import Tables
from csam_monai.metrics.roc import auc_with_interval, threshold_for
from csam_monai.tasks.appendicitis.preview import scan_preview

KEY_SLICES = 3


class ClassificationAnalysis(Analysis):
    """
    Args:
        bundle_root: where the thresholds are stored. Training gives `sensitivity` instead.
        sensitivity: per question. The thresholds are then fixed on the cases scored: the validation cases.
    """

    kind, monitored = "classification", "auc"

    def __init__(
        self, pipeline: Pipeline, bundle_root: str | None = None, sensitivity: Sequence[float] | None = None
    ) -> None:
        super().__init__(pipeline)
        self.sensitivity = sensitivity
        self.thresholds: dict[str, float | None] = {}
        if sensitivity is None and not isinstance(pipeline.network, NoWeights):
            path = Path(bundle_root or "") / THRESHOLDS
            if not path.is_file():
                remedy = "Finish its training with --resume True."
                raise fault(bundle_root, found=f"no {THRESHOLDS}", expected="thresholds from validation", remedy=remedy)
            self.thresholds = read_record(path)

    def predict(self, case: Case) -> Result:
        data = self.pipeline(case.unlabelled_data())
        row = {f"p_{q}": float(p) for q, p in zip(QUESTIONS, data["pred"], strict=False)}
        row = dict.fromkeys((f"p_{question}" for question in QUESTIONS), np.nan) | row
        result = Result(
            {**row, "fingerprint": data["facts"].fingerprint, "warnings": "; ".join(data["facts"].warnings)}
        )
        key = np.empty(0, int)
        if data["attention"] is not None:
            attention, slices = data["attention"].cpu().numpy(), data["region"]["slices"]
            ranked = np.argsort(-attention, kind="stable")
            key = ranked[np.sort(np.unique(slices[ranked], return_index=True)[1])][:KEY_SLICES]
            result.row |= {"key_slices": " ".join(map(str, slices[key])), "slice_axis": data["scan"].grid.axial_axis}
            result.tables["attention"] = [{"slice": s, "attention": a} for s, a in zip(slices, attention, strict=True)]
        spacing = data["stack"].grid.spacing
        result.preview = scan_preview(data["ct"], data["region"], spacing, data["region_image"], data["attention"], key)
        return result

    def score(self, case: Case, result: Result) -> None:
        result.row |= {question: case.answers.get(question, np.nan) for question in QUESTIONS}
        if not case.answers["appendicitis"]:
            result.row["complicated"] = 0

    def _fix_thresholds(self, cases: pd.DataFrame) -> None:
        # Each is fixed on the scans that reach it, so that its sensitivity holds for the final class.
        reached = pd.Series(True, cases.index)
        for question, sensitivity in zip(QUESTIONS, self.sensitivity or (), strict=True):
            known = cases.dropna(subset=[question, f"p_{question}"])
            scores = known[f"p_{question}"].where(reached, 0).to_numpy()
            threshold = threshold_for(known[question].to_numpy(), scores, sensitivity)
            if threshold == 0 and (scores > 0).any():  # too many were lost at the first question: keep all that remain
                threshold = threshold_for(known[question].to_numpy()[scores > 0], scores[scores > 0], 1)
            self.thresholds[question] = threshold
            reached = cases[f"p_{question}"] >= (np.inf if threshold is None else threshold)

    def finish(self, tables: Tables) -> None:
        cases = tables["cases"]
        if "p_appendicitis" not in cases:
            return
        if self.sensitivity is not None:
            self._fix_thresholds(cases)
        called = {}
        for question in QUESTIONS:
            threshold, probability = self.thresholds.get(question), cases[f"p_{question}"]
            called[question] = (
                (probability >= (threshold or 0)).astype(float).where(probability.notna() & (threshold is not None))
            )
        first, second = called.values()
        second = second * first  # no scan is called complicated without appendicitis
        names = np.select(
            [first == 0, second == 1, second == 0, first == 1], ["normal", "complicated", "simple", "appendicitis"], ""
        )
        cases.insert(list(cases).index("p_appendicitis"), "class", names)
        cases["called_appendicitis"], cases["called_complicated"] = first, second

    def settings(self) -> dict[str, Any]:
        thresholds = {question: self.thresholds.get(question) for question in QUESTIONS}
        return {"thresholds": thresholds, "thresholds_fixed_here": self.sensitivity is not None}

    def observe(self, case: Case, sample: dict[str, Any]) -> tuple[int, float]:
        outputs = self.pipeline.inferer(sample["image"][None].to(self.pipeline.device), self.pipeline.network)
        return case.answers["appendicitis"], float(outputs["logits"][0, 0])

    def monitor(self, observations: Sequence[Any]) -> float | None:
        return auc_with_interval(*np.array(observations).T)["auc"]
