"""CSAM's three passes over features (L, C, H, W) on a CPU, with one buffer forwards and one backwards.

Each pass hands the features on to the next. That chains the three in the graph, so each backward pass works in the
buffer that the last pass made for its gradient. Work goes block by block, so that a block is fetched from memory once.

A backward pass that is itself differentiated uses plain operations instead. Those start again from the block's own
input, so that nothing but the next pass ever sends a gradient to the features that are handed on.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from csam_monai.networks.attention.pooling import pool_features
from csam_monai.networks.eager import needs_plain_backward, plain_backward

BLOCK_BYTES = 1 << 23
LARGE_BYTES = 1 << 22
CACHE_LINE = 64


def _buffer_like(features: Tensor) -> Tensor:
    """NumPy asks the system for huge pages. Faulting in torch's small ones takes longer than all three passes."""
    if features.nbytes < LARGE_BYTES:
        return torch.empty_like(features)
    memory = torch.from_numpy(np.empty(features.nbytes + CACHE_LINE, np.uint8))
    start = -memory.data_ptr() % CACHE_LINE // features.element_size()
    strides = torch.empty_like(features, device="meta").stride()
    return features.new_empty(0).set_(memory.untyped_storage(), start, features.shape, strides)


def _blocks(*tensors: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """The same few slices of each tensor at a time; the first one sets how many."""
    step = max(1, BLOCK_BYTES * len(tensors[0]) // tensors[0].nbytes)
    if step >= len(tensors[0]):
        return iter([tensors])
    return zip(*(tensor.split(step) for tensor in tensors), strict=True)


# Over channels-last memory, pooling is vectorised and reductions are not; over contiguous memory it is the reverse.
def _row_maxima(block: Tensor) -> Tensor:
    return F.max_pool2d(block, (1, block.shape[3])) if block.stride(1) == 1 else block.amax(3, keepdim=True)


def _row_means(block: Tensor) -> Tensor:
    return F.avg_pool2d(block, (1, block.shape[3])) if block.stride(1) == 1 else block.mean(3, keepdim=True)


def _channel_maxima(block: Tensor) -> Tensor:
    if block.dtype != torch.bfloat16:
        return block.amax(1)
    # Integers compare far faster. Read as integers, positive floats keep their order and negative ones reverse it.
    bits = block.view(torch.int16)
    highest = bits.amax(1)
    if highest.min() < 0:
        highest = torch.where(highest < 0, bits.amin(1), highest)
    return highest.view(block.dtype)


def _at_pixels(features: Tensor, slices: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Every channel at N pixels: (N, C)."""
    by_pixel = features.movedim(1, 3)
    if not by_pixel.is_contiguous():
        return by_pixel[slices, rows, columns]
    _, height, width, _ = by_pixel.shape
    return by_pixel.flatten(0, 2).index_select(0, (slices * height + rows) * width + columns)


def _by_channel(rows: list[Tensor], dtype: torch.dtype) -> Tensor:
    """Blocks of pooled rows (l, C, H, 1) -> (L x H, C)."""
    return torch.cat([block.permute(0, 2, 3, 1) for block in rows]).flatten(0, 2).to(dtype)


def _pool_plainly(features: Tensor) -> Tensor:
    return pool_features(features, [-4, -2, -1])


def _gate_plainly(features: Tensor, gate: Tensor) -> tuple[Tensor, Tensor]:
    gated = features * gate.to(features.dtype)[:, None, None]
    return gated, pool_features(gated, [-3]).to(gate.dtype)


class PoolChannels(torch.autograd.Function):
    """The features -> the same, and (2, C): each channel's maximum and mean, in `dtype`."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        pooled = [(_row_maxima(block), _row_means(block)) for (block,) in _blocks(features)]
        maxima, means = (_by_channel(list(rows), dtype) for rows in zip(*pooled, strict=True))
        ctx.save_for_backward(features, maxima)
        return features.view_as(features), torch.stack([maxima.amax(0), means.mean(0)])

    @staticmethod
    def backward(ctx: Any, grad: Tensor, grad_pooled: Tensor) -> tuple[Tensor, None]:
        features, maxima = ctx.saved_tensors
        if needs_plain_backward(grad, grad_pooled):
            return grad + plain_backward(_pool_plainly, [features], [grad_pooled.to(grad.dtype)])[0], None
        grad_peak, grad_mean = grad_pooled.to(grad.dtype)
        grad.add_(grad_mean[:, None, None], alpha=len(grad_mean) / grad.numel())
        winners, height = maxima.max(0).indices, features.shape[2]
        row = winners // height, torch.arange(len(winners)), winners % height
        return grad.index_put_((*row, features[row].argmax(1)), grad_peak, accumulate=True), None


class GateChannels(torch.autograd.Function):
    """The features and a gate (C) -> their product, and its maximum and mean over channels (2, L, H, W).

    The gradient goes to `handed_on`, which holds the same values as `features`.
    """

    @staticmethod
    def forward(ctx: Any, handed_on: Tensor, gate: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        factor = gate.to(features.dtype)[:, None, None]
        ctx.save_for_backward(features, gate)
        gated = _buffer_like(features)
        peaks, totals = [], []
        for block, into in _blocks(features, gated):
            peaks.append(_channel_maxima(torch.mul(block, factor, out=into)))
            totals.append(into.sum(1))
        maps = torch.stack([torch.cat(peaks), torch.cat(totals)]).to(gate.dtype)
        maps[1].div_(len(gate))
        return gated, maps

    @staticmethod
    def backward(ctx: Any, grad: Tensor, grad_maps: Tensor) -> tuple[Tensor | None, ...]:
        features, gate = ctx.saved_tensors
        if needs_plain_backward(grad, grad_maps):
            return *plain_backward(_gate_plainly, [features, gate], [grad, grad_maps]), None
        factor, (grad_peak, grad_mean) = gate.to(features.dtype)[:, None, None], grad_maps
        # Only the pixels that won a later maximum have a gradient, so only they need their channel found.
        pixels = grad_peak.nonzero(as_tuple=True)
        channels = _at_pixels(features, *pixels).mul_(factor.view(-1)).max(1).indices
        grad.movedim(1, 3)[*pixels, channels] += grad_peak[pixels].to(grad.dtype)
        rows, share = [], (grad_mean / len(factor)).to(grad.dtype).unsqueeze(1)
        scratch = _buffer_like(next(_blocks(features))[0])
        for block, grad_block, block_share in _blocks(features, grad, share):
            rows.append(_row_means(torch.mul(grad_block.add_(block_share), block, out=scratch[: len(block)])))
            grad_block.mul_(factor)
        return grad, _by_channel(rows, grad_mean.dtype).sum(0) * features.shape[3], None


class GatePixels(torch.autograd.Function):
    """Multiplies `GateChannels`' product by weights (L, H, W) in place. The backward pass remakes that product."""

    @staticmethod
    def forward(ctx: Any, gated: Tensor, weights: Tensor, features: Tensor, gate: Tensor) -> Tensor:
        ctx.save_for_backward(weights, features, gate)
        ctx.mark_dirty(gated)
        return gated.mul_(weights.to(gated.dtype).unsqueeze(1))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None, None]:
        weights, features, gate = ctx.saved_tensors
        factor, gate = weights.to(grad.dtype).unsqueeze(1), gate.to(grad.dtype)[:, None, None]
        if needs_plain_backward(grad):
            return grad * factor, (grad * features * gate).sum(1), None, None
        grad_gated, grad_weights = _buffer_like(features), torch.empty_like(factor)
        for block, grad_block, scale, into, into_weights in _blocks(features, grad, factor, grad_gated, grad_weights):
            torch.sum(torch.mul(grad_block, block, out=into).mul_(gate), 1, keepdim=True, out=into_weights)
            torch.mul(grad_block, scale, out=into)
        return grad_gated, grad_weights.squeeze(1), None, None
