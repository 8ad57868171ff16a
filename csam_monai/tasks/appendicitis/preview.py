"""The pictures of a CT in its report: where the region lies, and the region's slices."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import torch

from csam_monai.inference.preview import Preview, Sheet, grey, pack

SOFT_TISSUE_HU = (-200, 400)
LARGEST_VIEW = 256  # pixels


def scan_preview(
    ct: torch.Tensor,
    region: Mapping[str, np.ndarray],
    spacing: np.ndarray,
    region_image: torch.Tensor,
    attention: torch.Tensor | None,
    key: np.ndarray,
) -> Preview:
    """
    Args:
        ct: in Hounsfield units, its axes toward the right, the front and the head, `spacing` mm apart.
        region: its `start` and `stop` in the CT's indices, and the stored number of each of its `slices`.
        region_image: (1, rows, columns, N) in [0, 1], as the network saw it.
        attention: a weight for each of the N slices, if the network has any.
        key: the places of the key slices among the N, the strongest first.
    """
    volume, shape = np.asarray(ct.cpu()), np.array(ct.shape)
    low, high = np.asarray(region["start"]) + 0.5, np.asarray(region["stop"]) + 0.5
    middle = np.clip((low + high) / 2, 0, shape - 1).astype(int)
    locators = []
    for title, plane, axes, sides in (
        ("coronal", volume[:, middle[1]], [0, 2], ("R", "S")),
        ("axial", volume[:, :, middle[2]], [0, 1], ("R", "A")),
    ):
        box = 1 - np.concatenate([high[axes], low[axes]]) / np.tile(plane.shape, 2)  # both axes are shown reversed
        planes = grey(plane[::-1, ::-1].T, SOFT_TISSUE_HU, LARGEST_VIEW)
        locators.append(Sheet(title, planes, (shape * spacing)[axes], box, sides))

    # A short region repeats slices to fill the network's input; each is shown once.
    slices, places = np.unique(region["slices"], return_index=True)
    planes = grey(np.moveaxis(np.asarray(region_image[0].float().cpu()), 2, 0)[places], (0, 1))
    details = {"key_slices": region["slices"][key]}
    if attention is not None:
        weights = np.asarray(attention.float().cpu(), float)
        details["slice_weights"] = np.array([weights[region["slices"] == number].max() for number in slices]).round(4)
    return pack([Sheet("region", planes, ((high - low) * spacing)[:2], sides=("R", "A"))], locators, slices, **details)
