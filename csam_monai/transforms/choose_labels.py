"""From probabilities to a mask."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform

from csam_monai.errors import CsamError
from csam_monai.transforms.geometry import bare, grid_of, placed
from csam_monai.transforms.labels import likeliest
from csam_monai.transforms.stray_regions import remove_stray_regions


class ChooseLabelsd(MapTransform):
    """Probabilities on the scan's grid become the uint8 mask (1, X, Y, Z), in the file's storage order.

    Args:
        keep_largest: remove stray regions (see `remove_stray_regions`). True takes all structures for one body; a list
            of label values takes each of those for a body of its own, and leaves the others alone.
    """

    def __init__(self, keys: KeysCollection = "pred", *, keep_largest: bool | Sequence[int] = False) -> None:
        super().__init__(keys)
        if not isinstance(keep_largest, bool) and not all(
            type(value) is int for value in np.ravel(keep_largest).tolist()
        ):
            raise CsamError(f"--keep_largest is {keep_largest!r}; expected True, False or label values such as [1,2].")
        self.keep_largest = keep_largest

    def _bodies(self, classes: int) -> list[list[int]]:
        if isinstance(self.keep_largest, bool):
            return [list(range(1, classes))] if self.keep_largest else []
        return [[value] for value in np.ravel(self.keep_largest).tolist()]

    def __call__(self, data: Mapping[Any, Any]) -> dict[Any, Any]:
        result, stack = dict(data), data["stack"]
        for key in self.key_iterator(data):
            if not hasattr(data[key], "affine") or not grid_of(data[key]).matches(stack.grid):
                raise CsamError("ChooseLabelsd needs probabilities on the scan's grid. Put RestoreGridd before it.")
            probabilities = bare(data[key])
            mask = (likeliest(probabilities) if len(probabilities) > 1 else probabilities[0].byte()).numpy()
            for body in self._bodies(max(len(probabilities), int(mask.max()) + 1)):
                remove_stray_regions(mask, body, stack.from_stored(data["scan"].array))
            result[key] = placed(torch.from_numpy(stack.to_stored(mask).copy(order="F"))[None], stack.stored)
        return result
