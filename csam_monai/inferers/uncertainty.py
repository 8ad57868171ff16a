"""Voxel uncertainty in [0, 1], and CSAM's slice gates."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from csam_monai.errors import CsamError
from csam_monai.inferers.focus import FocusInferer
from csam_monai.inferers.main_body import Box
from csam_monai.networks import SliceSegmenter
from csam_monai.networks.attention.gates import LowRankGaussian, SliceGate


def entropy(probabilities: Tensor) -> Tensor:
    """-sum p log p / log K, over the first axis."""
    terms = probabilities.clamp(min=1e-12).log_().mul_(probabilities)
    return terms.sum(0).div_(-math.log(len(probabilities))).clamp_(0, 1)


def require_gates(network: nn.Module, kind: type[nn.Module], option: str) -> SliceSegmenter:
    if not isinstance(network, SliceSegmenter) or not any(isinstance(layer, kind) for layer in network.modules()):
        raise CsamError(
            f"{option} needs a single network with CSAM's slice gate (and its Gaussian, to sample). Drop it."
        )
    return network


@contextmanager
def _sampling(network: nn.Module, seed: int, device: torch.device) -> Iterator[None]:
    gaussians = [layer for layer in network.modules() if isinstance(layer, LowRankGaussian)]
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        try:
            for gaussian in gaussians:
                gaussian.sampling = True
            yield
        finally:
            for gaussian in gaussians:
                gaussian.sampling = False


@torch.no_grad()
def gate_spread(inferer: FocusInferer, image: Tensor, box: Box, network: nn.Module, samples: int, seed: int) -> Tensor:
    """(1, H, W, L): twice the largest standard deviation of any class's probability, over draws of the slice gates.

    The encoder's path does not pass through CSAM, so it runs once per window and only the decoder is repeated.
    """
    segmenter = require_gates(network, LowRankGaussian, "Gate sampling")

    def spread(window: Tensor) -> Tensor:
        levels = segmenter.encode(window)
        draws = torch.stack([segmenter.decode(levels)[0].float().softmax(0) for _ in range(samples)])
        return 2 * (draws - draws.mean(0)).square().mean(0).amax(0, keepdim=True).sqrt()

    with _sampling(network, seed, image.device):
        return inferer.tile(image, box, spread).clamp_(0, 1)


@torch.no_grad()
def slice_gates(inferer: FocusInferer, image: Tensor, box: Box, network: nn.Module) -> Tensor:
    """(levels, L): each encoder level's slice gate, averaged over the final windows."""
    gates = [layer for layer in network.modules() if isinstance(layer, SliceGate)]
    seen: list[Tensor] = []
    hooks = [gate.register_forward_hook(lambda _, __, weights: seen.append(weights)) for gate in gates]
    try:
        inferer.tile(image, box, lambda window: network(window[None])[0].float())
    finally:
        for hook in hooks:
            hook.remove()
    return torch.stack(seen).unflatten(0, (-1, len(gates))).mean(0)
