"""The paper's equations written literally, on a tuned module's weights: the tests' reference and the speed baseline."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


def max_by_axis(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    for axis in sorted(axes, reverse=True):
        x = x.max(axis).values
    return x


def csam(block: Any, f: Tensor, peak: Callable[[Tensor, tuple[int, ...]], Tensor] = max_by_axis) -> Tensor:
    """One volume (l, c, h, w), with l = num_slices. Each gate pools and multiplies the whole of it in turn."""
    if block.semantic is not None:
        mlp = block.semantic.mlp
        f = f * torch.sigmoid(mlp(peak(f, (0, 2, 3))) + mlp(f.mean((0, 2, 3))))[None, :, None, None]
    if block.positional is not None:
        f = f * torch.sigmoid(block.positional.conv(torch.stack([peak(f, (0, 1)), f.mean((0, 1))])[None]))
    if block.slice_gate is not None:
        mlp, gaussian = block.slice_gate.mlp, block.slice_gate.gaussian
        z = v = mlp(peak(f, (1, 2, 3))) + mlp(f.mean((1, 2, 3)))
        if hasattr(gaussian, "factor"):
            z = gaussian.mean(v)
            if block.training:
                factor, diagonal = gaussian.factor(v).view(len(f), -1), gaussian.log_diagonal(v).exp()
                z = z + factor @ torch.randn_like(factor[0]) + diagonal.sqrt() * torch.randn_like(z)
        f = f * torch.sigmoid(z)[:, None, None, None]
    return f


def unet(network: Any, volume: Tensor) -> Tensor:
    """The paper's U-Net with CSAM on one volume (l, c, h, w). `network` should hold contiguous weights."""

    def block(layers: Any, x: Tensor) -> Tensor:
        for conv in (layers[0], layers[2]):
            x = F.leaky_relu(F.instance_norm(F.conv2d(x, conv.weight, padding=1)), inplace=True)
        return x

    levels = [block(network.encoder.levels[0], volume)]
    for level in network.encoder.levels[1:]:
        levels.append(block(level[1], F.max_pool2d(levels[-1], 2)))
    skips = [csam(attention, level) for attention, level in zip(network.skip_attention, levels, strict=True)]
    x = skips.pop()
    for stage in network.decoder.stages:
        x = stage.up[1](F.interpolate(x, scale_factor=2, mode="bilinear"))
        x = block(stage.block, torch.cat([skips.pop(), x], 1))
    return network.heads[0](x)
