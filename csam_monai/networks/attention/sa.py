"""SA, slice-wise attention from the two neighbours. A reconstruction."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class SA(nn.Module):
    """out_i = G_i (1 + sigmoid(G_i-1) + sigmoid(G_i+1)), G a shared 1x1 convolution. Absent neighbours add nothing."""

    def __init__(self, channels: int, num_slices: int) -> None:
        super().__init__()
        self.project = nn.Conv2d(channels, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        projected = self.project(x.flatten(0, 1)).view(x.shape)
        gates = F.pad(torch.sigmoid(projected), [0, 0, 0, 0, 0, 0, 1, 1])
        return projected * (1 + gates[:, :-2] + gates[:, 2:])
