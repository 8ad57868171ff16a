"""The cross-slice attention module of Hung et al., WACV 2024 (arXiv:2311.04942)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from csam_monai.networks.attention.gates import PositionalGate, SemanticGate, SliceGate
from csam_monai.networks.attention.passes import PoolEachSlice, PoolOverSlices, Scale
from csam_monai.networks.eager import use_cpu_kernels


class CSAM(nn.Module):
    """Semantic, positional and slice attention, in turn: (B, L, C, H, W) -> the same.

    The gates are positive, so they commute with a maximum. One maximum and one sum over the slices therefore give the
    first two gates, and the output is the input times three small factors. Any L works; volumes never mix.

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
        gated = x * self._plane_gate(x.amax(0), x.sum(0), x.shape[0])
        return gated * self._slice_weights(gated.amax([1, 2, 3]), gated.mean([1, 2, 3]))[:, None, None, None]

    @torch.jit.unused
    def _refine_in_passes(self, x: Tensor) -> Tensor:
        to_memory, from_memory = ((1, 2, 0), (2, 0, 1)) if x.stride(1) == 1 else ((0, 1, 2), (0, 1, 2))
        stored = x.permute(0, *(axis + 1 for axis in to_memory))
        features, peak, total = PoolOverSlices.apply(stored.reshape(len(x), -1))
        peak, total = (pooled.view(stored.shape[1:]).permute(from_memory) for pooled in (peak, total))
        gate = self._plane_gate(peak, total, len(x)).permute(to_memory).reshape(-1)
        weights = x.new_ones(len(x))
        if self.slice_gate is not None:
            features, slice_peak, slice_mean = PoolEachSlice.apply(features, gate, stored.shape[1])
            weights = self._slice_weights(slice_peak, slice_mean)
        return Scale.apply(features, gate, weights).view(stored.shape).permute(0, *(axis + 1 for axis in from_memory))

    def _plane_gate(self, peak: Tensor, total: Tensor, slices: int) -> Tensor:
        """The product of the semantic and positional gates, (C, H, W), from the maximum and the sum over slices."""
        dtype = peak.dtype
        peak, total = peak.to(self.one.dtype), total.to(self.one.dtype).flatten(1)
        per_channel = self.one.expand(peak.shape[0])
        if self.semantic is not None:
            # Pooling and matrix products are several times faster than reductions over channels-last memory.
            highest = F.max_pool2d(
                peak.permute(1, 2, 0)[None].permute(0, 3, 1, 2), [peak.shape[1], peak.shape[2]]
            ).flatten()
            mean = total @ total.new_ones(total.shape[1], 1) / (total.shape[1] * slices)
            per_channel = self.semantic(torch.stack([highest, mean.flatten()]))
        gate = per_channel[:, None, None]
        per_pixel = torch.ones_like(peak[0])
        if self.positional is not None:
            gated = peak * gate
            highest = gated.max(0)[0] if gated.requires_grad else gated.amax(0)  # the cheaper backward pass, or forward
            mean = per_channel[None] @ total / (total.shape[0] * slices)
            per_pixel = self.positional(torch.stack([highest, mean.view_as(highest)]))
        if not torch.jit.is_scripting():
            if use_cpu_kernels(peak) and peak.stride(0) == 1:
                return (per_pixel[:, :, None] * per_channel).to(dtype).permute(2, 0, 1)
        return (gate * per_pixel).to(dtype)

    def _slice_weights(self, peak: Tensor, mean: Tensor) -> Tensor:
        if self.slice_gate is not None:
            return self.slice_gate(torch.stack([peak.to(self.one.dtype), mean.to(self.one.dtype)])).to(peak.dtype)
        return torch.ones_like(peak)
