"""Measures of shape within slices, for the tasks' checks of anatomy. Arrays have their slices last."""

import numpy as np
from scipy import ndimage

from csam_monai.geometry import Grid


def bounding_box(mask: np.ndarray) -> tuple[slice, ...]:
    """Of the non-zero voxels, of which there must be some."""
    spans = (np.flatnonzero(mask.any(axis=tuple({0, 1, 2} - {axis}))) for axis in range(3))
    return tuple(slice(span[0], span[-1] + 1) for span in spans)


def section_sizes(mask: np.ndarray) -> np.ndarray:
    """The non-zero voxels in each slice. NumPy counts a whole array several times faster than along an axis."""
    return np.array([np.count_nonzero(plane.ravel("K")) for plane in np.moveaxis(mask, 2, 0)])


def enclosure(inner: np.ndarray, outer: np.ndarray) -> float:
    """The share of the outline of `inner` that touches `outer`."""
    inner, outer = (np.pad(mask, ((1, 1), (1, 1), (0, 0))) for mask in (inner, outer))
    outline = ndimage.binary_dilation(inner, np.ones((3, 3, 1), bool)) & ~inner
    return float(outer[outline].mean())


def roundness(mask: np.ndarray, grid: Grid) -> float:
    """A disc's moment of inertia over that of the mask's slices, at equal area: 1 for discs, far less for crescents."""
    disc = actual = 0.0
    for plane in np.moveaxis(mask, 2, 0):
        points = np.argwhere(plane) * grid.spacing[:2]
        if len(points):
            area = len(points) * grid.spacing[:2].prod()
            within_pixels = (grid.spacing[:2] ** 2).sum() / 12
            disc += area**2 / (2 * np.pi)
            actual += area * (points.var(axis=0).sum() + within_pixels)
    return disc / actual


def hollowness(mask: np.ndarray) -> float:
    """The share of the area inside the mask's outlines that is not mask."""
    in_plane = ndimage.generate_binary_structure(2, 1)[..., None]
    return 1 - mask.sum() / ndimage.binary_fill_holes(mask, in_plane).sum()
