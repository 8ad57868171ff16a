"""Signs that a mask cannot be of a heart. Each is 0 for a perfect one."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np
from scipy import ndimage

from csam_monai.evaluation.checks import Check, Signs
from csam_monai.geometry import Grid
from csam_monai.io.mask_shapes import bounding_box, enclosure, roundness, section_sizes
from csam_monai.tasks.heart.profile import LEFT, RIGHT, WALL

USUAL_DIAMETER_MM = 72  # of an adult's left ventricle with its wall
SPECK = 0.1  # of a structure's largest section; one beyond a gap does not count
WITHIN_SLICES = np.pad(np.ones((3, 3, 1), bool), [(0, 0), (0, 0), (1, 1)])

OF_THE_MASK = {
    "open_wall": Check(0.17, "the myocardium does not close round the left ventricle"),
    "gaps": Check(0.5, "a structure skips a slice"),
    "waist": Check(0.07, "a structure narrows and widens again from slice to slice"),
    "fragments": Check(0.025, "a structure falls into pieces within its slices"),
    "not_round": Check(0.12, "the left ventricle is not round"),  # an overloaded right one flattens it to 0.1
    "odd_size": Check(math.log(1.6), "the heart is not of an adult's size, so the voxel spacing may be wrong"),
    "small_right": Check(15, "the right ventricle is very small beside the left"),
    "cut_off_mm": Check(15, "the edge of the image cuts the heart"),
}
OF_THE_CYCLE = {
    "mass_change": Check(0.5, "the myocardium's mass differs between end-diastole and end-systole"),
    "stroke_difference": Check(0.43, "the ventricles' stroke volumes differ widely"),
    "rough_curve": Check(0.12, "the volume curve is not smooth"),
}


def outer_diameter(ventricle: np.ndarray, grid: Grid) -> float:
    """Of the disc with the area of its largest section, in mm."""
    return 2 * math.sqrt(section_sizes(ventricle).max() * grid.spacing[:2].prod() / math.pi)


def _share_in_fragments(part: np.ndarray) -> float:
    """What lies apart from the largest piece of its slice."""
    pieces, _ = ndimage.label(part, WITHIN_SLICES)
    sizes = np.bincount(pieces[part])
    return 1 - sizes[pieces].max((0, 1)).sum() / sizes.sum()


def _along_the_slices(part: np.ndarray) -> tuple[int, float]:
    """A structure swells and then tapers. Gives the slices that it skips, and the share that its dips lack."""
    sections = section_sizes(part)
    without_dips = np.minimum(np.maximum.accumulate(sections), np.maximum.accumulate(sections[::-1])[::-1])
    skipped = (sections == 0) & (without_dips > SPECK * sections.max())
    return int(skipped.sum()), 1 - sections.sum() / without_dips.sum()


def _length_on_the_edge(mask: np.ndarray, grid: Grid) -> float:
    """In the worst slice, in mm."""
    on_rows, on_columns = np.count_nonzero(mask[[0, -1]], (0, 1)), np.count_nonzero(mask[:, [0, -1]], (0, 1))
    return float((on_rows * grid.spacing[1] + on_columns * grid.spacing[0]).max())


def anatomy_signs(mask: np.ndarray, grid: Grid, labels: Mapping[str, int]) -> Signs:
    """`mask` has its slices last. Signs that need a structure that is absent are left out."""
    heart = mask[bounding_box(mask)] if mask.any() else mask
    parts = {name: part for name, value in labels.items() if (part := heart == value).any()}
    if not parts:
        return {}
    gaps, waists = zip(*map(_along_the_slices, parts.values()), strict=True)
    signs = {"gaps": sum(gaps), "waist": np.mean(waists), "cut_off_mm": _length_on_the_edge(mask, grid)}
    signs["fragments"] = np.mean([_share_in_fragments(part) for part in parts.values()])
    if LEFT in parts and WALL in parts:
        ventricle = parts[LEFT] | parts[WALL]
        signs["open_wall"] = 1 - enclosure(parts[LEFT], parts[WALL])
        signs["not_round"] = max(1 - roundness(ventricle, grid), 0)
        signs["odd_size"] = abs(math.log(outer_diameter(ventricle, grid) / USUAL_DIAMETER_MM))
        if RIGHT in parts:
            signs["small_right"] = ventricle.sum() / parts[RIGHT].sum()
    return {name: float(value) for name, value in signs.items()}
