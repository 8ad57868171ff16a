"""VoxResNet, reconstructed: two convolutions, three residual stages, and four side heads that are summed."""

import torch.nn.functional as F
from torch import Tensor, nn

from csam_monai.networks.backbones.blocks import conv
from csam_monai.networks.backbones.norm import VolumeNormAct


class ResidualUnit(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(VolumeNormAct(width), conv(3, width, width), VolumeNormAct(width), conv(3, width, width))

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class VoxResNet(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, stem: int = 32, width: int = 64) -> None:
        super().__init__()
        self.stages = nn.ModuleList(
            [nn.Sequential(conv(3, in_channels, stem), VolumeNormAct(stem), conv(3, stem, stem))]
        )
        for before in (stem, width, width):
            down = nn.Conv3d(before, width, 3, stride=2, padding=1, bias=False)
            self.stages.append(nn.Sequential(VolumeNormAct(before), down, ResidualUnit(width), ResidualUnit(width)))
        self.heads = nn.ModuleList(nn.Conv3d(channels, out_channels, 1) for channels in (stem, width, width, width))

    def forward(self, x: Tensor) -> Tensor:
        size, sides = x.shape[2:], []
        for stage, head in zip(self.stages, self.heads, strict=True):
            x = stage(x)
            sides.append(F.interpolate(head(x), size=size, mode="trilinear"))
        return sum(sides[1:], sides[0])
