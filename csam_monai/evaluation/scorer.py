"""Evaluation over a data set."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from csam_monai.bundle.config import takes_entries
from csam_monai.bundle.folders import members, provenance_of
from csam_monai.data import Case
from csam_monai.data.check import check_cases
from csam_monai.data.datasets import CaseDataset
from csam_monai.data.facts import Facts
from csam_monai.errors import fault, listing
from csam_monai.evaluation.analysis import ScoredAnalysis
from csam_monai.evaluation.summary import counts_of, headline
from csam_monai.files import claim, refuse_to_overwrite
from csam_monai.inference.analysis import Result
from csam_monai.inference.engine import CaseEngine, Report, tabulate
from csam_monai.inference.mask_files import mask_files, write_masks
from csam_monai.inference.results import Results, Tables
from csam_monai.runtime import gather, rank

log = logging.getLogger(__name__)


class Scorer(CaseEngine):
    """The whole of evaluate.json. Training calls `save` for its validation cases.

    Args:
        save_masks: also write the masks, as inference does.
    """

    activity = "Scoring"
    analysis: ScoredAnalysis

    def __init__(
        self,
        dataset: CaseDataset,
        analysis: ScoredAnalysis,
        report: Report | None = None,
        output_dir: str | None = None,
        bundle_root: str = "",
        ensemble: str | Sequence[str] | None = None,
        *,
        masks: str | None = None,
        save_masks: bool = False,
        handlers: Sequence[Any] = (),
    ) -> None:
        super().__init__(dataset, analysis, report, output_dir, masks, handlers)
        self.bundles, self.save_masks = members(bundle_root, ensemble), save_masks
        self.voxel_counts: dict[str, np.ndarray] = {}

    def examine(self, case: Case) -> Result:
        result = self.analysis.predict(case, self.masks.get(case.id))
        self.analysis.score(case, result)
        self.save_preview(case, result)
        if self.save_masks and result.segmentation is not None:
            write_masks(self.folder, case.id, result.segmentation, self.analysis.task)
        return result

    def keep(self, case: Case, result: Result, seconds: float) -> None:
        for entry in result.tables.pop("voxel_uncertainty", ()):  # summed at once: a histogram per case would add up
            self.voxel_counts[entry["measure"]] = self.voxel_counts.get(entry["measure"], 0) + entry["counts"]
        super().keep(case, result, seconds)

    def _voxel_uncertainty(self) -> Tables:
        shares, rows = gather(self.voxel_counts), []
        for measure in shares[0]:
            right, wrong = np.sum([counts[measure] for counts in shares if counts], 0)
            rows += [(measure, level, right[level], wrong[level]) for level in np.flatnonzero(right + wrong)]
        return {"voxel_uncertainty": pd.DataFrame(rows, columns=["measure", "level", "right", "wrong"])} if rows else {}

    def save(self, folder: Path, provenance: Mapping[str, Any], calibrating: bool = False) -> dict[str, Any]:
        """Score every case, and write the results. Returns their summary."""
        self.folder, self.finished, self.voxel_counts = folder, {}, {}
        self.work_through(self.cases)
        finished = [self.finished[case.id] for case in self.cases]
        tables = tabulate(self.analysis, finished, self.analysis.calibrate if calibrating else None)
        tables |= self._voxel_uncertainty()
        cases = tables["cases"]
        seen_patients = cases.loc[cases["fingerprint"].isin(provenance.get("fingerprints", ())), "patient"]
        cases["seen_in_training"] = cases["patient"].isin(seen_patients)
        summary = self.describe(provenance, scored=True) | counts_of(cases) | self.analysis.summarise(tables)
        if calibrating:
            summary |= {"thresholds_fixed_here": True} | {key: provenance[key] for key in {"before"} & set(provenance)}
        if warning := _optimism(summary, provenance):
            summary["warning"] = warning
        if rank() == 0:
            Results(folder, summary, tables).write()
            if warning:
                log.warning("%s", warning)
            log.info("%s. Report: %s", headline(summary).rstrip("."), self.report(folder))
        return summary

    def _check(self, case: Case) -> Facts:
        preprocessing = self.analysis.pipeline.preprocessing
        if self.masks_dir is None:
            return preprocessing(case.data())["facts"]
        data = preprocessing.load(case.data())
        self.analysis.given_mask(data["scan"], self.masks[case.id])
        return data["facts"]

    def run(self) -> None:  # type: ignore[override]
        folder, task = self.ready_folder(), self.analysis.task
        if self.masks_dir is not None and (lacking := [case.id for case in self.cases if case.id not in self.masks]):
            remedy = "Add them, or score the cases that have one with --fold or a manifest."
            raise fault(self.masks_dir, found=f"no mask of {listing(lacking)}", expected="one per case", remedy=remedy)
        provenances = [provenance_of(bundle) for bundle in self.bundles] if self.masks_dir is None else [{}]
        seen = [fingerprint for provenance in provenances for fingerprint in provenance.get("fingerprints", ())]
        with claim(folder):
            masks = (file for case in self.cases if self.save_masks for file in mask_files(folder, case.id, task))
            refuse_to_overwrite(folder, [*self.analysis.file_names, *(str(file.relative_to(folder)) for file in masks)])
            check_cases(self.cases, task, self._check)
            self.save(folder, {**provenances[0], "fingerprints": seen})


def _optimism(summary: Mapping[str, Any], provenance: Mapping[str, Any]) -> str | None:
    if summary["seen_in_training"]:
        return (
            f"The model was trained on {summary['seen_in_training']} of these {summary['cases']} cases, or on their "
            "patients, so the scores are optimistic. Score a held-out fold with --fold."
        )
    if provenance.get("parent_unknown"):
        return (
            "The model was fine-tuned from a bare weights file. What that had seen is unknown: it may be these cases."
        )
    return None


@takes_entries
def build_scorer(
    *,
    dataset: CaseDataset,
    analysis: ScoredAnalysis,
    bundle_root: str,
    output_dir: str | None = None,
    ensemble: str | Sequence[str] | None = None,
    masks: str | None = None,
    save_masks: bool = False,
    handlers: Sequence[Any] = (),
) -> Scorer:
    """evaluate.json's `evaluator`."""
    return Scorer(
        dataset,
        analysis,
        None,
        output_dir,
        bundle_root,
        ensemble,
        masks=masks,
        save_masks=save_masks,
        handlers=handlers,
    )
