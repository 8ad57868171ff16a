"""Refusing scans that a network would turn into a confident, wrong result."""

from collections.abc import Mapping

import numpy as np

from csam_monai.data.task import Task
from csam_monai.errors import fault, listing
from csam_monai.geometry import Grid
from csam_monai.io import Scan

LEAST_OVERLAP = 0.5  # of the smaller grid
LEAST_MASK_INSIDE = 0.9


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
        raise fault(scan.name, found=f"the value {low} everywhere", expected="an image", remedy="Export it again.")
    sample = array[::3, ::3, ::3]
    if kind == "adc":
        typical = float(np.median(sample[sample > 0])) if (sample > 0).any() else 0.0
        if not 100 <= typical <= 5000:
            expected = "ADC in 1e-6 mm2/s, with tissue near 1000"
            raise fault(scan.name, found=f"a median of {typical:.3g}", expected=expected, remedy="Rescale the map.")
    if kind == "ct":
        # Any abdomen has air or gas, and much fat and soft tissue on both sides of water.
        if (
            low > -500
            or high < 150
            or min(((sample > a) & (sample < b)).mean() for a, b in ((-300, -5), (5, 300))) < 0.005
        ):
            remedy = "Export the CT without windowing or normalising, with its rescale slope and intercept applied."
            raise fault(scan.name, found=f"values from {low:g} to {high:g}", expected="Hounsfield units", remedy=remedy)
        if not scan.oriented:
            expected = "a qform or sform that tells the patient's right from left"
            raise fault(scan.name, found="no orientation", expected=expected, remedy="Convert it from DICOM again.")


def mask_labels(scan: Scan, values: Mapping[int, int]) -> np.ndarray:
    """The mask in the task's labels, given stored value -> label."""
    if scan.array.ndim != 3:
        raise fault(scan.name, found="a 4D mask", expected="one volume of label values", remedy="Save it as 3D.")
    marked = scan.array != 0
    stored = scan.array[marked]
    whole = np.rint(stored)
    known = np.isin(whole, [0, *values]) & np.isclose(stored, whole, rtol=0, atol=0.01)
    if not known.all():
        raise fault(
            scan.name,
            found=f"the label value {listing(f'{value:g}' for value in np.unique(stored[~known]))}",
            expected=f"only {listing([0, *sorted(values)], 20)}",
            remedy="Correct the mask, or map its values with --label_values '{255: 1}'.",
        )
    table = np.zeros(max([0, *values]) + 1, np.uint8)
    table[list(values)] = list(values.values())
    labels = np.zeros_like(scan.array, np.uint8)
    labels[marked] = table[whole.astype(np.int64)]
    return labels


def check_overlap(scan: Scan, reference: Scan, mask: np.ndarray | None = None) -> None:
    if scan.grid.matches(reference.grid):
        return
    remedy = "Check that both are of one examination and that neither lost its header; register them if need be."
    share = max(scan.grid.share_covered(reference.grid), reference.grid.share_covered(scan.grid))
    if share < LEAST_OVERLAP:
        found = f"only {share:.0%} overlap with {reference.name} in world space"
        raise fault(scan.name, found=found, expected=f"{LEAST_OVERLAP:.0%} or more", remedy=remedy)
    if mask is not None and mask.any():
        inside = reference.grid.share_covered(scan.grid, np.argwhere(mask))
        if inside < LEAST_MASK_INSIDE:
            found = f"{1 - inside:.0%} of the mask outside {reference.name}"
            raise fault(scan.name, found=found, expected="the two to overlap", remedy=remedy)


def check_spacing(name: str, stack: Grid, task: Task) -> None:
    if not task.trained_on:
        return
    any_finer = task.inputs[task.first_input] == "ct"  # all three axes are averaged down to a fixed grid
    for what, key, spacing in zip(
        ("pixels", "pixels", "slices"), ("pixel_mm", "pixel_mm", "slice_mm"), stack.spacing, strict=True
    ):
        low, high = task.trained_on[key]
        if spacing > high * task.spacing_tolerance or (spacing < low / task.spacing_tolerance and not any_finer):
            raise fault(
                name,
                found=f"a spacing of {spacing:.3g} mm between {what}",
                expected=f"within a factor of {task.spacing_tolerance:g} of the trained {low:.3g} to {high:.3g} mm",
                remedy="Correct the header if it is wrong, train on such scans, or raise --spacing_tolerance.",
            )
