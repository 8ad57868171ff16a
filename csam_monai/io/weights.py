"""Tensors on disk. Loading never runs pickled code."""

from __future__ import annotations

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn

from csam_monai.errors import fault, listing
from csam_monai.files import write_file


def save_tensors(path: Path, value: Mapping[str, Any]) -> None:
    buffer = io.BytesIO()  # torch would report a full disk as a corrupt archive
    torch.save(value, buffer)
    write_file(path, buffer.getvalue())


def load_tensors(path: Path) -> dict[str, Any]:
    try:
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except Exception as error:  # a damaged archive raises many kinds
        raise fault(
            path,
            found=f"a missing, truncated or corrupt file, or pickled objects ({type(error).__name__})",
            expected="a dictionary of tensors",
            remedy="Restore the file. Pickled code is never run.",
        ) from None


def save_weights(path: Path, network: nn.Module) -> None:
    save_tensors(path, {name: tensor.cpu() for name, tensor in network.state_dict().items()})


def misfits(network: nn.Module, weights: Mapping[str, Any]) -> list[str]:
    """The names that are on one side only, or whose shapes differ."""
    own = network.state_dict()
    return [
        name
        for name in {**own, **weights}
        if getattr(weights.get(name), "shape", 0) != getattr(own.get(name), "shape", 1)
    ]


def load_weights(network: nn.Module, weights: Mapping[str, Any], where: object) -> None:
    if wrong := misfits(network, weights):
        raise fault(
            where,
            found=f"{len(wrong)} tensors that do not fit the network ({listing(wrong, 4)})",
            expected="the keys and shapes of the configured network",
            remedy="Use the configs that came with these weights; to start from them anyway, train with --finetune.",
        )
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise fault(where, found="non-finite weights", expected="numbers", remedy="Restore the file.")
    network.load_state_dict(weights)
