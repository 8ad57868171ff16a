"""Appendicitis: probabilities, the class and the key slices."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from csam_monai.bundle.folders import THRESHOLDS
from csam_monai.data import Case
from csam_monai.errors import CsamError, blaming, fault
from csam_monai.evaluation.analysis import ScoredAnalysis
from csam_monai.files import read_json
from csam_monai.inference.analysis import Result
from csam_monai.inference.loading import NoWeights
from csam_monai.inference.pipeline import Pipeline
from csam_monai.inference.preview import Preview
from csam_monai.inference.results import Tables
from csam_monai.io import Source
from csam_monai.metrics.roc import auc_with_interval, operating_point, threshold_for
from csam_monai.tasks.appendicitis.preview import scan_preview
from csam_monai.tasks.appendicitis.report import VIEW
from csam_monai.transforms.geometry import bare

KEY_SLICES = 3
CHANCE = 0.5


def _beats_chance(truth: np.ndarray, scores: np.ndarray) -> bool:
    """By the lower end of the AUC's 95% interval, where there are cases enough for one."""
    area = auc_with_interval(truth, scores)
    return area["auc"] is not None and (area["auc_interval"] or [area["auc"]])[0] > CHANCE


def _validation_auc(bundle: Path) -> float:
    return read_json(bundle / "configs" / "metadata.json").get("eval_metrics", {}).get("auc", 1)


def _answers(case: Case) -> dict[str, float]:
    """NaN where unknown. A normal scan is not complicated, whether or not its row says so."""
    positive = case.answers["appendicitis"]
    return {"appendicitis": positive, "complicated": case.answers.get("complicated", np.nan) if positive else 0}


def _question(cases: pd.DataFrame, question: str) -> dict[str, Any]:
    if len(cases) and cases[f"p_{question}"].isna().all():
        return {"cases": 0, "auc": None, "message": "No AUC: this head was never trained."}
    known = cases.dropna(subset=question)
    truth, called = known[question].to_numpy(), known[f"called_{question}"].to_numpy(float)
    area = auc_with_interval(truth, known[f"p_{question}"].to_numpy())
    figures = {"cases": len(known), "positives": int(truth.sum()), **area}
    if len(known) and not np.isnan(called).any():
        return figures | operating_point(truth, called)
    return {"message": "No class is called: the model was no better than chance on its validation cases."} | figures


