"""Resampling to the network's spacing."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from monai.transforms import Transform

from csam_monai.errors import fault
from csam_monai.transforms.choose_labels import likeliest

MAX_PIXELS_ACROSS = 4096


def resize(volume: torch.Tensor, size: Sequence[int]) -> torch.Tensor:
    """(C, H, W, L) to `size` over the same physical extent, averaging in plane where pixels grow."""
    planes = volume.permute(0, 3, 1, 2)
    if tuple(size[:2]) != planes.shape[2:]:
        shrinks = size[0] < 0.75 * planes.shape[2]
        planes = F.interpolate(planes.contiguous(), size=list(size[:2]), mode="bilinear", antialias=shrinks)
    if size[2] != planes.shape[1]:
        planes = F.interpolate(planes[None], size=[size[2], *size[:2]], mode="trilinear")[0]
    return planes.permute(0, 2, 3, 1)


class Resampled(Transform):
    """Resample `image`, and `label` if present, keeping the physical extent: size = round(shape x spacing / target).

    Args:
        spacing: millimetres. Two values keep the acquired slices; a third resamples them too.
        size: a fixed (H, W, L) instead, whatever the field of view.
    """

    def __init__(self, *, spacing: Sequence[float] | None = None, size: Sequence[int] | None = None) -> None:
        self.spacing, self.size = spacing or (), size

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        grid = data["stack"].grid
        size = list(self.size or grid.shape)
        for axis, target in enumerate(() if self.size else self.spacing):
            size[axis] = max(1, round(grid.shape[axis] * grid.spacing[axis] / target))
        if max(size[:2]) > MAX_PIXELS_ACROSS:
            found = f"a field of view of {max(grid.shape * grid.spacing):.0f} mm, {max(size)} pixels after resampling"
            remedy = "Correct the spacing in its header, or raise --spacing."
            raise fault(data["scan"].name, found=found, expected=f"at most {MAX_PIXELS_ACROSS}", remedy=remedy)
        result = {**data, "image": resize(data["image"], size)}
        if "label" in data:
            label = data["label"]
            shares = resize((label == torch.arange(int(label.max()) + 1).view(-1, 1, 1, 1)).float(), size)
            result["label"] = likeliest(shares)[None]
        return result
