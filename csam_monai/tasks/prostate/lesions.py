"""Lesions: a score for each, and for the patient."""

from __future__ import annotations

from typing import Any

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from csam_monai.data import Case
from csam_monai.evaluation.segmentation import SegmentationAnalysis
from csam_monai.inference.analysis import Result
from csam_monai.inference.results import Tables
from csam_monai.inference.segmentation import Segmentation
from csam_monai.io.masks import IGNORED
from csam_monai.metrics.detection import average_precision, components, froc, match_lesions
from csam_monai.metrics.roc import auc_with_interval
from csam_monai.tasks.prostate.report import VIEW

POSITION = ("i", "j", "k", "right_mm", "anterior_mm", "superior_mm")


class LesionAnalysis(SegmentationAnalysis):
    """A lesion is a connected region of the mask and scores its highest probability.

    The patient's score is the highest anywhere, so it is continuous even where the mask is empty.
    """

    kind, view = "lesions", VIEW
    tables = {"lesions": ("id", "lesion", "score", "volume_ml", *POSITION), "detections": ()}  # noqa: RUF012

    def review(self, found: Segmentation, result: Result) -> list[str]:
        probability = (found.mask > 0).astype(np.float32) if found.foreground is None else found.foreground
        regions, _ = components(found.mask)
        lesions = []
        for number, box in enumerate(ndimage.find_objects(regions), 1):
            inside = regions[box] == number
            centre = np.argwhere(inside).mean(0) + [side.start for side in box]
            position = np.round([*centre, *apply_affine(found.scan.grid.affine, centre)], 1)
            score, volume = float(probability[box][inside].max()), inside.sum() * found.scan.grid.voxel_ml
            lesions.append(
                {"lesion": number, "score": score, "volume_ml": volume} | dict(zip(POSITION, position, strict=True))
            )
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
