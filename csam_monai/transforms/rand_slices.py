"""Training on some of a volume's slices at a time."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform, RandomizableTransform

from csam_monai.io.mask_rules import IGNORED
from csam_monai.transforms.geometry import bare


class RandSlicesd(RandomizableTransform, MapTransform):
    """Divides the volume into `count` runs of slices, and keeps one slice of each at random.

    What the network pools over the volume then stays as at inference, which sees every slice, and a step is cheaper.
    A volume with no more slices than that, or a `count` of None, keeps them all.

    Args:
        on_structure: the probability that one run keeps a slice through a structure, itself chosen at random.
    """

    def __init__(
        self, keys: KeysCollection = ("image", "label"), *, count: int | None, on_structure: float = 0
    ) -> None:
        MapTransform.__init__(self, keys, allow_missing_keys=True)
        RandomizableTransform.__init__(self)
        self.count, self.on_structure = count, on_structure

    def _slice_of_a_structure(self, label: torch.Tensor) -> int | None:
        structures = label[(label > 0) & (label != IGNORED)].unique()
        if len(structures) == 0:
            return None
        showing = (label == structures[self.R.randint(len(structures))]).any(0).any(0)
        return int(self.R.choice(np.flatnonzero(showing)))

    def __call__(self, data: Mapping[Any, Any]) -> dict[Any, Any]:
        keys = list(self.key_iterator(data))
        slices = data[keys[0]].shape[3]
        if self.count is None or slices <= self.count:
            return dict(data)
        positions = (np.arange(self.count) + self.R.rand(self.count)) * slices / self.count
        if self.on_structure and self.R.rand() < self.on_structure:
            if (wanted := self._slice_of_a_structure(bare(data["label"])[0])) is not None:
                positions[int((wanted + 0.5) * self.count / slices)] = wanted
        chosen = torch.from_numpy(positions.astype(np.int64))
        return {**data, **{key: bare(data[key]).permute(3, 0, 1, 2)[chosen].permute(1, 2, 3, 0) for key in keys}}
