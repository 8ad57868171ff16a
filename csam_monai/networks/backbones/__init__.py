from collections.abc import Callable

from csam_monai.networks.backbones.blocks import Backbone
from csam_monai.networks.backbones.msunet import MSUNet
from csam_monai.networks.backbones.unet import UNet
from csam_monai.networks.backbones.unetpp import UNetPlusPlus

# name: the builder, and the paper's channels per level
BACKBONES: dict[str, tuple[Callable[..., Backbone], tuple[int, ...]]] = {
    "unet": (UNet, (64, 128, 256, 512, 1024, 2048)),
    "unetpp": (UNetPlusPlus, (64, 128, 256, 512, 1024)),
    "msunet": (MSUNet, (32, 64, 128, 256, 512)),
}
