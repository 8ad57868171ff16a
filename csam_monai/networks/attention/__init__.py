from collections.abc import Callable
from typing import NamedTuple

from torch import nn

from csam_monai.networks.attention.cat import CAT, GT
from csam_monai.networks.attention.csam import CSAM
from csam_monai.networks.attention.sa import SA
from csam_monai.networks.attention.satr import SATr


class Attention(NamedTuple):
    """`build(channels, num_slices, **options)` makes a (B, L, C, H, W) block; the rest says where such blocks sit."""

    build: Callable[..., nn.Module]
    levels: slice  # of the encoder's outputs, finest first
    after_decoder: bool = False


NOWHERE = slice(0)
ATTENTIONS = {
    "none": Attention(nn.Identity, NOWHERE),
    "csam": Attention(CSAM, slice(None)),
    "cat": Attention(CAT, slice(None)),
    "gt": Attention(GT, slice(-1, None)),
    "sa": Attention(SA, NOWHERE, after_decoder=True),
    "satr": Attention(SATr, slice(-4, -1)),
}
