"""CSAM's gates. Each maps pooled statistics to weights in (0, 1), in the precision of its parameters.

Shapes are those of one volume. A batch axis may come before them.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from csam_monai.networks.eager import is_capturing

# A slice gate that starts with unit variance drowns the skip connections in noise.
INITIAL_LOG_VARIANCE = -4.0


def _shared_mlp(width: int, hidden: int) -> nn.Sequential:
    first = nn.Linear(width, hidden)
    with torch.no_grad():
        # Pooled maxima are positive and alike, so a unit whose weights sum below zero would be dead from the start.
        first.weight *= first.weight.sum(1, keepdim=True).sign()
        first.bias.abs_()
    return nn.Sequential(first, nn.ReLU(), nn.Linear(hidden, width))


def resize_along_slices(values: Tensor, count: int) -> Tensor:
    """Linear interpolation of the last axis; the identity when its length is `count`."""
    if not torch.jit.is_scripting():
        if not is_capturing() and values.shape[-1] == count:  # a captured graph must take other counts too
            return values
    rows = F.interpolate(values.reshape(1, -1, values.shape[-1]), size=[count], mode="linear", align_corners=False)
    return rows.reshape(list(values.shape[:-1]) + [count])


class SemanticGate(nn.Module):
    """(2, C) maximum and mean -> sigmoid(MLP(max) + MLP(mean)), a weight per channel."""

    def __init__(self, channels: int, reduction: int) -> None:
        super().__init__()
        self.mlp = _shared_mlp(channels, max(channels // reduction, 2))

    def forward(self, pooled: Tensor) -> Tensor:
        return torch.sigmoid(self.mlp(pooled).sum(-2))


class PositionalGate(nn.Module):
    """(2, H, W) maximum and mean -> sigmoid(7x7 convolution), a weight per pixel."""

    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(2, 1, 7, padding=3)

    def forward(self, pooled: Tensor) -> Tensor:
        if pooled.device.type != "cpu" or pooled.dim() > 3:
            return torch.sigmoid(self.conv(pooled)).squeeze(-3)
        # One filter per map, then a sum: the same numbers, but oneDNN pads a lone output channel to a whole vector.
        maps = F.conv2d(pooled[None], self.conv.weight.transpose(0, 1), padding=3, groups=2)
        bias = self.conv.bias
        assert bias is not None
        return torch.sigmoid(maps.squeeze(0).sum(0) + bias)


class LowRankGaussian(nn.Module):
    """V -> z = mu + P e1 + sqrt(D) e2 while training or while `sampling` is set, and mu otherwise."""

    def __init__(self, size: int, rank: int) -> None:
        super().__init__()
        self.rank = rank
        self.sampling = False
        # Far past the sigmoid's saturation, this only keeps exp from overflowing into NaN gradients, in float16 too.
        self.log_variance_bound = 20.0
        self.mean = nn.Linear(size, size)
        self.factor = nn.Linear(size, size * rank)
        self.log_diagonal = nn.Linear(size, size)
        with torch.no_grad():
            self.log_diagonal.bias.fill_(INITIAL_LOG_VARIANCE)
            for parameter in (self.factor.weight, self.factor.bias, self.log_diagonal.weight):
                parameter *= 0.1

    def forward(self, v: Tensor) -> Tensor:
        if not (self.training or self.sampling):
            return self.mean(v)
        # The three layers as one, which a GPU runs in two thirds of the launches.
        weight = torch.cat([self.mean.weight, self.factor.weight, self.log_diagonal.weight])
        bias = torch.cat([self.mean.bias, self.factor.bias, self.log_diagonal.bias])
        size = v.shape[-1]
        mean, factor, log_diagonal = F.linear(v.reshape(-1, size), weight, bias).split(
            [size, size * self.rank, size], 1
        )
        factor = factor.unflatten(1, (size, self.rank))
        shared = torch.baddbmm(mean.unsqueeze(2), factor, torch.randn_like(factor[:, 0]).unsqueeze(2)).squeeze(2)
        deviation = torch.exp(0.5 * F.hardtanh(log_diagonal, -math.inf, self.log_variance_bound))
        return (shared + deviation * torch.randn_like(mean)).view_as(v)


class SliceGate(nn.Module):
    """(2, L) maximum and mean -> a weight per slice. Other slice counts are interpolated to `num_slices` and back."""

    def __init__(self, num_slices: int, uncertainty: bool, rank: int) -> None:
        super().__init__()
        self.num_slices = num_slices
        self.mlp = _shared_mlp(num_slices, 4 * num_slices)
        self.gaussian = LowRankGaussian(num_slices, rank) if uncertainty else nn.Identity()

    def forward(self, pooled: Tensor) -> Tensor:
        v = self.mlp(resize_along_slices(pooled, self.num_slices)).sum(-2)
        return resize_along_slices(torch.sigmoid(self.gaussian(v)), pooled.shape[-1])
