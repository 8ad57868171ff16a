"""MSU-Net: a U-Net whose blocks join a 3x3 branch and a 7x7 branch."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from csam_monai.errors import choose
from csam_monai.networks.backbones.blocks import Backbone, Encoder, conv, layer
from csam_monai.networks.backbones.norm import NORMS
from csam_monai.networks.backbones.unet import Decoder, UpStage, transposed


class MultiScaleBlock(nn.Module):
    def __init__(self, dims: int, in_channels: int, out_channels: int, norm: str) -> None:
        super().__init__()

        def batch(channels: int) -> nn.Module:
            return nn.Sequential(layer("BatchNorm", dims)(channels), nn.ReLU(inplace=True))

        norm_act = choose("norm", norm, {"batch": batch, **NORMS})
        self.narrow, self.wide = (
            nn.Sequential(
                conv(dims, in_channels, out_channels, kernel),
                norm_act(out_channels),
                conv(dims, out_channels, out_channels, kernel),
                norm_act(out_channels),
            )
            for kernel in (3, 7)
        )
        self.join = conv(dims, 2 * out_channels, out_channels, 1, bias=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.join(torch.cat([self.narrow(x), self.wide(x)], 1))


class MSUNet(Backbone):
    def __init__(self, dims: int, in_channels: int, features: Sequence[int], *, norm: str = "batch") -> None:
        super().__init__()
        self.head_channels = [features[0]]
        self.encoder = Encoder(
            dims, in_channels, features, lambda c_in, c_out: MultiScaleBlock(dims, c_in, c_out, norm)
        )
        stages = [
            UpStage(transposed(dims, coarser, finer), MultiScaleBlock(dims, 2 * finer, finer, norm))
            for coarser, finer in zip(features[::-1], features[-2::-1], strict=False)
        ]
        self.decoder = Decoder(stages, heads=1)
