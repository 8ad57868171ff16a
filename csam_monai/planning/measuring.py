"""The few numbers about a case that planning needs, so that no voxels are kept."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from csam_monai.geometry import Grid
from csam_monai.io.mask_rules import IGNORED

TOUCHING = np.ones((3, 3, 3))
QUANTILES = np.linspace(0.005, 0.995, 16)
MOST_SAMPLED = 20_000
MARGIN = 3  # voxels around the structures, for what surrounds them
MEAN_COSINE = np.pi / 4  # an outline is this much shorter than the staircase of its pixels' edges


@dataclass(frozen=True, eq=False, slots=True)
class Structure:
    """One label in one case. Lengths are in millimetres, along the working axes."""

    ml: float
    centre: np.ndarray
    extent: np.ndarray
    thickness: float  # in plane: twice the area over the outline, which is a band's width and a disc's radius
    depth: float  # the mean length of its runs through the slices
    exposed: float  # the share of its outline that borders on no other structure
    in_own_largest: float  # the share of it in its largest connected region
    in_main_body: float  # the share of it in the largest connected region of all structures together
    on_the_right: float  # the share of it on the patient's right of the view's centre
    values: np.ndarray  # (channels, quantiles)


@dataclass(frozen=True, eq=False, slots=True)
class Measures:
    """One case, in the working orientation."""

    grid: Grid
    structures: dict[int, Structure]
    extent: np.ndarray  # of all structures together
    values_around: np.ndarray  # each channel's median, beside the structures

    @property
    def view(self) -> np.ndarray:
        return self.grid.spacing * self.grid.shape

    @property
    def centre(self) -> np.ndarray:
        return sum(structure.ml * structure.centre for structure in self.structures.values()) / np.array(self.ml)

    @property
    def ml(self) -> float:
        return sum(structure.ml for structure in self.structures.values())


def left_right_axis(grid: Grid) -> int:
    return int(np.abs(grid.directions[0]).argmax())


def _largest_region(marked: np.ndarray) -> np.ndarray:
    regions, _ = ndimage.label(marked, TOUCHING)
    return regions == np.bincount(regions[marked]).argmax()


def _quantiles(image: np.ndarray, marked: np.ndarray) -> np.ndarray:
    values = image[:, marked]
    return np.quantile(values[:, :: -(-values.shape[1] // MOST_SAMPLED)], QUANTILES, axis=1).T.astype(np.float32)


def _grown(box: tuple[slice, ...], voxels: int) -> tuple[slice, ...]:
    return tuple(slice(max(side.start - voxels, 0), side.stop + voxels) for side in box)


def _lengths(box: tuple[slice, ...], grid: Grid) -> np.ndarray:
    return np.array([side.stop - side.start for side in box]) * grid.spacing


def _faces(marked: np.ndarray, axis: int) -> np.ndarray:
    return np.diff(marked, axis=axis, prepend=False, append=False)


def _structure(
    label: np.ndarray, value: int, box: tuple[slice, ...], image: np.ndarray, main_body: np.ndarray, grid: Grid
) -> Structure:
    near, spacing = _grown(box, 1), grid.spacing
    own, anything = label[near] == value, label[near] > 0
    voxels = np.count_nonzero(own)
    outline = exposed = 0.0
    for axis in (0, 1):
        faces = _faces(own, axis)
        outline += np.count_nonzero(faces) * spacing[1 - axis]
        exposed += np.count_nonzero(faces & _faces(anything, axis)) * spacing[1 - axis]
    profiles = [own.sum(tuple({0, 1, 2} - {axis})) / voxels for axis in range(3)]
    places = [near[axis].start + np.arange(own.shape[axis]) + 0.5 - grid.shape[axis] / 2 for axis in range(3)]
    sideways = left_right_axis(grid)
    return Structure(
        ml=voxels * grid.voxel_ml,
        centre=np.array([profile @ place for profile, place in zip(profiles, places, strict=True)]) * spacing,
        extent=_lengths(box, grid),
        thickness=2 * voxels * spacing[0] * spacing[1] / (outline * MEAN_COSINE),
        depth=2 * voxels * spacing[2] / np.count_nonzero(_faces(own, 2)),
        exposed=exposed / outline,
        in_own_largest=np.count_nonzero(_largest_region(own)) / voxels,
        in_main_body=np.count_nonzero(own & main_body[near]) / voxels,
        on_the_right=float(profiles[sideways] @ np.heaviside(places[sideways], 0.5)),
        values=_quantiles(image[:, *near], own),
    )


def measure(image: np.ndarray, label: np.ndarray, grid: Grid) -> Measures:
    """`image` is (C, H, W, L), and `label` (H, W, L)."""
    label = label * (label != IGNORED)
    if not label.any():
        return Measures(grid, {}, np.zeros(3), np.zeros(len(image)))
    box = ndimage.find_objects((label > 0).view(np.uint8))[0]
    main_body = np.zeros_like(label, bool)
    main_body[box] = _largest_region(label[box] > 0)
    structures = {
        value: _structure(label, value, own, image, main_body, grid)
        for value, own in enumerate(ndimage.find_objects(label), 1)
        if own
    }
    near = _grown(box, MARGIN)
    beside = label[near] == 0
    around = _quantiles(image[:, *near], beside if beside.any() else ~beside)
    return Measures(grid, structures, _lengths(box, grid), np.median(around, axis=1))
