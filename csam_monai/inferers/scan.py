"""Classifying a whole scan."""

from collections.abc import Callable
from typing import Any

import torch
from monai.inferers import Inferer
from torch import Tensor

from csam_monai.runtime import autocast


class ScanInferer(Inferer):
    """Gives `logits`, and `attention` per slice where the network has it."""

    def __init__(self, *, precision: str = "auto") -> None:
        self.precision = precision

    @torch.no_grad()
    def __call__(self, inputs: Tensor, network: Callable[..., Any], *args: Any, **kwargs: Any) -> dict[str, Tensor]:
        with autocast(inputs.device, self.precision):
            outputs = getattr(network, "training_outputs", network)(inputs.as_subclass(Tensor))
        outputs = outputs if isinstance(outputs, dict) else {"logits": outputs.float()}
        if not outputs["logits"].isfinite().all():
            raise FloatingPointError("The network gave non-finite values; its weights are damaged.")
        return {key: outputs[key] for key in ("logits", "attention") if key in outputs}
