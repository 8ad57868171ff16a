"""Folding squares of pixels into channels, and back. No pixel is lost, and the full-resolution level is spared."""

import torch.nn.functional as F
from torch import Tensor


def fold(slices: Tensor, patch: int) -> Tensor:
    """(L, C, H, W) -> (L, C patch^2, H / patch, W / patch)."""
    return F.pixel_unshuffle(slices, patch) if patch > 1 else slices


def unfold(slices: Tensor, patch: int) -> Tensor:
    if patch == 1:
        return slices
    # The CPU shuffles contiguous memory faster, even with the copy.
    return F.pixel_shuffle(slices.contiguous() if slices.device.type == "cpu" else slices, patch)
