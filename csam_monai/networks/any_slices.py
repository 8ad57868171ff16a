"""Letting someone else's 3D network take any number of slices, as ours do."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from csam_monai.errors import explain
from csam_monai.networks.base import Network
from csam_monai.networks.shallow_volumes import pad_shallow_volumes

LARGEST_MULTIPLE = 64


class _Padded:
    """A network that halves the slice axis needs a multiple of some power of two, and says so only by failing."""

    def __init__(self, forward: Callable[..., Any]) -> None:
        self.forward, self.multiple = forward, 1

    def _run(self, x: Tensor, multiple: int) -> Any:
        slices = x.shape[4]
        padded = -(-slices // multiple) * multiple

        def cropped(head: Tensor) -> Tensor:
            if head.dim() < 5:
                return head
            if head.shape[-3:-1] == x.shape[2:4] and head.shape[-1] != padded:
                raise ValueError(f"{padded} slices went in, and {head.shape[-1]} came out")
            return head[..., : -(-slices * head.shape[-1] // padded)]

        return tree_map_only(Tensor, cropped, self.forward(F.pad(x, [0, padded - slices])))

    def __call__(self, x: Tensor, *others: Any) -> Any:
        if x.dim() != 5 or others:
            return self.forward(x, *others)
        multiple, failures = self.multiple, []
        while multiple <= LARGEST_MULTIPLE:
            try:
                output = self._run(x, multiple)
            except (RuntimeError, ValueError) as error:
                if explain(error) is not None:  # such as a lack of memory
                    raise
                failures.append(error)
                multiple *= 2
            else:
                self.multiple = multiple
                return output
        raise failures[0]


def accept_any_slices(network: nn.Module) -> None:
    """From now on, blank slices are added where the network needs them, and taken off its output."""
    if not isinstance(network, Network) and not isinstance(network.forward, _Padded):
        pad_shallow_volumes(network)
        network.forward = _Padded(network.forward)  # type: ignore[method-assign]
