"""Heart function, from a whole cine or from a patient's ED and ES cases."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from csam_monai.data import Case
from csam_monai.evaluation.segmentation import SegmentationAnalysis
from csam_monai.inference.analysis import Result
from csam_monai.inference.results import Tables
from csam_monai.io import Source
from csam_monai.tasks.heart.measures import HEART, heart_function
from csam_monai.tasks.heart.report import VIEW


def _volumes(row: dict[str, float], prefix: str = "") -> dict[str, float]:
    return {name: row[f"{prefix}volume_ml_{name}"] for name in HEART}


class HeartAnalysis(SegmentationAnalysis):
    """Adds volumes over the cycle, ejection fractions and mass."""

    view = VIEW
    tables = {"volume_curves": (), "patients": ()}  # noqa: RUF012

    def predict(self, case: Case, mask: Source | None = None) -> Result:
        inputs, first = case.unlabelled_data(), self.task.first_input
        scan = self.pipeline.loader.read(first, inputs[first])
        if scan.array.ndim == 3:
            return self.measure(case, self.segment({**inputs, first: scan}, mask))
        found = [
            self.segment({**inputs, first: scan.volume(t)}, mask and replace(mask, index=t))
            for t in range(scan.array.shape[3])
        ]
        rows = [self.measure(case, frame).row for frame in found]
        cavity = [row["volume_ml_left_ventricle"] for row in rows]
        ed, es = int(np.argmax(cavity)), int(np.argmin(cavity))
        row = rows[ed] | {"frames": len(rows), "ed_frame": ed, "es_frame": es}
        row |= heart_function(_volumes(rows[ed]), _volumes(rows[es]))
        measures = {name: np.stack([frame.measures[name] for frame in found], 3) for name in found[0].measures}
        masks = np.stack([frame.mask for frame in found], 3)
        cine = replace(
            found[ed], scan=scan, mask=masks, inputs={first: scan.array}, measures=measures, marks={"ED": ed, "ES": es}
        )
        curve = [
            {"frame": t, **{f"volume_ml_{n}": r[f"volume_ml_{n}"] for n in self.task.labels}}
            for t, r in enumerate(rows)
        ]
        return Result(row, {"volume_curves": curve}, cine)

    def finish(self, tables: Tables) -> None:
        cases = tables["cases"]
        if "phase" not in cases or "volume_ml_myocardium" not in cases:
            return
        for _, rows in cases.dropna(subset=["phase", "volume_ml_myocardium"]).groupby("patient"):
            if sorted(rows["phase"]) == ["ED", "ES"]:
                diastole, systole = rows.sort_values("phase").to_dict("records")
                for prefix in ("", "true_"):
                    if f"{prefix}volume_ml_myocardium" in cases:
                        for name, value in heart_function(
                            _volumes(diastole, prefix), _volumes(systole, prefix)
                        ).items():
                            cases.loc[rows.index, prefix + name] = value
