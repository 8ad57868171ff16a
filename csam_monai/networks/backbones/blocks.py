"""Parts that the backbones share. All build in two or three dimensions."""

from collections.abc import Callable, Sequence

from torch import Tensor, nn

from csam_monai.errors import choose
from csam_monai.networks.backbones.norm import NORMS


def layer(kind: str, dims: int) -> Callable[..., nn.Module]:
    """As MONAI's layer factories, which would cost whoever imports only our networks seconds."""
    return getattr(nn, f"{kind}{dims}d")


def conv(dims: int, in_channels: int, out_channels: int, kernel: int = 3, *, bias: bool = False) -> nn.Module:
    """Without bias by default, because a normalisation follows and would cancel it."""
    return layer("Conv", dims)(in_channels, out_channels, kernel, padding=kernel // 2, bias=bias)


def double_conv(dims: int, in_channels: int, out_channels: int, norm: str) -> nn.Sequential:
    norm_act = choose("norm", norm, NORMS)
    return nn.Sequential(
        conv(dims, in_channels, out_channels),
        norm_act(out_channels),
        conv(dims, out_channels, out_channels),
        norm_act(out_channels),
    )


def upsample(dims: int) -> nn.Module:
    return nn.Upsample(scale_factor=2.0, mode="bilinear" if dims == 2 else "trilinear")


class Encoder(nn.Module):
    """A block per level with max pooling between; returns every level's output, finest first."""

    def __init__(
        self, dims: int, in_channels: int, features: Sequence[int], block: Callable[[int, int], nn.Module]
    ) -> None:
        super().__init__()
        self.levels = nn.ModuleList([block(in_channels, features[0])])
        for finer, coarser in zip(features, features[1:], strict=False):
            self.levels.append(nn.Sequential(layer("MaxPool", dims)(2), block(finer, coarser)))

    def forward(self, x: Tensor) -> list[Tensor]:
        outputs = []
        for level in self.levels:
            x = level(x)
            outputs.append(x)
        return outputs


class Backbone(nn.Module):
    """An encoder, and a decoder that returns one feature map per head, the one for inference first."""

    encoder: nn.Module
    decoder: nn.Module
    head_channels: list[int]
