"""From probabilities to a mask."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform
from scipy import ndimage


def likeliest(probabilities: torch.Tensor) -> torch.Tensor:
    """argmax over the first axis as uint8; torch's own is slow over a short outer axis."""
    best, labels = probabilities[0], torch.zeros_like(probabilities[0], dtype=torch.uint8)
    for value, share in enumerate(probabilities[1:], 1):
        labels.masked_fill_(share > best, value)
        best = torch.maximum(best, share)
    return labels


class ChooseLabelsd(Transform):
    """`pred` becomes the uint8 mask (1, X, Y, Z) in the file's storage order; `probabilities` keeps what it was.

    Args:
        keep_largest: keep only the largest connected region of all structures together.
    """

    def __init__(self, *, keep_largest: bool = False) -> None:
        self.keep_largest = keep_largest

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        mask = likeliest(data["pred"]).numpy()
        if self.keep_largest and mask.any():
            organ = mask[ndimage.find_objects((mask > 0).view(np.uint8))[0]]
            regions, _ = ndimage.label(organ, np.ones((3, 3, 3)))
            organ[regions != np.bincount(regions[regions > 0]).argmax()] = 0
        stored = data["stack"].to_stored(mask).copy(order="F")
        return {**data, "probabilities": data["pred"], "pred": torch.from_numpy(stored)[None]}
