"""Noticing slices and images that hold little or no signal."""

import numpy as np

from csam_monai.errors import listing

SAMPLES = 64  # along each side of a slice
STEP = 0.6  # of the neighbouring slice's brightness; a coil's falloff is gradual, and a lost slice is abrupt
LEAST_FILLED = 0.02  # share of the voxels that differ from the commonest value
FEWEST_LEVELS = 8
LEAST_CORRELATION = 0.15  # of neighbouring pixels; noise has none


def signal_warnings(array: np.ndarray, slice_axis: int, *, physical: bool) -> list[str]:
    """Dark or blank slices between sound ones, and an image that is nearly blank. Padding at the ends is no fault.

    On a `physical` scale a slice may honestly be far darker than the next, so only blank ones count.
    """
    slices = np.moveaxis(array, slice_axis, 0)
    down, across = (max(side // SAMPLES, 1) for side in slices.shape[1:])
    sample = slices[:, ::down, ::across].astype(np.float32).reshape(len(slices), -1)
    levels, counts = np.unique(sample, return_counts=True)
    if len(levels) < FEWEST_LEVELS or counts.max() > (1 - LEAST_FILLED) * sample.size:
        return ["the image is nearly blank"]
    if _is_noise(slices[:, ::down, :-1:across], slices[:, ::down, 1::across]):
        return ["the image is nearly blank: it holds only noise"]

    blank = np.ptp(sample, axis=1) == 0
    brightness: np.ndarray
    if physical:
        brightness = (~blank).astype(np.float32)
    else:
        low, high = np.percentile(sample, [2, 98], axis=1)
        brightness = high - low
    before, after = _level_before_a_fall(brightness), _level_before_a_fall(brightness[::-1])[::-1]
    dark = np.flatnonzero(brightness < STEP * np.minimum(before, after))
    if len(dark):
        which = f"slice {dark[0]}" if len(dark) == 1 else f"slices {listing(dark)}"
        state = "blank" if blank[dark].all() else "dark"
        return [f"{which} of {len(slices)} {'is' if len(dark) == 1 else 'are'} {state}"]
    if blank.mean() > 0.5:
        return [f"the image is nearly blank: {blank.sum()} of its {len(slices)} slices are empty"]
    return []


def _level_before_a_fall(brightness: np.ndarray) -> np.ndarray:
    """For each slice, the highest level from which the brightness has dropped abruptly on the way to it."""
    previous = np.concatenate([[0], brightness[:-1]])
    return np.maximum.accumulate(np.where(brightness < STEP * previous, previous, 0))


def _is_noise(pixels: np.ndarray, neighbours: np.ndarray) -> bool:
    if not pixels.size:
        return False
    pixels, neighbours = pixels.astype(np.float32), neighbours.astype(np.float32)
    # The variance of a difference is twice the variance, times one less the correlation.
    return bool((pixels - neighbours).var() > 2 * (1 - LEAST_CORRELATION) * pixels.var())
