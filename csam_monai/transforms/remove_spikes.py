"""Lone voxels that are far brighter than any tissue."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from monai.config import KeysCollection
from monai.transforms import MapTransform
from torch import from_numpy

from csam_monai.transforms.geometry import bare, in_place_of

TISSUE_PERCENTILE, EVERY = 95, 4  # of every fourth row and column, which is precise enough
TIMES_BRIGHTER = 4
NEIGHBOURS = np.array([(row, column) for row in (-1, 0, 1) for column in (-1, 0, 1)])


class RemoveSpikesd(MapTransform):
    """A voxel four times as bright as both bright tissue and the median of its 3x3 neighbours takes that median.

    Many such voxels would take up the range that normalisation gives to the tissue, so this goes before it.
    """

    def __init__(self, keys: KeysCollection = "image") -> None:
        super().__init__(keys)

    def _without_spikes(self, volume: Any) -> Any:
        image = bare(volume).numpy()
        tissue = np.percentile(image[:, ::EVERY, ::EVERY], TISSUE_PERCENTILE, axis=(1, 2, 3), keepdims=True)
        bright = (image > TIMES_BRIGHTER * tissue) & (tissue > 0)
        if not bright.any():
            return volume
        channels, rows, columns, slices = places = np.nonzero(bright)
        rows = (rows + NEIGHBOURS[:, :1]).clip(0, image.shape[1] - 1)
        columns = (columns + NEIGHBOURS[:, 1:]).clip(0, image.shape[2] - 1)
        medians, mended = np.median(image[channels, rows, columns, slices], 0), image.copy("K")
        mended[places] = np.where(image[places] > TIMES_BRIGHTER * medians, medians, image[places])
        return in_place_of(volume, from_numpy(mended))

    def __call__(self, data: Mapping[Any, Any]) -> dict[Any, Any]:
        return {**data, **{key: self._without_spikes(data[key]) for key in self.key_iterator(data)}}
