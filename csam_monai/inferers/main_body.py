"""Telling an organ from its look-alikes."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from torch import Tensor

NEAR_THE_PEAK = 0.9
CONFIDENCE_POWER = 8  # a voxel at 0.9 counts as half of one, and a voxel at 0.5 as nothing
LEAST_PROBABILITY = 1e-3  # the power of a far smaller one would underflow, which is slow
NO_VOXELS = 1e-3  # keeps logarithms and ratios finite

Box = tuple[tuple[int, int], ...]  # (start, stop) along height and width


@dataclass(frozen=True)
class Body:
    """A connected region. Its `certainty` is the share of confident voxels in its least confident structure."""

    box: Box
    certainty: float


def main_body(structures: Tensor) -> Body:
    """The region most like the organ, from its structures' probabilities (K - 1, H, W, L).

    Size alone would mislead: a look-alike can be large, but it is seldom confident of every structure at once.
    With no foreground at all, the region is around the likeliest voxel.
    """
    planes = structures.permute(0, 3, 1, 2).cpu().numpy()
    foreground = planes.sum(0)
    inside = foreground >= min(0.5, NEAR_THE_PEAK * foreground.max())
    regions, _ = ndimage.label(inside)
    numbers, probabilities = regions[inside], [np.maximum(plane[inside], LEAST_PROBABILITY) for plane in planes]
    confident_voxels = np.array([np.bincount(numbers, own**CONFIDENCE_POWER)[1:] for own in probabilities])
    likeness = np.log(confident_voxels + NO_VOXELS).sum(0)  # a product, which a missing structure ruins
    best = int(likeness.argmax())
    voxels = np.array([own[numbers == best + 1].sum() for own in probabilities])
    _, rows, columns = ndimage.find_objects(regions)[best]
    box = (rows.start, rows.stop), (columns.start, columns.stop)
    return Body(box, float((confident_voxels[:, best] / voxels).min()))
