"""Drawing in world coordinates, and saving what was drawn."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage

from csam_monai.files import write_table
from csam_monai.geometry import Grid
from csam_monai.io import Scan
from csam_monai.io.nifti import to_nifti, write_nifti


def centred_grid(shape: Sequence[Any], spacing: Sequence[float], axes: Sequence[int] = (0, 1, 2)) -> Grid:
    """Around the origin. `axes` gives the world axis along which each array axis runs."""
    affine = np.eye(4)
    affine[:3, :3] = np.eye(3)[:, list(axes)] * spacing
    affine[:3, 3] = -affine[:3, :3] @ (np.array(shape) - 1) / 2
    return Grid(tuple(shape), affine)


class Canvas:
    def __init__(self, grid: Grid, random: np.random.Generator) -> None:
        self.grid, self.random = grid, random
        indices = np.ogrid[tuple(slice(size) for size in grid.shape)]
        # Axes that a coordinate does not depend on stay of length one, which keeps the drawing quick.
        self.world = [
            row[3] + sum(step * index for step, index in zip(row, indices, strict=False) if step)
            for row in grid.affine[:3]
        ]

    def radius(self, centre: Any, radii: Any) -> np.ndarray:
        """Below 1 inside the ellipsoid."""
        parts = zip(self.world, centre, np.broadcast_to(radii, 3), strict=True)
        x, y, z = ((((axis - middle) / size) ** 2).astype(np.float32) for axis, middle, size in parts)
        return np.sqrt(x + y + z)

    def inside(self, centre: Any, radii: Any) -> np.ndarray:
        return self.radius(centre, radii) < 1

    def texture(self) -> np.ndarray:
        """Smooth blotches of unit variance."""
        blotches = ndimage.gaussian_filter(
            self.random.standard_normal(self.grid.shape, np.float32), 8 / self.grid.spacing
        )
        return blotches / blotches.std()

    def scanned(self, values: np.ndarray, noise: float) -> np.ndarray:
        blurred = ndimage.gaussian_filter(values.astype(np.float32), (0.6, 0.6, 0))
        return (blurred + noise * self.random.standard_normal(self.grid.shape, np.float32)).astype(np.int16)

    def save(self, path: Path, array: np.ndarray) -> str:
        write_nifti(path, to_nifti(array, Scan(array, self.grid, path.name)))
        return f"{path.parent.name}/{path.name}"


def write_manifest(folder: Path, rows: Sequence[dict[str, Any]]) -> None:
    write_table(folder / "manifest.csv", pd.DataFrame(rows))
