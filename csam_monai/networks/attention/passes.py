"""CSAM's three passes over the features, with backward passes that share one gradient buffer.

Features are a matrix of slices by positions, in whatever order they lie in memory. Each pooling pass also returns the
features themselves. That chains the three in the graph, so each backward pass adds to the buffer that `Scale` made
instead of allocating its own. Work goes block by block, so that temporaries stay in the processor's cache.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

BLOCK_BYTES = 1 << 21
SHORT_ROW = 1 << 16  # below this, a call per slice costs more than a second pass


def _blocks(features: Tensor) -> list[slice]:
    step = max(1, BLOCK_BYTES // (features.shape[1] * features.element_size()))
    return [slice(start, start + step) for start in range(0, len(features), step)]


def _scaled(rows: Tensor, gate: Tensor, weights: Tensor, out: Tensor) -> Tensor:
    if rows.shape[1] < SHORT_ROW:
        return torch.mul(rows, gate, out=out).mul_(weights[:, None])
    zero = rows.new_zeros(())
    for row, weight, target in zip(rows, weights.tolist(), out, strict=True):
        torch.addcmul(zero, row, gate, value=weight, out=target)  # both products in one pass
    return out


class PoolOverSlices(torch.autograd.Function):
    """(L, N) -> the features, and their maximum and sum over L."""

    @staticmethod
    def forward(ctx: Any, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        ctx.save_for_backward(features)
        peak = features[0].clone()
        for row in features[1:]:
            torch.maximum(peak, row, out=peak)
        return features.view_as(features), peak, features.new_ones(len(features)) @ features

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor, grad_peak: Tensor, grad_sum: Tensor) -> Tensor:
        (features,) = ctx.saved_tensors
        # Only the few positions that won a later maximum have a gradient, so only they need their slice found.
        positions = grad_peak.nonzero()[:, 0]
        winners = features.index_select(1, positions).max(0).indices
        grad += grad_sum
        grad[winners, positions] += grad_peak[positions]
        return grad


class PoolEachSlice(torch.autograd.Function):
    """(L, N), a gate (N) and a divisor of N -> the features, and each gated slice's maximum and mean."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, gate: Tensor, parts: int) -> tuple[Tensor, Tensor, Tensor]:
        peaks, sums = [], []
        for block in _blocks(features):
            gated = (features[block] * gate).unflatten(1, (parts, -1))
            peaks.append(gated.amax(2))
            sums.append(gated.sum(2))
        peak, part = torch.cat(peaks).max(1)
        ctx.save_for_backward(features, gate, part)
        ctx.parts = parts
        precise = torch.promote_types(features.dtype, torch.float32)
        return features.view_as(features), peak, torch.cat(sums).sum(1, dtype=precise) / len(gate)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor, grad_peak: Tensor, grad_mean: Tensor) -> tuple[Tensor, Tensor, None]:
        features, gate, part = ctx.saved_tensors
        share = (grad_mean / len(gate)).to(features.dtype)
        grad.addcmul_(share[:, None], gate)
        grad_gate = share @ features
        rows = torch.arange(len(features))
        winning_parts = features.unflatten(1, (ctx.parts, -1))[rows, part] * gate.view(ctx.parts, -1)[part]
        positions = part * winning_parts.shape[1] + winning_parts.argmax(1)
        grad[rows, positions] += grad_peak * gate[positions]
        grad_gate.index_add_(0, positions, grad_peak * features[rows, positions])
        return grad, grad_gate, None


class Scale(torch.autograd.Function):
    """(L, N) times a gate (N) times a weight per slice (L)."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, gate: Tensor, weights: Tensor) -> Tensor:
        ctx.save_for_backward(features, gate, weights)
        return _scaled(features, gate, weights, torch.empty_like(features))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features, gate, weights = ctx.saved_tensors
        grad_features, grad_gate = torch.empty_like(features), torch.zeros_like(gate)
        grad_weights = torch.empty_like(weights)
        for block in _blocks(features):
            product = torch.mul(grad[block], features[block], out=grad_features[block])
            for row, weight in zip(product, weights[block].tolist(), strict=True):
                grad_gate.add_(row, alpha=weight)
            grad_weights[block] = product @ gate if gate.element_size() > 2 else product.mul_(gate).sum(1)
            _scaled(grad[block], gate, weights[block], product)
        return grad_features, grad_gate, grad_weights
