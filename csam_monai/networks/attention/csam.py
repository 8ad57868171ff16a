"""The cross-slice attention module of Hung et al., WACV 2024 (arXiv:2311.04942)."""

from typing import Any

import torch
from torch import Tensor, nn

from csam_monai.networks.attention.gates import PositionalGate, SemanticGate, SliceGate
from csam_monai.networks.attention.passes import GateChannels, GatePixels, PoolChannels
from csam_monai.networks.attention.pooling import pool_features, pool_maps
from csam_monai.networks.eager import use_cpu_kernels


class CSAM(nn.Module):
    """Semantic, positional and slice attention, in turn: (B, L, C, H, W) -> the same.

    The gates are positive, so they commute with a maximum. One maximum and one mean over the channels therefore give
    the last two gates, which are applied together. Any L works; volumes never mix. Gradients of any order and
    `torch.func` work; under `vmap`, training draws random numbers, as dropout does.

    Args:
        channels: C.
        num_slices: the slice gate's width. At L = `num_slices` nothing is interpolated.
        semantic, positional, slice_attention: switch each gate.
        uncertainty: draw the slice gate from a low-rank Gaussian while training. Inference uses its mean.
        rank: of that Gaussian's covariance factor.
        reduction: the semantic gate's hidden layer has C / `reduction` units, and at least two.
    """

    def __init__(
        self,
        channels: int,
        num_slices: int,
        *,
        semantic: bool = True,
        positional: bool = True,
        slice_attention: bool = True,
        uncertainty: bool = True,
        rank: int = 5,
        reduction: int = 16,
    ) -> None:
        super().__init__()
        self.channels = channels
        self.semantic = SemanticGate(channels, reduction) if semantic else None
        self.positional = PositionalGate() if positional else None
        self.slice_gate = SliceGate(num_slices, uncertainty, rank) if slice_attention else None
        # Follows .to(dtype), and tells the gates' precision even with every gate off.
        self.one: Tensor
        self.register_buffer("one", torch.ones(1), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        if x.dim() != 5 or x.shape[2] != self.channels:
            raise ValueError(f"CSAM takes (batch, slices, {self.channels}, height, width), not {list(x.shape)}.")
        if x.shape[0] == 1:
            return self._refine(x.squeeze(0)).unsqueeze(0)
        if x.device.type != "cpu":
            return self._refine(x)
        return torch.stack([self._refine(volume) for volume in x.unbind(0)])

    def _refine(self, x: Tensor) -> Tensor:
        if torch.jit.is_scripting():
            return self._refine_plainly(x)
        else:
            if hasattr(x, "as_tensor"):  # MONAI's MetaTensor makes every result a view, which cannot change in place
                meta_tensor: Any = x
                return type(meta_tensor)(self._refine(meta_tensor.as_tensor())).copy_meta_from(x)
            with torch.autocast(x.device.type, enabled=False):
                return self._refine_in_passes(x) if use_cpu_kernels(x) else self._refine_plainly(x)

    def _refine_plainly(self, x: Tensor) -> Tensor:
        """One volume (L, C, H, W), or a batch of them."""
        dtype = self.one.dtype
        if self.semantic is not None:
            pooled = pool_features(x, [-4, -2, -1]).to(dtype)
            x = x * self.semantic(pooled).to(x.dtype)[..., None, :, None, None]
        maps = pool_features(x, [-3]).to(dtype)
        return x * self._pixel_weights(maps).to(x.dtype).unsqueeze(-3)

    @torch.jit.unused
    def _refine_in_passes(self, x: Tensor) -> Tensor:
        if self.semantic is None:
            features, gate = x, self.one.expand(self.channels)
        else:
            features, pooled = PoolChannels.apply(x, self.one.dtype)
            gate = self.semantic(pooled)
        gated, maps = GateChannels.apply(features, gate, x)
        return GatePixels.apply(gated, self._pixel_weights(maps).expand(maps.shape[1:]), x, gate)

    def _pixel_weights(self, maps: Tensor) -> Tensor:
        """The product of the positional and slice gates, which broadcasts to (..., L, H, W).

        `maps` (..., 2, L, H, W) holds the maximum and the mean over channels.
        """
        weights = self.one.view(1, 1, 1)
        if self.positional is not None:
            weights = self.positional(pool_maps(maps, [-3])).unsqueeze(-3)
        if self.slice_gate is not None:
            pooled = pool_maps(maps * weights.unsqueeze(-4), [-2, -1])
            outer_product = self.slice_gate(pooled).unsqueeze(-1) @ weights.flatten(-2)
            weights = outer_product.unflatten(-1, weights.shape[-2:])
        return weights
