"""SE-ResNet, reconstructed: a residual U-Net with squeeze-and-excitation in every block."""

from collections.abc import Sequence

from monai.networks.blocks import ChannelSELayer
from torch import Tensor, nn

from csam_monai.networks.backbones.blocks import Backbone, Encoder, conv, double_conv
from csam_monai.networks.backbones.unet import Decoder, UpStage, transposed


class SEResidualBlock(nn.Module):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        excite = ChannelSELayer(3, out_channels, acti_type_1="leakyrelu")
        self.body = nn.Sequential(double_conv(3, in_channels, out_channels, "volume"), excite)
        self.shortcut = conv(3, in_channels, out_channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.shortcut(x) + self.body(x)


class SEResUNet(Backbone):
    def __init__(self, in_channels: int, features: Sequence[int]) -> None:
        super().__init__()
        self.head_channels = [features[0]]
        self.encoder = Encoder(3, in_channels, features, SEResidualBlock)
        pairs = zip(features[::-1], features[-2::-1], strict=False)
        self.decoder = Decoder([UpStage(transposed(3, a, b), SEResidualBlock(2 * b, b)) for a, b in pairs], heads=1)