class ClassificationAnalysis(ScoredAnalysis):
    """The two questions of a scan, and the class that their thresholds give.

    Args:
        bundle_root: where the thresholds are stored.
        sensitivity: per question. Training fixes the thresholds for these on its validation cases.
    """

    kind, monitored, view = "classification", "auc", VIEW
    tables = {"attention": ()}  # noqa: RUF012

    def __init__(
        self, pipeline: Pipeline, bundle_root: str | None = None, sensitivity: Sequence[float] | None = None
    ) -> None:
        super().__init__(pipeline, bundle_root)
        self.sensitivity, self.questions = sensitivity, self.task.questions
        if sensitivity is None and not self.thresholds and not isinstance(pipeline.network, NoWeights):
            remedy = "Finish its training with --resume True."
            raise fault(bundle_root, found=f"no {THRESHOLDS}", expected="thresholds from validation", remedy=remedy)
        if bundle_root and _validation_auc(Path(bundle_root)) <= CHANCE:  # format 1 stored thresholds all the same
            self.thresholds = dict.fromkeys(self.questions)

    @torch.no_grad()
    def _outputs(self, image: torch.Tensor) -> dict[str, torch.Tensor]:
        pipeline = self.pipeline
        with blaming("network_def", pipeline.network, "map (batch, 1, height, width, slices) to two logits"):
            outputs = pipeline.inferer(bare(image)[None].to(pipeline.device), pipeline.network)
        return {key: value[0] for key, value in (outputs if isinstance(outputs, dict) else {"logits": outputs}).items()}

    def predict(self, case: Case, mask: Source | None = None) -> Result:
        data = self.pipeline.prepare(case.unlabelled_data())
        data = self.pipeline.postprocess(data, self._outputs(data["image"]))
        trained = dict(zip(self.questions, data["pred"].tolist(), strict=False))
        row = {f"p_{question}": trained.get(question, np.nan) for question in self.questions}
        row["uncertainty"] = 1 - abs(2 * row["p_appendicitis"] - 1)
        row |= {"fingerprint": data["facts"].fingerprint, "warnings": "; ".join(data["facts"].warnings)}
        result, key = Result(row | ({"series": data["scan"].series} if data["scan"].series else {})), np.empty(0, int)
        if data["attention"] is not None:
            attention, slices = data["attention"].float().numpy(force=True), data["region"]["slices"]
            ranked = np.argsort(-attention, kind="stable")
            _, first_of_each_slice = np.unique(slices[ranked], return_index=True)
            key = ranked[np.sort(first_of_each_slice)][:KEY_SLICES]
            result.row |= {"key_slices": " ".join(map(str, slices[key])), "slice_axis": data["scan"].grid.axial_axis}
            result.tables["attention"] = [{"slice": s, "attention": a} for s, a in zip(slices, attention, strict=True)]
        result.detail = data, key
        return result

    def preview(self, result: Result) -> Preview:
        data, key = result.detail
        spacing = data["stack"].grid.spacing
        return scan_preview(data["ct"], data["region"], spacing, bare(data["region_image"]), data["attention"], key)

    def score(self, case: Case, result: Result) -> None:
        result.row |= _answers(case)

    def calibrate(self, tables: Tables) -> None:
        """Each threshold is fixed on the scans that reach it, so that its sensitivity holds for the final class."""
        cases = tables["cases"]
        reached = pd.Series(True, cases.index)
        for question, sensitivity in zip(self.questions, self.sensitivity or (), strict=True):
            known = cases.dropna(subset=[question, f"p_{question}"])
            truth, scores = known[question].to_numpy(), known[f"p_{question}"].where(reached, 0).to_numpy()
            threshold = threshold_for(truth, scores, sensitivity)
            if threshold == 0 and (scores > 0).any():  # too many were lost at the first question: keep all that remain
                threshold = threshold_for(truth[scores > 0], scores[scores > 0], 1)
            if not reached.any() or not _beats_chance(truth, known[f"p_{question}"].to_numpy()):
                threshold = None
            self.thresholds[question] = threshold
            reached = cases[f"p_{question}"] >= (np.inf if threshold is None else threshold)

    def _called(self, cases: pd.DataFrame, question: str) -> pd.Series:
        threshold, probability = self.thresholds.get(question), cases[f"p_{question}"]
        cases[f"threshold_{question}"] = np.nan if threshold is None else threshold
        return (probability >= (threshold or 0)).astype(float).where(probability.notna() & (threshold is not None))

    def finish(self, tables: Tables) -> None:
        cases = tables["cases"]
        if "p_appendicitis" not in cases:  # every case failed
            return
        first = self._called(cases, "appendicitis")
        second = self._called(cases, "complicated") * first  # no scan is called complicated without appendicitis
        classes = {"normal": first == 0, "complicated": second == 1, "simple": second == 0, "appendicitis": first == 1}
        cases.insert(list(cases).index("p_appendicitis"), "class", np.select(list(classes.values()), list(classes), ""))
        cases["called_appendicitis"], cases["called_complicated"] = first, second
        if self.thresholds.get("appendicitis") is None:
            reason = "no class: the model was no better than chance on its validation cases"
            cases["warnings"] = ["; ".join(filter(None, (text, reason))) for text in cases["warnings"].fillna("")]

    def summarise(self, tables: Tables) -> dict[str, Any]:
        cases = tables["cases"]
        questions = {question: _question(cases, question) for question in self.questions}
        questions["complicated_among_positives"] = _question(cases[cases["appendicitis"] == 1], "complicated")
        main = questions["appendicitis"]
        return {"auc": main["auc"], "questions": questions} | {key: main[key] for key in {"message"} & set(main)}

    def settings(self) -> dict[str, Any]:
        return {
            "thresholds": {question: self.thresholds.get(question) for question in self.questions},
            "thresholds_fixed_here": False,
        }

    def observe(self, case: Case, sample: Mapping[str, torch.Tensor]) -> tuple[int, float]:
        return case.answers["appendicitis"], float(self._outputs(sample["image"])["logits"][0])

    def monitor(self, observations: Sequence[Any]) -> float | None:
        return auc_with_interval(*np.array(observations).T)["auc"]

    def target(self, case: Case, sample: Mapping[str, torch.Tensor]) -> torch.Tensor:
        return torch.tensor(list(_answers(case).values()), dtype=torch.float32)

    def check_training(self, train: Sequence[Case], validation: Sequence[Case]) -> None:
        if len({case.answers["appendicitis"] for case in train}) < 2:
            raise CsamError("The training cases are all of one class. Add scans with and without appendicitis.")
        if not validation:
            raise CsamError("The thresholds are fixed on validation cases, and there are none. Choose a --fold.")

    def learnt_from(self, train: Sequence[Case]) -> dict[str, Any]:
        types = {case.answers.get("complicated") for case in train if case.answers["appendicitis"]}
        return {"questions": list(self.questions[: 2 if types >= {0, 1} else 1])}
