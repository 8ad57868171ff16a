"""The weights that training starts from."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any

from torch import nn

from csam_monai.bundle.folders import find_bundle, weights_of
from csam_monai.errors import fault, listing
from csam_monai.io.weights import load_tensors, load_weights, misfits

log = logging.getLogger(__name__)


def finetune_weights(finetune: str | bool, bundle_root: str) -> Path:
    """A weights file, a bundle, a run, a shipped bundle's name, or True for the config's own bundle."""
    if finetune is not True and Path(str(finetune)).is_file():
        return Path(str(finetune)).absolute()
    return weights_of(Path(bundle_root) if finetune is True else find_bundle(str(finetune)))


def load_fitting(network: nn.Module, path: Path) -> list[str]:
    """Load every tensor whose name and shape fit, and return the names of the others."""
    weights, own = load_tensors(path), network.state_dict()
    skipped = misfits(network, weights)
    fitting = {name: weights[name] for name in own if name not in skipped}
    if sum(tensor.numel() for tensor in fitting.values()) < 0.5 * sum(tensor.numel() for tensor in own.values()):
        found = f"weights for less than half of the network (misfits: {listing(skipped, 4)})"
        raise fault(path, found=found, expected="the same architecture", remedy="Train with that run's own train.json.")
    load_weights(network, own | fitting, path)
    log.info("Fine-tuning from %s. Tensors not loaded: %s", path, ", ".join(skipped) or "none")
    return skipped


def parameter_groups(network: nn.Module, centre_learning_rate: float) -> list[dict[str, Any]]:
    """The class centres must keep up with the features although their loss has a small weight, and must not decay."""
    named = dict(network.named_parameters())
    centres = (
        [{"params": [named.pop("centres")], "lr": centre_learning_rate, "weight_decay": 0}]
        if "centres" in named
        else []
    )
    return [{"params": list(named.values())}, *centres]
