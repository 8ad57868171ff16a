"""VT-UNet, reconstructed from MONAI's 3D Swin parts. Tokens are (B, L, H, W, C)."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from monai.networks.blocks import MLPBlock
from monai.networks.nets.swin_unetr import WindowAttention, compute_mask, window_partition, window_reverse
from torch import Tensor, nn

from csam_monai.networks.attention.cat import sine_positions

PATCH, WINDOW, HEAD_WIDTH, SELF_SHARE = 4, 7, 16, 0.7
KeysValues = tuple[Tensor, Tensor]


class Block(nn.Module):
    """A Swin block. Given the matching encoder block's keys and values, it blends in attention on those."""

    def __init__(self, width: int, size: Sequence[int], shifted: bool) -> None:
        super().__init__()
        self.size = list(size)
        self.window = [min(WINDOW, side) for side in size]
        self.shift = [WINDOW // 2 if shifted and side > WINDOW else 0 for side in size]
        self.padded = [-(-side // window) * window for side, window in zip(size, self.window, strict=True)]
        self.norm, self.mlp = nn.LayerNorm(width), nn.Sequential(nn.LayerNorm(width), MLPBlock(width, 4 * width))
        self.attention = WindowAttention(width, max(width // HEAD_WIDTH, 1), self.window, qkv_bias=True)
        self.mask: Tensor
        mask = compute_mask(self.padded, self.window, self.shift, "cpu")[:, None] if any(self.shift) else torch.zeros(1)
        self.register_buffer("mask", mask, persistent=False)

    def forward(self, x: Tensor, encoder: KeysValues | None = None) -> tuple[Tensor, KeysValues]:
        attention: Any = self.attention
        padding = [n for side, full in zip(self.size[::-1], self.padded[::-1], strict=True) for n in (0, full - side)]
        y = F.pad(self.norm(x), [0, 0, *padding]).roll([-step for step in self.shift], (1, 2, 3))
        query, key, value = (
            attention.qkv(window_partition(y, self.window))
            .unflatten(2, (3, attention.num_heads, -1))
            .permute(2, 0, 3, 1, 4)
        )
        bias = attention.relative_position_bias_table[attention.relative_position_index].permute(2, 0, 1) + self.mask
        y = F.scaled_dot_product_attention(query, key, value, bias.to(query.dtype))
        if encoder is not None:
            y = SELF_SHARE * y + (1 - SELF_SHARE) * F.scaled_dot_product_attention(
                query, *encoder, bias.to(query.dtype)
            )
        y = window_reverse(attention.proj(y.transpose(1, 2).flatten(2)), self.window, [1, *self.padded])
        x = x + y.roll(self.shift, (1, 2, 3))[:, : self.size[0], : self.size[1], : self.size[2]]
        x = x + self.mlp(x)
        if encoder is not None:
            x = x + sine_positions(self.size[0] * self.size[1] * self.size[2], x.shape[4]).view_as(x).to(x)
        return x, (key, value)


def _on_tokens(layer: nn.Module, tokens: Tensor) -> Tensor:
    return layer(tokens.permute(0, 4, 1, 2, 3)).permute(0, 2, 3, 4, 1)


class VTUNet(nn.Module):
    """One volume (1, C, L, H, W) of the given `size`. Patches merge in plane only."""

    def __init__(self, in_channels: int, out_channels: int, size: Sequence[int], width: int = 48) -> None:
        super().__init__()
        widths = [width * 2**level for level in range(4)]

        def stage(level: int, depth: int) -> nn.ModuleList:
            tokens = size[0] // PATCH, size[1] // PATCH >> level, size[2] // PATCH >> level
            return nn.ModuleList(Block(widths[level], tokens, shifted=index % 2 == 1) for index in range(depth))

        self.embed = nn.Conv3d(in_channels, width, PATCH, stride=PATCH)
        self.encoder, self.decoder = (nn.ModuleList(stage(level, 2) for level in range(3)) for _ in range(2))
        self.bottleneck = stage(3, 1)[0]
        self.merge = nn.ModuleList(nn.Conv3d(w, 2 * w, (1, 2, 2), stride=(1, 2, 2)) for w in widths[:3])
        self.expand = nn.ModuleList(nn.ConvTranspose3d(2 * w, w, (1, 2, 2), stride=(1, 2, 2)) for w in widths[:3])
        self.join = nn.ModuleList(nn.Linear(2 * w, w) for w in widths[:3])
        self.norm, self.head = nn.LayerNorm(width), nn.ConvTranspose3d(width, out_channels, PATCH, stride=PATCH)

    def forward(self, x: Tensor) -> Tensor:
        x = self.embed(x).permute(0, 2, 3, 4, 1)
        skips, memories = [], []
        for level in range(3):
            for block in self.encoder[level].children():
                x, memory = block(x)
                memories.append(memory)
            skips.append(x)
            x = _on_tokens(self.merge[level], x)
        x, _ = self.bottleneck(x)
        for level in (2, 1, 0):
            x = self.join[level](torch.cat([skips[level], _on_tokens(self.expand[level], x)], 4))
            for index, block in enumerate(self.decoder[level].children()):
                x, _ = block(x, memories[2 * level + index])
        return self.head(self.norm(x).permute(0, 4, 1, 2, 3))
