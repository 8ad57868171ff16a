"""The paper's way up: bilinear upsampling, then a 3x3 convolution."""

from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from csam_monai.networks.backbones.blocks import conv, upsample
from csam_monai.networks.eager import use_cpu_kernels

# With fewer, nine upsamplings cost more than the products that they spare.
FEWEST_CHANNELS_TO_MIX_FIRST = 512


class UpConv(nn.Sequential):
    def __init__(self, dims: int, coarser: int, finer: int) -> None:
        super().__init__(upsample(dims), conv(dims, coarser, finer, bias=True))

    def forward(self, x: Tensor) -> Tensor:
        if not torch.jit.is_scripting():
            if use_cpu_kernels(x) and x.dim() == 4 and x.shape[1] >= FEWEST_CHANNELS_TO_MIX_FIRST:
                return self._mix_first(x)
        for layer in self:
            x = layer(x)
        return x

    @torch.jit.unused
    def _mix_first(self, x: Tensor) -> Tensor:
        """Mixing channels commutes with upsampling, so each tap of the kernel needs a quarter of the pixels."""
        up, kernel = self[0], cast(Any, self[1])
        taps = F.linear(x.movedim(1, 3), kernel.weight.movedim(1, 3).flatten(0, 2)).unflatten(3, (-1, 9))
        total = kernel.bias.to(taps.dtype)[:, None, None]
        for index, tap in enumerate(taps.movedim(4, 0).contiguous()):
            row, column = divmod(index, 3)
            total = F.pad(up(tap.movedim(3, 1)), [1 - column, column - 1, 1 - row, row - 1]).add_(total)
        return total
