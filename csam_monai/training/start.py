"""The weights that training starts from."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from torch import nn

from csam_monai.bundle.folders import WEIGHTS, find_bundle, provenance_of, weights_of
from csam_monai.errors import CsamError, fault, listing
from csam_monai.io.weights import load_tensors, load_weights, misfits

log = logging.getLogger(__name__)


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


@dataclass
class Start:
    """Where a run's first weights come from; at random, with none of these.

    Attributes:
        finetune: a weights file, a bundle, a run, a shipped bundle's name, or True for the bundle at `root`.
        pretrained, pretrained_file: for the network's own `load_pretrained`, unless it is fine-tuned.
    """

    root: Path
    finetune: str | bool | None = None
    pretrained: bool = False
    pretrained_file: str | None = None

    @cached_property
    def weights(self) -> Path:
        path = Path(str(self.finetune)).expanduser()
        if self.finetune is not True and path.is_file() and path.suffix.lower() != ".zip":
            return path.absolute()
        return weights_of(self.root if self.finetune is True else find_bundle(str(self.finetune)))

    def parent(self) -> dict[str, Any]:
        """The provenance of the weights that are fine-tuned."""
        if not self.finetune:
            return {}
        is_in_a_bundle = self.weights.parts[-2:] == WEIGHTS.parts
        if provenance := provenance_of(self.weights.parent.parent) if is_in_a_bundle else {}:
            return provenance
        log.warning("What %s was trained on is unknown, so it may have seen the validation cases.", self.weights)
        return {"parent_unknown": True}

    def load_into(self, network: nn.Module) -> bool:
        """Returns whether the network is now a whole trained model."""
        if self.finetune:
            return not load_fitting(network, self.weights)
        if self.pretrained or self.pretrained_file:
            if not hasattr(network, "load_pretrained"):
                raise CsamError(f"{type(network).__name__} has no pretrained weights. Give --pretrained False.")
            network.load_pretrained(self.pretrained_file)  # type: ignore[operator]
        return False
