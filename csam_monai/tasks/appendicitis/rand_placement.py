"""Augmenting a CT region."""

from collections.abc import Mapping
from typing import Any

import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform, RandomizableTransform

from csam_monai.transforms.rand_window import RandWindowd


class RandPlacementd(RandomizableTransform, MapTransform):
    """Rotate, scale and shift `image` in plane, as `RandWindowd` does around the view's centre. Nothing is mirrored."""

    def __init__(
        self,
        keys: KeysCollection = "image",
        *,
        rotate: float = 10,
        scale: float = 1.1,
        shift: float = 0.06,
        prob: float = 0.8,
    ) -> None:
        MapTransform.__init__(self, keys)
        RandomizableTransform.__init__(self, prob)
        self.options: dict[str, Any] = {"rotate": rotate, "scale": scale, "shift": shift, "prob": prob}

    def __call__(self, data: Mapping[Any, Any]) -> dict[Any, Any]:
        size = data[self.keys[0]].shape[1:3]
        everywhere = torch.ones(1, *size, 1, dtype=torch.uint8)
        window = RandWindowd(self.keys, window=size, **self.options)
        window.set_random_state(state=self.R)
        return {**data, **window.cut({key: data[key] for key in self.keys}, everywhere[0])}
