"""U-Net++: node (i, j) is a block on nodes (i, 0..j-1) joined with the upsampled node (i+1, j-1)."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from csam_monai.networks.backbones.blocks import Backbone, Encoder, double_conv, upsample


class NestedDecoder(nn.Module):
    def __init__(self, dims: int, features: Sequence[int], norm: str) -> None:
        super().__init__()
        self.up = upsample(dims)
        self.columns: Any = nn.ModuleList(
            nn.ModuleList(
                double_conv(dims, column * features[row] + features[row + 1], features[row], norm)
                for row in range(len(features) - column)
            )
            for column in range(1, len(features))
        )

    def forward(self, skips: list[Tensor]) -> list[Tensor]:
        rows = [[skip] for skip in skips]
        for column in self.columns:
            for row, node in enumerate(column):
                rows[row].append(node(torch.cat(rows[row] + [self.up(rows[row + 1][-1])], 1)))
        return rows[0][1:][::-1]


class UNetPlusPlus(Backbone):
    def __init__(self, dims: int, in_channels: int, features: Sequence[int], *, norm: str = "instance") -> None:
        super().__init__()
        self.head_channels = [features[0]] * (len(features) - 1)
        self.encoder = Encoder(dims, in_channels, features, lambda c_in, c_out: double_conv(dims, c_in, c_out, norm))
        self.decoder = NestedDecoder(dims, features, norm)
