"""Signs that a mask cannot be of a heart. Each is 0 for a perfect one."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from csam_monai.evaluation.checks import Check, Signs
from csam_monai.geometry import Grid
from csam_monai.io.mask_shapes import bounding_box, enclosure
from csam_monai.tasks.heart.profile import LEFT, WALL

OF_THE_MASK = {
    "open_wall": Check(0.1, "the myocardium does not close round the left ventricle"),
}
OF_THE_CYCLE = {
    "mass_change": Check(0.45, "the myocardium's mass differs between end-diastole and end-systole"),
    "stroke_difference": Check(0.35, "the ventricles' stroke volumes differ widely"),
    "rough_curve": Check(0.1, "the volume curve is not smooth"),
}


def anatomy_signs(mask: np.ndarray, grid: Grid, labels: Mapping[str, int]) -> Signs:
    """`mask` has its slices last. Signs that need a structure that is absent are left out."""
    if not mask.any():
        return {}
    heart = mask[bounding_box(mask)]
    parts = {name: part for name, value in labels.items() if (part := heart == value).any()}
    signs = {}
    if LEFT in parts and WALL in parts:
        signs["open_wall"] = 1 - enclosure(parts[LEFT], parts[WALL])
    return signs
