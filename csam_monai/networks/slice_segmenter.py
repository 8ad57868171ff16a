"""2D and 2.5D segmentation: a 2D backbone whose batch is a volume's slices, with attention across them."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from csam_monai.errors import choose
from csam_monai.networks.attention import ATTENTIONS
from csam_monai.networks.backbones import BACKBONES
from csam_monai.networks.base import Network, check_size
from csam_monai.networks.eager import is_capturing
from csam_monai.networks.patches import fold, unfold
from csam_monai.networks.shared_pass import shared_by


def _by_volume(slices: Tensor, volumes: int) -> Tensor:
    """(B L, ...) -> (B, L, ...)."""
    return slices.unsqueeze(0) if volumes == 1 else slices.unflatten(0, (volumes, -1))


class SliceSegmenter(Network):
    """A 2D backbone with cross-slice attention: (B, C, H, W, L) -> logits (B, K, H, W, L), for any L.

    Volumes never mix. On a CPU they pass one at a time, which suits its cache. On other devices they share one pass,
    and stay apart in attention and normalisation.

    Args:
        num_slices: the usual L, which sizes the attention blocks.
        backbone: `unet`, `unetpp` or `msunet`.
        attention: `csam`, `none`, `cat`, `gt`, `sa` or `satr`.
        features: channels per level. The default is the paper's for the backbone.
        patch: the side of the squares of pixels that are folded into channels before the backbone.
        backbone_options, attention_options: keyword arguments of those two.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        num_slices: int = 20,
        backbone: str = "unet",
        attention: str = "csam",
        features: Sequence[int] | None = None,
        *,
        patch: int = 1,
        backbone_options: Mapping[str, Any] | None = None,
        attention_options: Mapping[str, Any] | None = None,
        strict_weights: bool = False,
    ) -> None:
        super().__init__(strict_weights)
        build_backbone, paper_features = choose("backbone", backbone, BACKBONES)
        placement = choose("attention", attention, ATTENTIONS)
        features = features or paper_features
        self.in_channels, self.patch = in_channels, patch
        self.size_multiple = patch * 2 ** (len(features) - 1)

        def block(channels: int, wanted: bool) -> nn.Module:
            return placement.build(channels, num_slices, **(attention_options or {})) if wanted else nn.Identity()

        body = build_backbone(2, in_channels * patch**2, features, **(backbone_options or {}))
        self.encoder, self.decoder = body.encoder, body.decoder
        self.heads = nn.ModuleList(nn.Conv2d(channels, out_channels * patch**2, 1) for channels in body.head_channels)
        attended = range(len(features))[placement.levels]
        self.skip_attention = nn.ModuleList(block(width, level in attended) for level, width in enumerate(features))
        self.output_attention = block(features[0], placement.after_decoder)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def encode(self, volume: Tensor) -> list[Tensor]:
        """(C, H, W, L) -> the encoder's unrefined features, each (L, c, h, w)."""
        return self._encode(volume.unsqueeze(0))

    def decode(self, levels: list[Tensor], every_head: bool = False) -> list[Tensor]:
        """One volume's features -> logits (K, h, w, L) of the inference head, then of the others if asked."""
        return [logits.squeeze(0) for logits in self._decode(levels, 1, every_head)]

    def _encode(self, x: Tensor) -> list[Tensor]:
        slices = fold(x.permute(0, 4, 1, 2, 3).flatten(0, 1), self.patch)
        return self.encoder(slices.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2))

    def _decode(self, levels: list[Tensor], volumes: int, every_head: bool) -> list[Tensor]:
        skips = [
            attend(_by_volume(levels[index], volumes)).flatten(0, 1) for index, attend in enumerate(self.skip_attention)
        ]
        maps = self.decoder(skips)
        maps[0] = self.output_attention(_by_volume(maps[0], volumes)).flatten(0, 1)
        logits = []
        for index, head in enumerate(self.heads):
            if index == 0 or every_head:
                logits.append(_by_volume(unfold(head(maps[index]), self.patch), volumes).permute(0, 2, 3, 4, 1))
        return logits

    @torch.jit.unused
    def _shares_a_pass(self, x: Tensor) -> bool:
        if x.device.type == "cpu" or is_capturing() or len(x) == 1:
            return False
        # torch's batch norm would take its statistics from all the volumes together.
        norms = (layer for layer in self.modules() if isinstance(layer, nn.modules.batchnorm._BatchNorm))
        return not any(norm.training or norm.running_mean is None for norm in norms)

    @torch.jit.unused
    def _in_one_pass(self, x: Tensor, every_head: bool) -> list[Tensor]:
        with shared_by(len(x)):
            return self._decode(self._encode(x), len(x), every_head)

    def forward(self, x: Tensor) -> Tensor:
        check_size(x, self.in_channels, self.size_multiple)
        if not torch.jit.is_scripting():
            if self._shares_a_pass(x):
                return self._in_one_pass(x, every_head=False)[0].contiguous()
        return torch.stack([self.decode(self.encode(volume))[0] for volume in x.unbind(0)])

    def training_outputs(self, x: Tensor) -> list[Tensor]:
        """Logits of every head, for a loss that supervises them all. The first is what `forward` returns."""
        check_size(x, self.in_channels, self.size_multiple)
        if self._shares_a_pass(x):
            return self._in_one_pass(x, every_head=True)
        volumes = [self.decode(self.encode(volume), every_head=True) for volume in x]
        return [torch.stack(head) if len(head) > 1 else head[0][None] for head in zip(*volumes, strict=True)]
