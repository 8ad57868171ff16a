"""Lesions: a score for each, and for the patient."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from csam_monai.data import Case
from csam_monai.evaluation.segmentation import SegmentationAnalysis
from csam_monai.inference.analysis import Result
from csam_monai.inference.results import Row, Tables
from csam_monai.inference.segmentation import Segmentation
from csam_monai.io.masks import IGNORED
from csam_monai.metrics.roc import auc_with_interval
from csam_monai.tasks.prostate.detection import average_precision, components, froc, match_lesions
from csam_monai.tasks.prostate.findings import Gland, longest_diameter
from csam_monai.tasks.prostate.gland import add_gland_measures
from csam_monai.tasks.prostate.report import VIEW

FINDINGS = ("zone", "side", "level", "longest_diameter_mm", "volume_ml", "mean_adc")
POSITION = ("i", "j", "k", "right_mm", "anterior_mm", "superior_mm")


class LesionAnalysis(SegmentationAnalysis):
    """A lesion is a connected region of the mask and scores its highest probability.

    The patient's score is the highest anywhere, so it is continuous even where the mask is empty.
    """

    kind, view = "lesions", VIEW
    tables = {"lesions": ("id", "lesion", "score", *FINDINGS, *POSITION), "detections": ()}  # noqa: RUF012

    def _input_of_kind(self, found: Segmentation, kind: str) -> np.ndarray | None:
        return next((found.inputs[name] for name, own in self.task.inputs.items() if own == kind), None)

    def _lesions(self, found: Segmentation, regions: np.ndarray, probability: np.ndarray) -> Iterator[Row]:
        grid, zones, adc = found.scan.grid, self._input_of_kind(found, "zones"), self._input_of_kind(found, "adc")
        gland = Gland.of(zones, grid) if zones is not None and regions.any() else None
        for number, box in enumerate(ndimage.find_objects(regions), 1):
            voxels = np.argwhere(regions[box] == number) + [side.start for side in box]
            row: Row = {"lesion": number, "score": float(probability[*voxels.T].max())}
            if gland is not None:
                row |= {"zone": gland.zone(voxels), "side": gland.side(voxels), "level": gland.level(voxels)}
            row |= {"longest_diameter_mm": longest_diameter(voxels, grid), "volume_ml": len(voxels) * grid.voxel_ml}
            if adc is not None:
                row["mean_adc"] = float(adc[*voxels.T].mean())
            centre = voxels.mean(0)
            yield row | dict(zip(POSITION, np.round([*centre, *apply_affine(grid.affine, centre)], 1), strict=True))

    def measure(self, case: Case, found: Segmentation) -> Result:
        result, zones = super().measure(case, found), self._input_of_kind(found, "zones")
        if zones is not None:
            add_gland_measures(case, result, np.count_nonzero(zones) * found.scan.grid.voxel_ml)
        return result

    def review(self, found: Segmentation, result: Result) -> list[str]:
        probability = (found.mask > 0).astype(np.float32) if found.foreground is None else found.foreground
        regions, _ = components(found.mask)
        lesions = list(self._lesions(found, regions, probability))
        result.tables["lesions"], result.detail = lesions, regions
        score = min(float(probability.max()), 1.0)
        result.row |= {"score": score, "lesions": len(lesions), "uncertainty": 1 - abs(2 * score - 1)}
        return []

    def score(self, case: Case, result: Result) -> None:
        super().score(case, result)
        assert result.segmentation is not None and result.segmentation.truth is not None
        counted = result.segmentation.truth != IGNORED
        truth, regions = result.segmentation.truth * counted, result.detail * counted
        scores = np.array([lesion["score"] for lesion in result.tables["lesions"]])
        remaining = np.flatnonzero(np.bincount(regions[regions > 0], minlength=1))  # not wholly in ignored voxels
        matches = match_lesions(np.searchsorted([0, *remaining], regions), scores[remaining - 1], truth)
        result.row["has_cancer"] = int(truth.any())
        result.tables["detections"] = [
            dict(zip(("is_lesion", "score", "iou"), match, strict=True)) for match in matches
        ]

    def summarise(self, tables: Tables) -> dict[str, Any]:
        cases = tables["cases"]
        truth, segmented = cases["has_cancer"].to_numpy(), (cases["lesions"] > 0).to_numpy(int)
        detections = tables["detections"][["is_lesion", "score"]] if "detections" in tables else np.empty((0, 2))
        is_lesion, scores = np.asarray(detections, float).T
        false_per_case, sensitivity = froc(is_lesion, scores, len(cases))
        return super().summarise(tables) | {
            **auc_with_interval(truth, cases["score"].to_numpy()),
            "auc_any_voxel": auc_with_interval(truth, segmented)["auc"],
            "lesion_ap": average_precision(is_lesion, scores),
            "true_lesions": int(is_lesion.sum()),
            "froc": {"false_positives_per_case": false_per_case, "sensitivity": sensitivity},
        }
