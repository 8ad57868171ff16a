"""From the network's grid back to the scan's."""

from collections.abc import Mapping
from typing import Any

from monai.config import KeysCollection
from monai.transforms import MapTransform

from csam_monai.transforms.geometry import grid_of, moved, placed


class RestoreGridd(MapTransform):
    """Resamples probabilities from where `image` now lies to the scan's voxels, in the working orientation.

    It goes by the affine, so it undoes whatever preprocessing did. Choosing labels afterwards gives smooth outlines.
    """

    def __init__(self, keys: KeysCollection = "pred") -> None:
        super().__init__(keys)

    def __call__(self, data: Mapping[Any, Any]) -> dict[Any, Any]:
        source, target = grid_of(data["image"]), data["stack"].grid
        return {**data, **{key: placed(moved(data[key], source, target), target) for key in self.key_iterator(data)}}
