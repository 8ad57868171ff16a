"""What a radiologist reports of a lesion."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine
from scipy.spatial import ConvexHull, distance

from csam_monai.geometry import Grid
from csam_monai.tasks.prostate.masks import ZONES

LEVELS = ("apex", "mid", "base")  # thirds of the gland, from the feet up
BOTH_SIDES = 1 / 3  # of a lesion, on each side of the midline
FEWEST_FOR_A_HULL = 64


def longest_diameter(voxels: np.ndarray, grid: Grid) -> float:
    """In mm: between the two voxel centres that lie furthest apart, plus one pixel for their own width."""
    points = apply_affine(grid.affine, voxels)
    if len(points) >= FEWEST_FOR_A_HULL:
        points = points[ConvexHull(points, qhull_options="QJ").vertices]  # joggled, since one slice is flat
    return float(distance.pdist(points).max(initial=0) + grid.spacing.min())


@dataclass(frozen=True)
class Gland:
    """A mask of the zones, with the gland's own axes: those of the stack, which is planned along it."""

    zones: np.ndarray
    to_right: np.ndarray  # voxel indices -> distance towards the patient's right, in voxels
    to_head: np.ndarray
    midline: float
    span: tuple[float, float]

    @classmethod
    def of(cls, zones: np.ndarray, grid: Grid) -> Gland:
        def axis_towards(world: int) -> np.ndarray:
            axis = int(np.abs(grid.directions[world]).argmax())
            return np.eye(3)[axis] * np.sign(grid.directions[world, axis])

        voxels, to_right, to_head = np.argwhere(zones), axis_towards(0), axis_towards(2)
        heights = voxels @ to_head
        return cls(
            zones, to_right, to_head, float((voxels @ to_right).mean()), (heights.min() - 0.5, heights.max() + 0.5)
        )

    def zone(self, voxels: np.ndarray) -> str:
        """The one that holds most of the lesion."""
        counts = {name: np.count_nonzero(self.zones[*voxels.T] == value) for name, value in ZONES.items()}
        return max(counts, key=counts.__getitem__).removesuffix("_zone") if any(counts.values()) else "outside"

    def side(self, voxels: np.ndarray) -> str:
        """The patient's, about the gland's centre."""
        right = float(np.mean((np.sign(voxels @ self.to_right - self.midline) + 1) / 2))
        return "both" if BOTH_SIDES <= right <= 1 - BOTH_SIDES else "right" if right > 0.5 else "left"

    def level(self, voxels: np.ndarray) -> str:
        """The third that holds the lesion's centre."""
        lowest, highest = self.span
        share = ((voxels @ self.to_head).mean() - lowest) / (highest - lowest)
        return LEVELS[int(np.clip(share * len(LEVELS), 0, len(LEVELS) - 1))]
