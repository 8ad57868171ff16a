"""Refusing scans that a network would turn into a confident, wrong result."""

import numpy as np

from csam_monai.data.task import Task
from csam_monai.errors import CsamError, fault
from csam_monai.geometry import Grid
from csam_monai.io import Scan

# In 1e-6 mm2/s. Tissue lies near 1000 and fluid near 3000, so a map that is ten times off misses these by far.
LEAST_HIGH_ADC, MOST_TYPICAL_ADC = 500, 5000
LEAST_MASK_IN_VIEW = 0.9
NEARLY_ISOTROPIC = 1.5  # the longest side of a voxel over its shortest


def check_intensities(scan: Scan, kind: str) -> None:
    array = scan.array
    if array.ndim != 3:
        remedy = "Save the one that is needed as a 3D file."
        raise fault(scan.name, found=f"{array.shape[3]} volumes", expected="a single volume", remedy=remedy)
    low, high = array.min(), array.max()
    if not np.isfinite(low) or not np.isfinite(high):
        found = f"{np.count_nonzero(~np.isfinite(array))} non-finite voxels (NaN or infinity)"
        raise fault(scan.name, found=found, expected="numbers", remedy="Replace them, or export the scan again.")
    if low == high:
        found = f"a blank image, with the value {low} everywhere"
        raise fault(scan.name, found=found, expected="a scan", remedy="Export it again.")
    if kind == "adc":
        _check_adc(scan)
    if kind == "ct" and not _can_be_hounsfield(array[::3, ::3, ::3], float(low), float(high)):
        raise not_hounsfield(scan)


def _check_adc(scan: Scan) -> None:
    sample = scan.array[::3, ::3, ::3]
    # A high percentile, because noise in the air can pull the median of a sound map far down.
    typical, high = np.percentile(sample[sample > 0], [50, 95]) if (sample > 0).any() else (0, 0)
    if high < LEAST_HIGH_ADC or typical > MOST_TYPICAL_ADC:
        expected = "ADC in 1e-6 mm2/s, with tissue near 1000"
        raise fault(scan.name, found=f"a median of {typical:.3g}", expected=expected, remedy="Rescale the map.")


def _can_be_hounsfield(sample: np.ndarray, low: float, high: float) -> bool:
    """Of any part of the body, whole or cropped."""
    has_air = ((sample > -1100) & (sample < -500)).mean() > 0.001
    normalised = low > -20 or high < 20
    windowed = low > -500 and (sample == low).mean() > 0.05
    without_intercept = not has_air and ((sample > 900) & (sample < 1200)).mean() > 0.05  # water lies at 1024
    return not (normalised or windowed or without_intercept)


def not_hounsfield(scan: Scan) -> CsamError:
    return fault(
        scan.name,
        found=f"values from {scan.array.min():g} to {scan.array.max():g}",
        expected="Hounsfield units",
        remedy="Export the CT without windowing or normalising, with its rescale slope and intercept applied.",
    )


def check_in_view(name: str, mask: np.ndarray, grid: Grid, scan: Scan) -> None:
    """An input that is a mask shows where the organ is, and every image must show that."""
    if not scan.grid.matches(grid):
        inside = scan.grid.share_covered(grid, np.argwhere(mask))
        if inside < LEAST_MASK_IN_VIEW:
            found, remedy = (
                f"{1 - inside:.0%} of the mask outside {scan.name}",
                "Check that both are of one examination.",
            )
            raise fault(name, found=found, expected="the two to overlap", remedy=remedy)


def check_spacing(name: str, stack: Grid, task: Task) -> None:
    if not task.trained_on:
        return
    spacing = stack.spacing
    # Which axis of nearly cubic voxels is called the slice axis is chance, so any may stand for it.
    orders = range(3) if spacing.max() < NEARLY_ISOTROPIC * spacing.min() else [0]
    faults = [_spacing_fault(name, np.roll(spacing, shift), task) for shift in orders]
    if all(faults) and faults[0] is not None:
        raise faults[0]


def _spacing_fault(name: str, spacing: np.ndarray, task: Task) -> CsamError | None:
    axes = (("pixels", "pixel_mm"), ("pixels", "pixel_mm"), ("slices", "slice_mm"))
    for (what, key), mm in zip(axes, spacing, strict=True):
        low, high = (task.trained_on or {}).get(key, (mm, mm))
        may_be_finer = task.any_finer_spacing or (key == "pixel_mm" and mm >= task.finest_pixel_mm)
        if mm > high * task.spacing_tolerance or (mm < low / task.spacing_tolerance and not may_be_finer):
            return fault(
                name,
                found=f"a spacing of {mm:.3g} mm between {what}",
                expected=f"within a factor of {task.spacing_tolerance:g} of the trained {low:.3g} to {high:.3g} mm",
                remedy="Correct the header if it is wrong, train on such scans, or raise --spacing_tolerance.",
            )
    return None
