"""One label map from structures that may overlap."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np

from csam_monai.errors import fault
from csam_monai.io.mask_files import values_in

# Shares of the smaller structure that lie in the larger.
MOST_AT_A_BORDER = 0.2
LEAST_WHEN_NESTED = 0.8
MOST_COVERED = 0.95  # of the larger; beyond this the two are one structure under two names


def merged(where: str, layers: list[np.ndarray], names: Mapping[int, str], on_top: Iterable[int] = ()) -> np.ndarray:
    """The smaller structure wins, where it lies within the larger or only meets it. Other overlaps are refused.

    The values in `on_top` win over all others, however they overlap.
    """
    if len(layers) == 1:
        return layers[0]
    voxels: dict[int, np.ndarray] = {}
    for layer in layers:
        flat = layer.ravel("F")
        for value in values_in(flat):
            here = np.flatnonzero(flat == value)
            voxels[value] = np.union1d(voxels[value], here) if value in voxels else here
    uppermost = {value: voxels.pop(value) for value in on_top if value in voxels}
    result = np.zeros(layers[0].size, np.result_type(*layers))
    for value in sorted(voxels, key=lambda value: -len(voxels[value])):
        for other, count in zip(*np.unique(result[voxels[value]], return_counts=True), strict=True):
            share = count / len(voxels[value])
            if other and share > MOST_AT_A_BORDER:
                if share < LEAST_WHEN_NESTED or count > MOST_COVERED * len(voxels[other]):
                    raise fault(
                        where,
                        found=f"{share:.0%} of {names.get(value, value)} also marked as {names.get(other, other)}",
                        expected="structures that lie apart, or a smaller one inside a larger",
                        remedy="Correct the overlap, or save the mask as one label map.",
                    )
        result[voxels[value]] = value
    for value, indices in uppermost.items():
        result[indices] = value
    return result.reshape(layers[0].shape, order="F")
