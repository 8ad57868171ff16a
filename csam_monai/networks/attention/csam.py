"""The cross-slice attention module of Hung et al., WACV 2024 (arXiv:2311.04942)."""

import torch
from torch import Tensor, nn

from csam_monai.networks.attention.gates import PositionalGate, SemanticGate, SliceGate
from csam_monai.networks.attention.passes import GateChannels, GatePixels, PoolChannels
from csam_monai.networks.eager import use_cpu_kernels


class CSAM(nn.Module):
    """Semantic, positional and slice attention, in turn: (B, L, C, H, W) -> the same.

    The gates are positive, so they commute with a maximum. One maximum and one mean over the channels therefore give
    the last two gates, which are applied together. Any L works; volumes never mix.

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
        return torch.stack([self._refine(volume) for volume in x.unbind(0)])

    def _refine(self, x: Tensor) -> Tensor:
        if torch.jit.is_scripting():
            return self._refine_plainly(x)
        else:
            with torch.autocast(x.device.type, enabled=False):
                return self._refine_in_passes(x) if use_cpu_kernels(x) else self._refine_plainly(x)

    def _refine_plainly(self, x: Tensor) -> Tensor:
        dtype = self.one.dtype
        if self.semantic is not None:
            pooled = torch.stack([x.amax([0, 2, 3]).to(dtype), x.mean([0, 2, 3], dtype=dtype)])
            x = x * self.semantic(pooled).to(x.dtype)[:, None, None]
        return x * self._pixel_weights(x.amax(1).to(dtype), x.mean(1, dtype=dtype)).to(x.dtype)[:, None]

    @torch.jit.unused
    def _refine_in_passes(self, x: Tensor) -> Tensor:
        if self.semantic is None:
            features, gate = x, self.one.expand(self.channels)
        else:
            features, pooled = PoolChannels.apply(x, self.one.dtype)
            gate = self.semantic(pooled)
        gated, peak, mean = GateChannels.apply(features, gate)
        return GatePixels.apply(gated, self._pixel_weights(peak, mean), x.detach(), gate.detach())

    def _pixel_weights(self, peak: Tensor, mean: Tensor) -> Tensor:
        """The product of the positional and slice gates, from the maximum and the mean over channels; all (L, H, W)."""
        weights = self.one
        if self.positional is not None:
            weights = self.positional(torch.stack([peak.amax(0), mean.mean(0)]))
        if self.slice_gate is not None:
            pooled = torch.stack([(peak * weights).amax([1, 2]), (mean * weights).mean([1, 2])])
            weights = weights * self.slice_gate(pooled)[:, None, None]
        return weights.expand_as(peak)
