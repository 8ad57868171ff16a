"""Lesions: a score for each, and for the patient."""

from __future__ import annotations

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from csam_monai.data import Case
from csam_monai.evaluation.segmentation import SegmentationAnalysis
from csam_monai.geometry import Stack
from csam_monai.inference.analysis import Result
from csam_monai.metrics.detection import components, match_lesions


class LesionAnalysis(SegmentationAnalysis):
    """A lesion is a connected region of the mask and scores its highest probability.

    The patient's score is the highest anywhere, so it is continuous even where the mask is empty.
    """

    kind = "lesions"

    def _review(self, result: Result, stack: Stack) -> list[str]:
        assert result.mask is not None
        probability = stack.to_stored(self.latest["probabilities"][1:].sum(0).numpy())
        regions, _ = components(result.mask)
        lesions = []
        for number, box in enumerate(ndimage.find_objects(regions), 1):
            inside = regions[box] == number
            centre = np.argwhere(inside).mean(0) + [side.start for side in box]
            lesions.append(
                {
                    "lesion": number,
                    "score": float(probability[box][inside].max()),
                    "volume_ml": inside.sum() * stack.grid.voxel_ml,
                }
                | dict(zip(("i", "j", "k"), centre.round(1), strict=True))
                | dict(
                    zip(
                        ("right_mm", "anterior_mm", "superior_mm"),
                        apply_affine(stack.stored.affine, centre).round(1),
                        strict=True,
                    )
                )
            )
        self.latest |= {"regions": regions, "scores": np.array([lesion["score"] for lesion in lesions])}
        result.tables["lesions"] = lesions
        score = min(float(probability.max()), 1.0)
        result.row |= {"score": score, "lesions": len(lesions), "uncertainty": 1 - abs(2 * score - 1)}
        return self._view_warnings(result)

    def score(self, case: Case, result: Result) -> None:
        super().score(case, result)
        matches = match_lesions(self.latest["regions"], self.latest["scores"], self.latest["truth"])
        result.row["has_cancer"] = int(self.latest["truth"].any())
        result.tables["detections"] = [
            dict(zip(("is_lesion", "score", "iou"), match, strict=True)) for match in matches
        ]
