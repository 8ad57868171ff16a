"""Voxel grids in world space (RAS, millimetres): the slice axis, the working orientation, and alignment."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from nibabel.affines import apply_affine
from nibabel.orientations import apply_orientation, inv_ornt_aff, ornt_transform

PLANES = ("sagittal", "coronal", "axial")
# The world axes, nudged so that an axis at exactly 45 degrees is assigned alike in every storage order.
_WORLD = np.eye(3) + 1e-4 * np.array([[0, 1.1, 2.3], [3.7, 5.3, 7.1], [11.3, 13.7, 17.9]])


@dataclass(frozen=True, eq=False)
class Grid:
    shape: tuple[int, ...]
    affine: np.ndarray

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def directions(self) -> np.ndarray:
        return self.affine[:3, :3] / self.spacing

    @property
    def voxel_ml(self) -> float:
        return abs(float(np.linalg.det(self.affine[:3, :3]))) / 1000

    @property
    def axial_axis(self) -> int:
        return int(np.abs(_WORLD @ self.directions)[2].argmax())

    @property
    def slice_axis(self) -> int:
        """The through-plane axis: the thickest; else the odd one out in spacing, then in size; else head to foot."""
        thinnest, middle, thickest = (int(axis) for axis in np.argsort(self.spacing))
        if self.spacing[thickest] > 1.02 * self.spacing[middle]:
            return thickest
        if self.spacing[middle] > 1.02 * self.spacing[thinnest]:
            return thinnest
        if len(set(self.shape)) == 2:
            return next(axis for axis, size in enumerate(self.shape) if self.shape.count(size) == 1)
        return self.axial_axis

    @property
    def plane(self) -> str:
        return PLANES[np.abs(_WORLD @ self.directions)[:, self.slice_axis].argmax()]

    def matches(self, other: Grid) -> bool:
        if self.shape != other.shape:
            return False
        corners = np.array(np.meshgrid(*[(0, size) for size in self.shape])).reshape(3, -1).T
        return bool(np.abs(other.indices_of(self, corners) - corners).max() < 0.02)

    def indices_of(self, other: Grid, voxels: np.ndarray) -> np.ndarray:
        """Where `other`'s voxel indices (N, 3) lie in this grid's."""
        return apply_affine(np.linalg.inv(self.affine) @ other.affine, voxels)

    def share_covered(self, other: Grid, voxels: np.ndarray | None = None) -> float:
        """The share of `other` (or of these voxels of it) that lies inside this grid."""
        if voxels is None:
            samples = [(np.arange(12) + 0.5) * size / 12 - 0.5 for size in other.shape]
            voxels = np.array(np.meshgrid(*samples)).reshape(3, -1).T
        indices = self.indices_of(other, voxels)
        return float(((indices >= -0.5) & (indices <= np.array(self.shape) - 0.5)).all(1).mean())


@dataclass(frozen=True, eq=False)
class Stack:
    """A scan's grid as the networks see it: slices last, and each axis along its nearest positive world axis.

    Only flips and swaps are involved, and every storage order of one scan gives the same stack.
    """

    stored: Grid
    orientation: np.ndarray

    @classmethod
    def of(cls, grid: Grid, slice_axis: int | None = None) -> Stack:
        through = grid.slice_axis if slice_axis is None else slice_axis
        cosines = _WORLD @ grid.directions
        normal = int(np.abs(cosines[:, through]).argmax())
        world = [axis for axis in range(3) if axis != normal] + [normal]
        in_plane = sorted((axis for axis in range(3) if axis != through), key=lambda a: -abs(cosines[world[0], a]))
        orientation = np.zeros((3, 2))
        for position, axis in enumerate([*in_plane, through]):
            orientation[axis] = position, np.sign(cosines[world[position], axis])
        return cls(grid, orientation)

    @property
    def grid(self) -> Grid:
        shape = tuple(self.stored.shape[axis] for axis in np.argsort(self.orientation[:, 0]))
        return Grid(shape, self.stored.affine @ inv_ornt_aff(self.orientation, self.stored.shape))

    def from_stored(self, array: np.ndarray) -> np.ndarray:
        return apply_orientation(array, self.orientation)

    def to_stored(self, array: np.ndarray) -> np.ndarray:
        return apply_orientation(array, ornt_transform(np.array([[0, 1], [1, 1], [2, 1]]), self.orientation))


def resample(array: np.ndarray, source: Grid, target: Grid, *, nearest: bool, fill: float = 0) -> np.ndarray:
    """`array` on `source`, sampled at `target`'s voxel centres. Positions outside `source` get `fill`."""
    if source.matches(target):
        return array
    to_unit = np.diag([*(2 / np.array(source.shape)), 1])
    to_unit[:3, 3] = 1 / np.array(source.shape) - 1
    matrix = torch.tensor((to_unit @ np.linalg.inv(source.affine) @ target.affine)[2::-1].copy(), dtype=torch.float32)
    i, j, k = (torch.arange(size)[:, None] * matrix[:, axis] for axis, size in enumerate(target.shape))
    points = (i[:, None] + j + matrix[:, 3])[:, :, None] + k
    values = torch.from_numpy(np.array(array, dtype=np.float32, order="C"))
    mode = "nearest" if nearest else "bilinear"
    sampled = F.grid_sample(values[None, None], points[None], mode, padding_mode="border", align_corners=False)[0, 0]
    return sampled.masked_fill_(points.abs_().amax(3) > 1.0001, fill).numpy().astype(array.dtype, copy=False)
