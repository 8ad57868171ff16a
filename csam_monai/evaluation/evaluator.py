"""The engine of evaluation and inference: one case an iteration."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from monai.engines import Evaluator
from tqdm import tqdm

from csam_monai.bundle.folders import members, provenance_of
from csam_monai.data import Case
from csam_monai.data.check import check_cases
from csam_monai.data.datasets import CaseDataset
from csam_monai.data.find import require_cases
from csam_monai.errors import CsamError, explain
from csam_monai.evaluation.summary import headline, summarise
from csam_monai.files import claim, refuse_to_overwrite, required_path
from csam_monai.inference.analysis import Analysis, Result
from csam_monai.inference.results import RESULT_NAMES, TABLES, Results, Tables
from csam_monai.io.dicom_seg import require_highdicom, write_dicom_seg
from csam_monai.io.nifti import to_nifti, write_nifti
from csam_monai.runtime import gather, rank, world_size

log = logging.getLogger(__name__)
MOST_ERRORS_SHOWN = 20
Report = Callable[[Path], Any]


def first_columns(case: Case) -> dict[str, Any]:
    return {"id": case.id, "patient": case.patient} | {
        key: getattr(case, key) for key in ("phase", "site") if getattr(case, key)
    }


class CaseEngine(Evaluator):
    """Runs `examine` on this rank's share of the cases, and keeps only what the tables and the report need."""

    def __init__(self, dataset: CaseDataset, analysis: Analysis, activity: str) -> None:
        self.cases, self.analysis, self.activity = dataset.cases, analysis, activity
        self.results: list[Result] = []
        self.voxel_counts: dict[str, np.ndarray] = {}
        super().__init__(analysis.pipeline.device, self.cases, decollate=False)

    @property
    def share(self) -> list[Case]:
        return self.cases[rank() :: world_size()]

    def examine(self, case: Case) -> Result:
        raise NotImplementedError

    def ready_folder(self, output_dir: str | None) -> Path:
        self.analysis.require_trained()
        require_cases(self.cases)
        return required_path("output_dir", output_dir)

    def _iteration(self, engine: Any, batchdata: Any) -> dict[str, Any]:
        started = time.perf_counter()
        result = self.examine(batchdata)
        row = {**first_columns(batchdata), **result.row, "seconds": round(time.perf_counter() - started, 3)}
        for entry in result.tables.pop("voxel_uncertainty", ()):  # summed at once: a histogram per case would add up
            self.voxel_counts[entry["measure"]] = self.voxel_counts.get(entry["measure"], 0) + entry["counts"]
        self.results.append(Result(row, result.tables, result.preview))
        self.progress.update()
        return row

    def collect(self) -> tuple[Tables, dict[str, bytes]]:
        """Every rank's results, in the data set's order."""
        self.results, self.voxel_counts = [], {}
        self.data_loader, self.state.epoch_length = self.share, len(self.share)
        with (
            self.mode(self.analysis.pipeline.network),
            tqdm(desc=self.activity, total=len(self.share), unit="case", disable=rank() > 0) as self.progress,
        ):
            if self.share:
                Evaluator.run(self)
        shares = gather((self.results, self.voxel_counts))
        by_id = {result.row["id"]: result for results, _ in shares for result in results}
        rows: dict[str, list[dict[str, Any]]] = {"cases": [by_id[case.id].row for case in self.cases]}
        for case in self.cases:
            for name, entries in by_id[case.id].tables.items():
                rows.setdefault(name, []).extend({"id": case.id, **entry} for entry in entries)
        for measure in shares[0][1]:
            right, wrong = np.sum([counts[measure] for _, counts in shares if counts], 0)
            rows.setdefault("voxel_uncertainty", []).extend(
                {"measure": measure, "level": level, "right": right[level], "wrong": wrong[level]}
                for level in np.flatnonzero(right + wrong)
            )
        tables = {
            name: pd.DataFrame(entries, columns=None if entries else TABLES[name]) for name, entries in rows.items()
        }
        self.analysis.finish(tables)
        return tables, {name: result.preview for name, result in by_id.items() if result.preview}

    def describe(self, provenance: dict[str, Any], scored: bool) -> dict[str, Any]:
        task = self.analysis.task
        model = {key: provenance.get(key) for key in ("variant", "parameters", "training_seconds")}
        return {"bundle": task.name, "kind": self.analysis.kind, "scored": scored, "labels": task.labels, **model}


