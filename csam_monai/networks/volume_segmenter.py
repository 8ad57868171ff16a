"""3D segmentation behind the same interface as `SliceSegmenter`."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from csam_monai.errors import choose
from csam_monai.networks.base import Network, check_size
from csam_monai.networks.patches import fold, unfold
from csam_monai.networks.shallow_volumes import pad_shallow_volumes
from csam_monai.networks.volumetric import RIVALS_3D, USUAL_FEATURES


def _resized(x: Tensor, size: Sequence[int]) -> Tensor:
    return F.interpolate(x, size=list(size), mode="trilinear")


class VolumeSegmenter(Network):
    """(B, C, H, W, L) -> logits (B, K, H, W, L), for any L.

    A 3D network halves the slice axis too, so a volume is interpolated to `num_slices`, rounded up to a count that the
    network accepts, and its logits back. The two transformers also have a fixed size in plane: `window`, rounded up.
    With `features=None`, the 3D twin of a 2D backbone has the paper's channels for that backbone.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        num_slices: int = 20,
        backbone: str = "unet3d",
        features: Sequence[int] | None = USUAL_FEATURES,
        *,
        patch: int = 1,
        window: Sequence[int] = (128, 128),
        backbone_options: Mapping[str, Any] | None = None,
        strict_weights: bool = False,
    ) -> None:
        super().__init__(strict_weights)
        rival = choose("3D backbone", backbone, RIVALS_3D)
        features = features or rival.features
        multiple = rival.size_multiple or 2 ** (len(features) - 1)
        self.size = [-(-side // multiple) * multiple for side in (num_slices, *window)]
        self.fixed_in_plane = backbone in ("unetr", "vtunet")
        self.in_channels, self.patch = in_channels, patch if rival.takes_patch else 1
        self.size_multiple = 1 if self.fixed_in_plane else multiple * self.patch
        folded = in_channels * self.patch**2, out_channels * self.patch**2
        self.body = rival.build(*folded, self.size, features, **(backbone_options or {}))
        if backbone == "unetr":  # MONAI builds cross-attention into every block, and UNETR never calls it
            for name, parameter in self.body.named_parameters():
                parameter.requires_grad_("cross_attn" not in name)
        pad_shallow_volumes(self)
        for kernel in (parameter for parameter in self.parameters() if parameter.dim() == 5):
            kernel.data = kernel.data.contiguous(memory_format=torch.channels_last_3d)

    def _heads(self, volume: Tensor) -> list[Tensor]:
        volume = fold(volume.permute(3, 0, 1, 2), self.patch).transpose(0, 1)
        slices, height, width = volume.shape[1:]
        size = self.size if self.fixed_in_plane else [self.size[0], height, width]
        logits = self.body(_resized(volume[None], size).contiguous(memory_format=torch.channels_last_3d))
        first, *others = logits if isinstance(logits, list) else [logits]
        heads = _resized(first, [slices, height, width]), *others
        return [unfold(head[0].transpose(0, 1), self.patch).permute(1, 2, 3, 0) for head in heads]

    def training_outputs(self, x: Tensor) -> list[Tensor]:
        check_size(x, self.in_channels, self.size_multiple)
        return [torch.stack(head) for head in zip(*map(self._heads, x.unbind(0)), strict=True)]

    def forward(self, x: Tensor) -> Tensor:
        return self.training_outputs(x)[0]
