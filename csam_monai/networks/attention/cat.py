"""CAT, the cross-slice attention transformer, and GT, reconstructed as one single-head CAT block."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from csam_monai.networks.attention.gates import resize_along_slices


def sine_positions(count: int, channels: int) -> Tensor:
    """The transformer's sine-cosine code, (count, channels)."""
    index = torch.arange(channels)
    angles = torch.arange(count)[:, None] / 10000 ** (2 * (index // 2) / channels)
    return torch.where(index % 2 == 0, angles.sin(), angles.cos())


class CrossSliceBlock(nn.Module):
    """Y = LN(X + GELU(conv(heads))), out = LN(Y + GELU(conv(Y))), on one volume (L, C, H, W).

    Layer norm takes its statistics from the whole volume. Its gain is per channel, not per element as in the original,
    so that any size of volume works.
    """

    def __init__(self, channels: int, heads: int, pool: int) -> None:
        super().__init__()
        self.heads, self.pool = heads, pool
        self.query, self.key, self.value = (nn.Conv2d(channels, heads * channels, 1, bias=False) for _ in range(3))
        self.merge = nn.Conv2d(heads * channels, channels, 1)
        self.feed_forward = nn.Conv2d(channels, channels, 1)
        self.gain = nn.Parameter(torch.ones(2, channels, 1, 1))
        self.shift = nn.Parameter(torch.zeros(2, channels, 1, 1))

    def _by_head(self, x: Tensor) -> Tensor:
        return x.permute(0, 2, 3, 1).unflatten(3, (self.heads, -1)).permute(3, 0, 1, 2, 4).flatten(2)

    def _normalise(self, x: Tensor, index: int) -> Tensor:
        centred = x - x.mean()
        wide = centred.float() if x.dtype == torch.float16 else centred  # squares overflow float16
        scale = torch.rsqrt((wide * wide).mean() + 1e-5)
        return torch.addcmul(self.shift[index].to(x.dtype), centred, (self.gain[index] * scale).to(x.dtype))

    def forward(self, x: Tensor) -> Tensor:
        pooled = F.avg_pool2d(x, self.pool, ceil_mode=True)
        query, key = self._by_head(self.query(pooled)), self._by_head(self.key(pooled))
        weights = torch.softmax((query / query.shape[2] ** 0.5) @ key.transpose(1, 2), 2)
        mixed = (weights @ self._by_head(self.value(x))).unflatten(2, (x.shape[2], x.shape[3], -1))
        mixed = mixed.permute(1, 2, 3, 0, 4).flatten(3).permute(0, 3, 1, 2)
        y = self._normalise(x + F.gelu(self.merge(mixed)), 0)
        return self._normalise(y + F.gelu(self.feed_forward(y)), 1)


class CAT(nn.Module):
    """(B, L, C, H, W) -> the same. The position table is interpolated for other slice counts."""

    def __init__(
        self, channels: int, num_slices: int, *, blocks: int = 2, heads: int = 3, pool: int = 4, learned: bool = True
    ) -> None:
        super().__init__()
        table = sine_positions(num_slices, channels).T.contiguous()
        if learned:
            self.positions = nn.Parameter(table)
        else:
            self.register_buffer("positions", table)
        self.blocks = nn.Sequential(*(CrossSliceBlock(channels, heads, pool) for _ in range(blocks)))

    def forward(self, x: Tensor) -> Tensor:
        positions = resize_along_slices(self.positions, x.shape[1]).t()[:, :, None, None].to(x.dtype)
        return torch.stack([self.blocks(volume + positions) for volume in x.unbind(0)])


class GT(CAT):
    def __init__(self, channels: int, num_slices: int) -> None:
        super().__init__(channels, num_slices, blocks=1, heads=1, learned=False)