class Scorer(CaseEngine):
    """Evaluation. Training calls `save` for its validation cases; `run` is the whole of evaluate.json."""

    def __init__(
        self,
        dataset: CaseDataset,
        analysis: Analysis,
        report: Report,
        output_dir: str | None = None,
        bundle_root: str = "",
        ensemble: str | Sequence[str] | None = None,
    ) -> None:
        super().__init__(dataset, analysis, "Scoring")
        self.report, self.output_dir, self.bundles = report, output_dir, members(bundle_root, ensemble)

    def examine(self, case: Case) -> Result:
        result = self.analysis.predict(case)
        self.analysis.score(case, result)
        return result

    def save(self, folder: Path, provenance: dict[str, Any]) -> dict[str, Any]:
        tables, previews = self.collect()
        cases = tables["cases"]
        seen_patients = cases.loc[cases["fingerprint"].isin(provenance.get("fingerprints", ())), "patient"]
        cases["seen_in_training"] = cases["patient"].isin(seen_patients)
        summary = (
            self.describe(provenance, scored=True) | summarise(self.analysis.kind, tables) | self.analysis.settings()
        )
        if summary["seen_in_training"]:
            summary["warning"] = (
                f"The model was trained on {summary['seen_in_training']} of these {len(cases)} cases, or on their "
                "patients, so the scores are optimistic. Score a held-out fold with --fold."
            )
        if rank() == 0:
            Results(folder, summary, tables).write(previews)
            if "warning" in summary:
                log.warning("%s", summary["warning"])
            log.info("%s. Report: %s", headline(summary).rstrip("."), self.report(folder))
        return summary

    def run(self) -> None:  # type: ignore[override]
        folder = self.ready_folder(self.output_dir)
        provenances = [provenance_of(bundle) for bundle in self.bundles]
        with claim(folder):
            refuse_to_overwrite(folder, RESULT_NAMES)
            check_cases(
                self.cases, self.analysis.task, lambda case: self.analysis.pipeline.preprocessing(case.data())["facts"]
            )
            self.save(
                folder, {**provenances[0], "fingerprints": [f for p in provenances for f in p.get("fingerprints", ())]}
            )


class Predictor(CaseEngine):
    """Inference. A case that fails is listed and the others are still written; the run then ends in an error."""

    def __init__(
        self, dataset: CaseDataset, analysis: Analysis, report: Report, output_dir: str | None, dicom_seg: bool = False
    ) -> None:
        super().__init__(dataset, analysis, "Predicting")
        self.report, self.output_dir, self.dicom_seg = report, output_dir, dicom_seg
        if dicom_seg:
            require_highdicom()

    @staticmethod
    def _names(case: Case) -> tuple[str, str, str]:
        return f"{case.id}_seg.nii.gz", f"uncertainty/{case.id}_uncertainty.nii.gz", f"{case.id}_seg.dcm"

    def examine(self, case: Case) -> Result:
        try:
            result = self.analysis.predict(case)
            if result.scan is not None and result.mask is not None and result.uncertainty is not None:
                mask_path, uncertainty_path, dicom_path = (self.folder / name for name in self._names(case))
                write_nifti(mask_path, to_nifti(result.mask, result.scan))
                uncertainty = to_nifti(result.uncertainty, result.scan)
                uncertainty.header.set_slope_inter(1 / 255, 0)
                write_nifti(uncertainty_path, uncertainty)
                if self.dicom_seg:
                    write_dicom_seg(
                        dicom_path, result.mask, result.scan, self.analysis.task.labels, self.analysis.task.name
                    )
        except Exception as error:  # whatever it is, it must not cost the other scans
            message = explain(error)
            if message is None:
                log.exception("%s failed unexpectedly", case.id)
            return Result({"status": "failed", "error": message or f"{case.id}: {error!r}"})
        if result.row["warnings"]:
            log.warning("%s: %s", case.id, result.row["warnings"])
        result.row = {"status": "ok", **result.row, "error": ""}
        return result

    def run(self) -> None:  # type: ignore[override]
        self.folder = self.ready_folder(self.output_dir)
        with claim(self.folder):
            refuse_to_overwrite(
                self.folder, [*RESULT_NAMES, *(name for case in self.cases for name in self._names(case))]
            )
            tables, previews = self.collect()
            failed = tables["cases"].query("status == 'failed'")
            summary = (
                self.describe({}, scored=False)
                | self.analysis.settings()
                | {"cases": len(self.cases), "failed": len(failed)}
            )
            Results(self.folder, summary, tables).write(previews)
            log.info(
                "%d of %d cases done. Report: %s",
                len(self.cases) - len(failed),
                len(self.cases),
                self.report(self.folder),
            )
        if len(failed):
            reasons = "".join(f"\n- {error}" for error in failed["error"][:MOST_ERRORS_SHOWN])
            raise CsamError(
                f"{len(failed)} of {len(self.cases)} cases failed; {self.folder / 'results.csv'} lists them.{reasons}"
            )
