"""Finding the body, the lung bases and the iliac crest on CT. Arrays are (right, anterior, superior)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import ndimage

AIR_HU, BONE_HU = -500, 180
COARSE_MM = 4.0
SPINE_HALF_WIDTH_MM = 45
LEAST_LUNG_MM2, LEAST_ILIUM_MM2 = 3000, 350
LUNG_RUN_MM = 30


class Landmarks(NamedTuple):
    """Positions from the centre of the first voxel; None where the scan does not show them."""

    body_centre: np.ndarray  # (slices, 2), per coarse slice
    body_width: np.ndarray
    heights: np.ndarray  # of the coarse slices
    lung_base: float | None
    iliac_crest: float | None
    ends_in_pelvis: bool  # the iliac bones are still broad on the highest slice


def _body(tissue: np.ndarray) -> np.ndarray:
    """One slice's largest region with its holes filled. The opening cuts off the table, and arms that barely touch."""
    regions, count = ndimage.label(ndimage.binary_opening(tissue, iterations=2))
    return ndimage.binary_fill_holes(regions == np.bincount(regions[regions > 0]).argmax()) if count else tissue & False


def find_landmarks(ct: np.ndarray, spacing: np.ndarray) -> Landmarks | None:
    steps = np.maximum(np.round(COARSE_MM / spacing), 1).astype(int)
    coarse, size = ct[:: steps[0], :: steps[1], :: steps[2]], spacing * steps
    body = np.stack([_body(coarse[:, :, k] > AIR_HU) for k in range(coarse.shape[2])], 2)
    present = body.any((0, 1))
    if not present.any():
        return None
    coarse, body, heights = coarse[:, :, present], body[:, :, present], np.flatnonzero(present) * size[2]
    x, y = (np.arange(n) * mm for n, mm in zip(body.shape[:2], size, strict=False))
    area = body.sum((0, 1))
    centre = np.stack([x @ body.sum(1), y @ body.sum(0)], 1) / area[:, None]
    sideways = x[:, None] - centre[:, 0]

    def on_both_sides(mask: np.ndarray, beyond: float, over_mm: float) -> np.ndarray:
        """Area per slice on the poorer side: gas and oral contrast in the bowel are seldom symmetric."""
        left, right = ((mask.sum(1) * (sign * sideways > beyond)).sum(0) * size[0] * size[1] for sign in (-1, 1))
        return ndimage.uniform_filter1d(np.minimum(left, right), max(round(over_mm / size[2]), 1), mode="nearest")

    behind = y[:, None] < centre[:, 1]  # bowel gas lies in front; the lung bases reach lowest at the back
    lungs = np.flatnonzero(on_both_sides(body & behind & (coarse < AIR_HU), 0, LUNG_RUN_MM) > LEAST_LUNG_MM2 / 2)
    lung_base = float(heights[lungs[0]]) if len(lungs) else None
    ilium = on_both_sides(body & (coarse > BONE_HU), SPINE_HALF_WIDTH_MM, 20)
    if lung_base is not None:
        ilium[heights > lung_base - 80] = 0  # ribs and shoulder blades
    crest = None
    if ilium.max() > LEAST_ILIUM_MM2:
        peak = int(ilium.argmax())
        thinner = np.flatnonzero(ilium[peak:] < 0.3 * ilium[peak])
        crest = float(heights[peak + thinner[0]] if len(thinner) else heights[-1])
    ends_in_pelvis = crest is not None and bool(ilium[-1] > 0.5 * ilium.max())
    return Landmarks(centre, body.any(1).sum(0) * size[0], heights, lung_base, crest, ends_in_pelvis)
