"""The fixed U-Net that the CSAM paper calls "nnU-Net". It is not the self-configuring framework."""

from collections import OrderedDict
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from csam_monai.errors import CsamError, choose
from csam_monai.networks.backbones.blocks import Backbone, Encoder, double_conv, layer
from csam_monai.networks.backbones.slice_shift import SliceShift
from csam_monai.networks.backbones.upconv import UpConv


def transposed(dims: int, coarser: int, finer: int) -> nn.Module:
    return layer("ConvTranspose", dims)(coarser, finer, 2, stride=2, bias=False)


class UpStage(nn.Module):
    def __init__(self, up: nn.Module, block: nn.Module) -> None:
        super().__init__()
        self.up = up
        self.block = block

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        return self.block(torch.cat([skip, self.up(x)], 1))


class Decoder(nn.Module):
    def __init__(self, stages: Sequence[UpStage], heads: int) -> None:
        super().__init__()
        self.stages = nn.ModuleList(stages)
        self.heads = heads

    def forward(self, skips: list[Tensor]) -> list[Tensor]:
        x = skips[-1]
        outputs: list[Tensor] = []
        for index, stage in enumerate(self.stages):
            x = stage(x, skips[-2 - index])
            outputs = [x] + outputs[: self.heads - 1]
        return outputs


class UNet(Backbone):
    """A U-Net whose defaults are the paper's.

    Args:
        heads: above 1, that many less one coarser decoder levels are supervised too.
        slice_shift: put a `SliceShift` between the two convolutions of each block below the finest level.
    """

    def __init__(
        self,
        dims: int,
        in_channels: int,
        features: Sequence[int],
        *,
        norm: str = "instance",
        upsampling: str = "bilinear",
        heads: int = 1,
        slice_shift: bool = False,
    ) -> None:
        super().__init__()
        up = choose("upsampling", upsampling, {"bilinear": UpConv, "transposed": transposed})
        self.head_channels = list(features[:-1][:heads])
        if slice_shift and dims != 2:
            raise CsamError("slice_shift is for the 2D U-Net; a 3D one sees its neighbours already. Drop it.")

        def block(c_in: int, c_out: int) -> nn.Module:
            layers = double_conv(dims, c_in, c_out, norm)
            if not slice_shift or c_out == features[0]:
                return layers
            named = list(layers.named_children())  # the others keep their names, so that weights carry over
            return nn.Sequential(OrderedDict([*named[:2], ("shift", SliceShift(c_out)), *named[2:]]))

        self.encoder = Encoder(dims, in_channels, features, block)
        stages = [
            UpStage(up(dims, coarser, finer), block(2 * finer, finer))
            for coarser, finer in zip(features[::-1], features[-2::-1], strict=False)
        ]
        self.decoder = Decoder(stages, heads)
