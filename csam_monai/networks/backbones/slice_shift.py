"""Letting a 2D convolution see the neighbouring slices, at no cost in parameters."""

import torch
from torch import Tensor, nn

from csam_monai.networks.eager import is_capturing
from csam_monai.networks.shared_pass import volumes_in_pass


class SliceShift(nn.Module):
    """In (L, C, H, W), an eighth of the channels come from the slice before, and an eighth from the slice after.

    The first and last slices stand in for their missing neighbours. After Lin et al.'s temporal shift, ICCV 2019.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.moved = max(channels // 8, 1)
        self.register_buffer("present", torch.ones(1))  # so that weights trained without it do not fit unnoticed

    def forward(self, x: Tensor) -> Tensor:
        count = 1
        if not torch.jit.is_scripting():
            count = 1 if is_capturing() else volumes_in_pass()
        volumes = x.movedim(1, 3).unflatten(0, (count, -1))
        forwards, backwards, staying = volumes.split([self.moved, self.moved, x.shape[1] - 2 * self.moved], 4)
        from_before = torch.cat([forwards[:, :1], forwards[:, :-1]], 1)
        from_after = torch.cat([backwards[:, 1:], backwards[:, -1:]], 1)
        return torch.cat([from_before, from_after, staying], 4).flatten(0, 1).movedim(3, 1)
