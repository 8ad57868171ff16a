"""The 3D rivals. Each builder takes (in_channels, out_channels, size, features, **options) and maps (1, C, L, H, W)."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from monai.networks import nets
from torch import Tensor, nn

from csam_monai.networks.backbones import BACKBONES
from csam_monai.networks.backbones.blocks import Backbone
from csam_monai.networks.volumetric.se_resnet import SEResUNet
from csam_monai.networks.volumetric.voxresnet import VoxResNet
from csam_monai.networks.volumetric.vt_unet import VTUNet


class WithHeads(nn.Module):
    def __init__(self, body: Backbone, out_channels: int) -> None:
        super().__init__()
        self.body = body
        self.heads = nn.ModuleList(nn.Conv3d(channels, out_channels, 1) for channels in body.head_channels)

    def forward(self, x: Tensor) -> list[Tensor]:
        maps = self.body.decoder(self.body.encoder(x))
        return [head(features) for head, features in zip(self.heads, maps, strict=True)]


def _in_3d(name: str) -> Callable[..., nn.Module]:
    return lambda c, k, size, features, **options: WithHeads(BACKBONES[name][0](3, c, features, **options), k)


def _vnet(
    in_channels: int, out_channels: int, size: Sequence[int], features: Sequence[int], **options: Any
) -> nn.Module:
    if 16 % in_channels == 0:
        return nets.VNet(3, in_channels, out_channels, **options)
    # V-Net tiles its input to 16 channels, so other counts are first mixed into 16.
    return nn.Sequential(nn.Conv3d(in_channels, 16, 1), nets.VNet(3, 16, out_channels, **options))


USUAL_FEATURES = (32, 64, 128, 256, 512)


class Rival(NamedTuple):
    build: Callable[..., nn.Module]
    size_multiple: int | None = None  # where the design fixes it; otherwise it follows from the number of levels
    takes_patch: bool = False  # the backbones' 3D twins fold pixels as they do
    features: Sequence[int] = USUAL_FEATURES  # channels per level, where the design leaves them open


RIVALS_3D = {
    **{f"{name}3d": Rival(_in_3d(name), takes_patch=True, features=BACKBONES[name][1]) for name in BACKBONES},
    "resunet3d": Rival(lambda c, k, size, f, **o: nets.UNet(3, c, k, f, [2] * (len(f) - 1), num_res_units=2, **o)),
    "seresnet3d": Rival(lambda c, k, size, f: WithHeads(SEResUNet(c, f), k)),
    "attentionunet3d": Rival(lambda c, k, size, f, **o: nets.AttentionUnet(3, c, k, f, [2] * (len(f) - 1), **o)),
    "vnet": Rival(_vnet, 16),
    "voxresnet": Rival(lambda c, k, size, f, **o: VoxResNet(c, k, **o), 8),
    "unetr": Rival(lambda c, k, size, f, **o: nets.UNETR(c, k, size, **o), 16),
    "vtunet": Rival(lambda c, k, size, f, **o: VTUNet(c, k, size, **o), 32),
}
