"""Where DICOM images lie: which share a position, and whether the positions make a regular stack (LPS, mm)."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from csam_monai.errors import CsamError, fault
from csam_monai.io.dicom_frame import Frame

SAME_COSINE = 3e-3  # half a millimetre at the edge of a wide field of view


def normal_of(frame: Frame) -> np.ndarray:
    return _normal(frame.orientation)


@lru_cache(maxsize=256)
def _normal(orientation: tuple[float, ...]) -> np.ndarray:
    normal = np.cross(orientation[:3], orientation[3:])
    return normal / (np.linalg.norm(normal) or 1)


def degrees_between(first: Frame, second: Frame) -> float:
    return float(np.degrees(np.arccos(min(1, abs(normal_of(first) @ normal_of(second))))))


def same_orientation(first: Frame, second: Frame) -> bool:
    return all(abs(a - b) <= SAME_COSINE for a, b in zip(first.orientation, second.orientation, strict=True))


def same_pixels(first: Frame, second: Frame) -> bool:
    return all(abs(a - b) <= 5e-4 * abs(b) for a, b in zip(first.pixels, second.pixels, strict=True))


def depths_of(frames: Sequence[Frame], normal: np.ndarray) -> np.ndarray:
    return np.array([frame.position for frame in frames]) @ normal


def by_position(frames: Sequence[Frame]) -> list[list[Frame]]:
    """The frames at each position along the normal. Scanners round positions, so they differ a little."""
    depths = depths_of(frames, normal_of(frames[0]))
    order = np.argsort(depths, kind="stable")
    gaps = np.diff(depths[order])
    thickness = frames[0].number("SliceThickness") or max(gaps.max(initial=0), 2 * frames[0].pixels[0])
    step = min(thickness, abs(frames[0].number("SpacingBetweenSlices") or thickness))
    starts = np.flatnonzero(gaps > np.clip(0.09 * step, 0.02, 1)) + 1
    return [[frames[index] for index in group] for group in np.split(order, starts)]


def on_lattice(depths: np.ndarray, origin: float, step: float) -> np.ndarray:
    """Whether each depth lies a whole number of steps from `origin`, to a tenth of a step."""
    steps = (depths - origin) / step
    return np.abs(steps - steps.round()) <= 0.1


def irregular(where: object, found: str, remedy: str) -> CsamError:
    return fault(where, found=found, expected="parallel, evenly spaced slices", remedy=remedy)


def affine_of(where: str, slices: Sequence[Sequence[Frame]]) -> np.ndarray:
    """Of the frames that `by_position` grouped. Whatever is not a regular stack is refused by name."""
    first = slices[0][0]
    frames = [frame for group in slices for frame in group]
    choose = "Choose among its series with --series, or put each stack in a folder of its own."
    if not all(same_orientation(frame, first) for frame in frames):
        raise irregular(where, "mixed orientation", choose)
    if not all(same_pixels(frame, first) for frame in frames):
        raise irregular(where, "mixed pixel sizes", choose)
    if len(slices) < 2:
        raise irregular(where, "a single slice", "Give the folder of the whole series or study.")

    normal = normal_of(first)
    corners = np.array([group[0].position for group in slices])
    depths = corners @ normal
    gaps = np.diff(depths)
    even = np.linspace(depths[0], depths[-1], len(depths))
    if np.abs(depths - even).max() > 0.1 * gaps.mean():
        sizes = f"gaps of {gaps.min():.2f} to {gaps.max():.2f} mm, the widest after slice {gaps.argmax() + 1}"
        if on_lattice(gaps, 0, gaps.min()).all() and gaps.max() > 1.5 * gaps.min():
            raise irregular(where, f"a missing slice ({sizes})", "Export all of it again.")
        raise irregular(where, f"uneven slice spacing ({sizes})", "Resample it to even spacing.")

    row_spacing, column_spacing = first.all("PixelSpacing")
    offsets = np.array([frame.position for frame in frames]) - corners[0]
    drift = np.linalg.norm(np.cross(offsets, normal), axis=1).max()
    if drift > 0.5 * min(row_spacing, column_spacing):
        angle = np.degrees(np.arctan2(drift, gaps.sum()))
        found = f"gantry tilt or shear of {angle:.1f} degrees (slices shifted by up to {drift:.1f} mm in their plane)"
        raise irregular(where, found, "Correct it first, as dcm2niix does.")
    return stack_affine(first, gaps.mean())


def stack_affine(first: Frame, step: float) -> np.ndarray:
    """For voxels (column, row, slice) of a stack that starts at this frame."""
    row_spacing, column_spacing = first.all("PixelSpacing")
    along_row, along_column = np.reshape(first.orientation, (2, 3))
    affine = np.eye(4)
    affine[:3] = np.column_stack(
        [along_row * column_spacing, along_column * row_spacing, normal_of(first) * step, first.position]
    )
    return affine
