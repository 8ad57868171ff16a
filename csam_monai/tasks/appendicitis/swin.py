"""timm's Swin as a per-slice feature extractor that is fast on a CPU and fits a whole scan in memory."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from timm.models.swin_transformer import SwinTransformer, window_partition
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from csam_monai.networks.eager import is_capturing, is_transformed

RECOMPUTED_STEPS = 13  # of Swin-Tiny's 16 blocks and mergings: all but the last stage
# What a block keeps for the backward pass, as a multiple of its input in float32, with room to spare.
KEPT_PER_BLOCK = 32


class _Reorder(torch.autograd.Function):
    """A permutation of tokens. Its gradient is the inverse permutation, where autograd would scatter into zeros."""

    @staticmethod
    def forward(ctx: Any, tokens: Tensor, order: Tensor, inverse: Tensor) -> Tensor:
        ctx.inverse = inverse
        return tokens.index_select(0, order)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return grad.index_select(0, ctx.inverse), None, None


def _reorder(tokens: Tensor, order: Tensor, inverse: Tensor) -> Tensor:
    return tokens.index_select(0, order) if is_transformed() else _Reorder.apply(tokens, order, inverse)


def _free_bytes(device: torch.device) -> int:
    """On a GPU: what the driver has left, and what torch holds unused."""
    held = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + held


class SliceSwin(nn.Module):
    """Grey slices (N, 1, H, W) in [0, 1] -> features (N, F). `swin` is timm's module, with timm's keys.

    Slices pass in chunks that fit the cache. While training, the early blocks, which hold most of the activations,
    are recomputed in the backward pass, unless a GPU has the memory to keep them.
    """

    def __init__(
        self, options: Mapping[str, Any], mean: Sequence[float], std: Sequence[float], chunk_size: int
    ) -> None:
        super().__init__()
        self.swin = SwinTransformer(num_classes=0, **options)  # the defaults are Swin-Tiny's
        self.num_features, self.chunk_size = self.swin.num_features, chunk_size
        self.image_size = list(self.swin.patch_embed.img_size)  # type: ignore[arg-type]
        self.mean: Tensor
        self.std: Tensor
        self.register_buffer("mean", torch.tensor(mean).view(3, 1, 1))
        self.register_buffer("std", torch.tensor(std).view(3, 1, 1))

    def forward(self, slices: Tensor) -> Tensor:
        if torch.jit.is_scripting():
            return self.swin((slices - self.mean) / self.std)
        else:
            if is_capturing():
                return self.swin((slices - self.mean) / self.std)
            chunk = self.chunk_size * (1 if slices.device.type == "cpu" else 16)
            recompute = self._must_recompute(slices)
            return torch.cat([self._features(part, recompute) for part in slices.split(chunk)])

    @torch.jit.unused
    def _must_recompute(self, slices: Tensor) -> bool:
        if not torch.is_grad_enabled() or is_transformed():  # torch.func cannot recompute
            return False
        if slices.device.type != "cuda":
            return True
        stages: Any = self.swin.layers
        inputs = sum(math.prod(block.input_resolution) * block.dim for stage in stages for block in stage.blocks)
        return len(slices) * inputs * KEPT_PER_BLOCK * torch.float32.itemsize > _free_bytes(slices.device)

    @torch.jit.unused
    def _features(self, slices: Tensor, recompute: bool) -> Tensor:
        stages: Any = self.swin.layers
        steps = [step for stage in stages for step in (stage.downsample, *stage.blocks)]
        if not recompute:
            return self._late(self._early(slices, steps), [])
        early = checkpoint(self._early, slices, steps[:RECOMPUTED_STEPS], use_reentrant=False)
        return self._late(early, steps[RECOMPUTED_STEPS:])

    def _early(self, slices: Tensor, steps: Sequence[Any]) -> Tensor:
        images = ((slices - self.mean) / self.std).movedim(1, 3).contiguous().movedim(3, 1)
        return _run(steps, self.swin.patch_embed(images))

    def _late(self, x: Tensor, steps: Sequence[Any]) -> Tensor:
        return self.swin.norm(_run(steps, x)).mean((1, 2), dtype=self.mean.dtype)


def _run(steps: Sequence[Any], x: Tensor) -> Tensor:
    for step in steps:
        window = getattr(step, "window_size", None)
        whole_windows = window and x.shape[1] % window[0] == 0 and x.shape[2] % window[1] == 0
        x = _block(step, x) if whole_windows else step(x)
    return x


def _block(block: Any, x: Tensor) -> Tensor:
    """timm's block, with its roll, pad and partition copies merged into one reordering each way."""
    attention, (count, _, _, channels) = block.attn, x.shape
    places = torch.arange(x.numel() // channels, device=x.device).view(*x.shape[:3], 1)
    order = window_partition(places.roll([-step for step in block.shift_size], (1, 2)), block.window_size).flatten()
    inverse = torch.empty_like(order).scatter_(0, order, places.flatten())
    tokens = _reorder(block.norm1(x).view(-1, channels), order, inverse)
    query, key, value = (
        attention.qkv(tokens)
        .view(-1, block.window_area, 3, attention.num_heads, channels // attention.num_heads)
        .unbind(2)
    )
    query, key, value = (part.transpose(1, 2) for part in (query, key, value))
    bias = attention._get_rel_pos_bias().to(query.dtype)
    if block.attn_mask is not None:
        bias = bias + block.attn_mask[:, None].to(query.dtype)
    # The CPU's fused kernel has no gradient for the bias, and no fused kernel has second or forward derivatives.
    if is_transformed() or (bias.requires_grad and x.device.type == "cpu"):
        scores = (query @ key.transpose(2, 3)).unflatten(0, (count, -1))
        mixed = torch.add(bias, scores, alpha=attention.scale).softmax(4).flatten(0, 1) @ value
    else:
        mixed = F.scaled_dot_product_attention(
            query, key, value, bias.repeat(count, 1, 1, 1) if len(bias) > 1 else bias
        )
    update = _reorder(attention.proj(mixed.transpose(1, 2).reshape(-1, channels)), inverse, order)
    x = x + block.drop_path1(update.view_as(x))
    return x + block.drop_path2(block.mlp(block.norm2(x)))
