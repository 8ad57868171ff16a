"""SATr, the slice attention transformer. A reconstruction."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class SATr(nn.Module):
    """(B, L, C, H, W) -> the same, with each slice in turn as the key slice.

    Queries and keys come from the joined tokens of its neighbours, values from its own tokens plus an embedding of all
    those slices. Neighbours beyond the ends of the stack are zero.
    """

    def __init__(
        self, channels: int, num_slices: int, *, neighbours: int = 3, grid: int = 16, heads: int = 6, width: int = 384
    ) -> None:
        super().__init__()
        self.neighbours, self.grid, self.heads = neighbours, grid, heads
        self.query = nn.Linear(2 * neighbours * channels, width)
        self.key = nn.Linear(2 * neighbours * channels, width, bias=False)
        self.own = nn.Linear(channels, width)
        self.all_slices = nn.Linear((2 * neighbours + 1) * channels, width, bias=False)
        self.mlp = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))
        self.project = nn.Linear(width, channels)

    def _by_head(self, tokens: Tensor) -> Tensor:
        return tokens.unflatten(2, (self.heads, -1)).transpose(1, 2)

    def _refine(self, x: Tensor) -> Tensor:
        own = F.adaptive_avg_pool2d(x, (self.grid, self.grid)).flatten(2).transpose(1, 2)
        padded = F.pad(own, [0, 0, 0, 0, self.neighbours, self.neighbours])
        shifted = [padded[offset : offset + x.shape[0]] for offset in range(2 * self.neighbours + 1)]
        context = torch.cat(shifted[: self.neighbours] + shifted[self.neighbours + 1 :], 2)
        value = self.own(own) + self.all_slices(torch.cat(shifted, 2))
        attended = F.scaled_dot_product_attention(
            self._by_head(self.query(context)), self._by_head(self.key(context)), self._by_head(value)
        )
        tokens = value + attended.transpose(1, 2).flatten(2)
        maps = self.project(tokens + self.mlp(tokens)).transpose(1, 2).unflatten(2, (self.grid, self.grid))
        return x + F.interpolate(maps, size=[x.shape[2], x.shape[3]], mode="bilinear")

    def forward(self, x: Tensor) -> Tensor:
        return torch.stack([self._refine(volume) for volume in x.unbind(0)])
