"""CSAM's pooling on any device."""

from typing import Any

import torch
from torch import Tensor

from csam_monai.networks.eager import is_capturing, is_transformed, needs_plain_backward, plain_backward


def _pool_rows(rows: Tensor) -> Tensor:
    """(1 or 2, ..., N) -> (2, ...): the maxima of the first entry's rows, and the means of the last entry's."""
    # `max` gives the whole gradient to one winner, as the CPU's passes do; `amax` would share it among equals.
    return torch.stack([rows[0].max(-1).values, rows[-1].mean(-1)])


class _PoolRows(torch.autograd.Function):
    """`_pool_rows` in half of autograd's launches, with one buffer each way."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor) -> Tensor:
        shape = rows.shape[1:-1]
        pooled, ctx.winners = rows.new_empty(2, *shape), rows.new_empty(shape, dtype=torch.long)
        torch.max(rows[0], -1, out=(pooled[0], ctx.winners))
        torch.mean(rows[-1], -1, out=pooled[1])
        ctx.save_for_backward(rows)
        return pooled

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        (rows,) = ctx.saved_tensors
        if needs_plain_backward(grad):
            return plain_backward(_pool_rows, [rows], [grad])[0]
        grad_maxima, grad_means = grad.unsqueeze(-1)
        result = torch.empty_like(rows) if len(rows) == 1 else torch.zeros_like(rows)
        torch.div(grad_means.expand(rows.shape[1:]), rows.shape[-1], out=result[-1])
        result[0].scatter_add_(-1, ctx.winners.unsqueeze(-1), grad_maxima)
        return result


@torch.jit.unused
def _pool_for_gradients(x: Tensor, axis: int, over: list[int]) -> Tensor:
    rows = x.movedim([axis, *over], [0, *range(-len(over), 0)]).flatten(-len(over))
    pooled = _pool_rows(rows) if is_transformed() else _PoolRows.apply(rows)
    return pooled.movedim(0, axis + len(over))


def _pool(x: Tensor, axis: int, over: list[int]) -> Tensor:
    """The maximum of the first entry along `axis` and the mean of the last, stacked there. Axes count from the end."""
    if not torch.jit.is_scripting():
        if x.requires_grad and not is_capturing():
            return _pool_for_gradients(x, axis, over)
    return torch.stack([x.select(axis, 0).amax(over), x.select(axis, -1).mean(over)], axis + len(over))


def pool_features(features: Tensor, over: list[int]) -> Tensor:
    """(..., L, C, H, W) -> (..., 2, the axes that are left): the maximum and the mean."""
    return _pool(features.unsqueeze(-5), -5, over)


def pool_maps(maps: Tensor, over: list[int]) -> Tensor:
    """(..., 2, L, H, W) -> (..., 2, the axes that are left): the maximum of the maxima and the mean of the means."""
    return _pool(maps, -4, over)
