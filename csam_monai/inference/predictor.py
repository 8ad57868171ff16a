"""Inference over a data set."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from csam_monai.bundle.config import Config, takes_entries
from csam_monai.bundle.entries import needed_by
from csam_monai.bundle.folders import WEIGHTS, members
from csam_monai.data import Case
from csam_monai.data.cache import Contents
from csam_monai.data.datasets import CaseDataset
from csam_monai.errors import CsamError, explain, fault
from csam_monai.files import claim, refuse_to_overwrite
from csam_monai.inference.analysis import Analysis, Result
from csam_monai.inference.engine import CaseEngine, Finished, Report, tabulate, whole_row
from csam_monai.inference.journal import JOURNAL, Entry, Journal
from csam_monai.inference.mask_files import mask_files, mask_path, write_masks
from csam_monai.inference.results import Results
from csam_monai.io.dicom_seg import require_highdicom
from csam_monai.io.nifti import written_by_us
from csam_monai.io.read import digest

log = logging.getLogger(__name__)
MOST_ERRORS_SHOWN = 20


class Predictor(CaseEngine):
    """The whole of inference.json. A case that fails is listed and costs no other; the run then ends in an error.

    Args:
        resume: go on in a folder that holds results, with the cases that are new, changed or unfinished.
        model: what must be the same for that.
    """

    activity = "Predicting"

    def __init__(
        self,
        dataset: CaseDataset,
        analysis: Analysis,
        report: Report | None = None,
        output_dir: str | None = None,
        dicom_seg: bool | str = False,
        *,
        masks: str | None = None,
        handlers: Sequence[Any] = (),
        resume: bool = False,
        model: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(dataset, analysis, report, output_dir, masks, handlers)
        self.dicom_seg, self.resume, self.model = dicom_seg, resume, model or {}
        self.contents = Contents()
        if dicom_seg is True:
            require_highdicom()

    def _content(self, case: Case) -> str:
        """Of all that a prediction reads. A corrected height or weight changes its results too."""
        return self.contents.of(
            replace(case, label=self.masks.get(case.id), answers={}, positive_slices=None), case.body, case.columns
        )

    def _predict(self, case: Case) -> Result:
        if case.fault:
            raise CsamError(case.fault)
        if self.masks_dir is not None and case.id not in self.masks:
            raise fault(self.masks_dir, found=f"no mask of {case.id}", expected="one named so", remedy="Add it.")
        earlier = mask_path(self.folder, case.id)
        if self.masks_dir is None and earlier.exists():
            if not written_by_us(earlier):
                remedy = "Move it away, or measure it with --masks."
                raise fault(earlier, found="a mask that was edited", expected="none to overwrite", remedy=remedy)
            for file in mask_files(self.folder, case.id, self.analysis.task):
                file.unlink(missing_ok=True)  # they are of an earlier scan
        result = self.analysis.predict(case, self.masks.get(case.id))
        self.save_preview(case, result)
        if result.segmentation is not None:
            write_masks(self.folder, case.id, result.segmentation, self.analysis.task, self.dicom_seg)
        return result

    def examine(self, case: Case) -> Result:
        try:
            result = self._predict(case)
        except Exception as error:  # whatever it is, it must not cost the other scans
            message = explain(error)
            if message is None:
                log.exception("%s failed unexpectedly", case.id)
            return Result({"status": "failed", "error": message or f"{case.id}: {error!r}"})
        return Result({"status": "ok", **result.row, "error": ""}, result.tables)

    def keep(self, case: Case, result: Result, seconds: float) -> None:
        super().keep(case, result, seconds)
        if result.row.get("warnings"):
            log.warning("%s: %s", case.id, result.row["warnings"])
        measured = {**result.row, "seconds": round(seconds, 3)}
        entry = Entry(case.id, self._content(case), measured, result.tables) if measured["status"] == "ok" else None
        self.journal.add(entry, self.finished[case.id].row)

    def _still_holds(self, entry: Entry, case: Case) -> bool:
        has_no_file = self.masks_dir is not None or self.analysis.task.classifies
        return (has_no_file or mask_path(self.folder, case.id).is_file()) and entry.content == self._content(case)

    def _take_up_earlier_work(self) -> None:
        """A finished case that the data set lacks keeps its row, unless it is there under another name."""
        earlier, cases = self.journal.read(), {case.id: case for case in self.cases}
        renamed = (
            {self._content(case) for case in self.cases if case.id not in earlier} if set(earlier) - set(cases) else ()
        )
        kept = [
            entry
            for name, entry in earlier.items()
            if (self._still_holds(entry, cases[name]) if name in cases else entry.content not in renamed)
        ]
        for entry in kept:
            case = cases.get(entry.id, Case(entry.id, entry.id, {}))
            self.finished[entry.id] = Finished(whole_row(case, entry.row), entry.tables)
        (self.folder / "summary.json").unlink(missing_ok=True)  # it marks the end
        self.journal.start(kept, [one.row for one in self.finished.values()])
        log.info("Resuming after %d finished cases.", len(kept))

    def _open(self, folder: Path) -> None:
        self.journal = Journal(folder, self.model)
        if self.resume and (folder / JOURNAL).is_file():
            self._take_up_earlier_work()
            return
        names = [*self.analysis.file_names, JOURNAL]
        files = (file for case in self.cases for file in mask_files(folder, case.id, self.analysis.task))
        written = (file for file in files if self.masks_dir is None or not file.name.endswith("_seg.nii.gz"))
        names += [str(file.relative_to(folder)) for file in written]
        can_resume = "Continue with --resume True, or choose" if (folder / JOURNAL).is_file() else "Choose"
        refuse_to_overwrite(folder, names, f"{can_resume} another --output_dir.")
        self.journal.start([], [])

    def run(self) -> None:  # type: ignore[override]
        folder = self.ready_folder()
        with claim(folder):
            self._open(folder)
            self.work_through([case for case in self.cases if case.id not in self.finished])
            order = dict.fromkeys([*(case.id for case in self.cases), *self.finished])
            tables = tabulate(self.analysis, [self.finished[name] for name in order])
            errors = list(tables["cases"].query("status == 'failed'")["error"])
            summary = self.describe({}, scored=False) | {"cases": len(order), "failed": len(errors)}
            Results(folder, summary, tables).write()
            log.info("%d of %d cases done. Report: %s", len(order) - len(errors), len(order), self.report(folder))
        if errors:
            reasons = "".join(f"\n- {error}" for error in errors[:MOST_ERRORS_SHOWN])
            raise CsamError(
                f"{len(errors)} of {len(order)} cases failed; {folder / 'results.csv'} lists them.{reasons}"
            )


@takes_entries
def build_predictor(
    *,
    config: Config,
    dataset: CaseDataset,
    analysis: Analysis,
    output_dir: str | None = None,
    dicom_seg: bool | str = False,
    masks: str | None = None,
    handlers: Sequence[Any] = (),
    resume: bool = False,
) -> Predictor:
    """inference.json's `evaluator`."""
    entries = config.snapshot()
    weights = [digest(bundle / WEIGHTS) for bundle in members(config.root, entries.get("ensemble"))]
    settings = needed_by(entries, ["analysis", *config.read_from_training()])
    model = {"settings": settings, "series": entries.get("series"), "dicom_seg": dicom_seg}
    model["weights"] = "none, but --masks" if masks else " ".join(value[:12] for value in weights)
    return Predictor(
        dataset, analysis, None, output_dir, dicom_seg, masks=masks, handlers=handlers, resume=resume, model=model
    )
