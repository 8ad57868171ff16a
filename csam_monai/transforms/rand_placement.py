"""Augmenting a CT region."""

from collections.abc import Mapping
from typing import Any

import torch
from monai.transforms import RandomizableTransform

from csam_monai.transforms.rand_window import RandWindowd


class RandPlacementd(RandomizableTransform):
    """Rotate, scale and shift `image` in plane, as `RandWindowd` does around the view's centre. Nothing is mirrored."""

    def __init__(self, *, rotate: float = 10, scale: float = 1.1, shift: float = 0.06, prob: float = 0.8) -> None:
        super().__init__(prob)
        self.options: dict[str, Any] = {"rotate": rotate, "scale": scale, "shift": shift, "prob": prob}

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        image = data["image"]
        everywhere = torch.ones(1, *image.shape[1:3], 1, dtype=torch.uint8)
        window = RandWindowd(window=image.shape[1:3], **self.options).set_random_state(state=self.R)
        return {**data, "image": window({"image": image, "label": everywhere})["image"]}  # type: ignore[operator]
