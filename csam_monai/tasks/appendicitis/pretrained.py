"""Pretrained Swin weights: RadImageNet's from a file, or ImageNet's from the model hub."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import timm
from timm.models.swin_transformer import SwinTransformer, checkpoint_filter_fn

from csam_monai.errors import CsamError, fault
from csam_monai.io.weights import load_tensors, load_weights

IMAGENET = "swin_tiny_patch4_window7_224.ms_in1k"
STAGES = 4


def _first_stages(weights: dict[str, Any], swin: SwinTransformer) -> dict[str, Any]:
    unused = tuple(f"layers.{stage}." for stage in range(len(swin.layers), STAGES))
    return {key: value for key, value in weights.items() if not key.startswith(unused)}


def _from_file(path: Path, swin: SwinTransformer) -> dict[str, Any]:
    stored = load_tensors(path)
    stored = stored.get("model", stored.get("state_dict", stored))
    try:
        bare = {key.removeprefix("module."): value for key, value in stored.items()}
        return checkpoint_filter_fn(_first_stages(bare, swin), swin)
    except (AttributeError, RuntimeError, ValueError, AssertionError) as error:
        expected = "Swin-Tiny's keys, in Microsoft's or timm's layout"
        raise fault(
            path, found=f"keys that do not fit ({error})", expected=expected, remedy="Give rin_swintf.pth."
        ) from None


def _from_hub() -> dict[str, Any]:
    try:
        return timm.create_model(IMAGENET, pretrained=True).state_dict()
    except Exception as error:  # the hub's client has many kinds
        raise CsamError(
            f"Could not fetch timm/{IMAGENET} from the model hub ({type(error).__name__}). Connect to the network, "
            "give --pretrained_file FILE, or start from random weights with --pretrained False."
        ) from None


def load_swin(swin: SwinTransformer, file: str | Path | None) -> None:
    """Every tensor but the old head's must fit. A Swin with fewer stages takes the first ones, and a new last norm."""
    weights = _from_hub() if file is None else _from_file(Path(file), swin)
    if len(swin.layers) < STAGES and len(weights.get("norm.weight", ())) > swin.num_features:
        weights |= swin.norm.state_dict(prefix="norm.")
    body = {key: value for key, value in _first_stages(weights, swin).items() if not key.startswith("head.")}
    load_weights(swin, body, file or IMAGENET)
