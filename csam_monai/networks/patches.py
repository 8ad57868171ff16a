"""Folding squares of pixels into channels, and back. No pixel is lost, and the full-resolution level is spared."""

import torch.nn.functional as F
from torch import Tensor


def fold(slices: Tensor, patch: int) -> Tensor:
    """(L, C, H, W) -> (L, C patch^2, H / patch, W / patch)."""
    return F.pixel_unshuffle(slices, patch) if patch > 1 else slices


def unfold(slices: Tensor, patch: int) -> Tensor:
    return F.pixel_shuffle(slices.contiguous(), patch) if patch > 1 else slices
