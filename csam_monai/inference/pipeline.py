"""A bundle's steps from a scan to a prediction. Every interface goes through here."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from torch import Tensor, nn

from csam_monai.bundle.config import takes_entries
from csam_monai.data import Task
from csam_monai.errors import CsamError, blaming
from csam_monai.inferers.outputs import main_output
from csam_monai.runtime import autocast, pick_device
from csam_monai.transforms.chains import Data, Preprocessing, Step, run_step, steps_of
from csam_monai.transforms.geometry import bare, grid_of, moved, placed
from csam_monai.transforms.labels import likeliest
from csam_monai.transforms.restore_grid import RestoreGridd

NETWORK_NEEDS = (
    "map (batch, channels, height, width, slices) to logits of that size, a channel per label and background"
)


class Pipeline:
    """Preprocessing, the network under its inferer, and postprocessing.

    An inferer gives logits, as MONAI's do, unless it has `gives_probabilities` set.
    """

    def __init__(
        self,
        task: Task,
        network: nn.Module,
        preprocessing: Step,
        inferer: Callable[..., Any],
        postprocessing: Step,
        device: str | torch.device = "auto",
        precision: str = "auto",
    ) -> None:
        if not isinstance(network, nn.Module):
            raise CsamError(f"`network` is a {type(network).__name__}; expected a torch.nn.Module. Correct it.")
        self.task, self.inferer, self.precision = task, inferer, precision
        self.preprocessing, self.postprocessing = Preprocessing(preprocessing), steps_of(postprocessing)
        self.loader, self.device = self.preprocessing.loader, pick_device(device)
        self.network = network.to(self.device)

    def prepare(self, inputs: Mapping[str, Any]) -> Data:
        return self.preprocessing({key: value for key, value in inputs.items() if key != "label"})

    def logits(self, windows: Tensor) -> Tensor:
        """The network as a segmenting inferer calls it."""
        with blaming("network_def", self.network, NETWORK_NEEDS), autocast(self.device, self.precision):
            logits = main_output(self.network(windows))
            if logits.shape != (expected := (len(windows), self.task.out_channels, *windows.shape[2:])):
                raise ValueError(f"its output is {list(logits.shape)}, not {list(expected)}")
        return logits

    @torch.no_grad()
    def probabilities(self, image: Tensor) -> Tensor:
        """(C, H, W, L) -> (K, H, W, L)."""
        with blaming("inferer", self.inferer, "take (batch, channels, height, width, slices) and keep that size"):
            (output,) = self.inferer(bare(image)[None].to(self.device), self.logits)
            if output.shape != (self.task.out_channels, *image.shape[1:]):
                raise ValueError(f"it gave {list(output.shape)} for an image of {list(image.shape)}")
        if getattr(self.inferer, "gives_probabilities", False):
            return bare(output)
        if not output.sum(dtype=torch.float32).isfinite():
            raise FloatingPointError("The network gave non-finite values; its weights are damaged.")
        return bare(output).float().softmax(0)

    def postprocess(self, data: Data, prediction: Any, skip: int = 0) -> Data:
        data = {**data, "pred": prediction}
        for step in self.postprocessing[skip:]:
            data = run_step("postprocessing", step, data)
        return data

    def mask(self, data: Data, probabilities: Tensor) -> tuple[np.ndarray, Tensor]:
        """The labels that postprocessing chooses, on the scan's stored grid, and the probabilities on its stack's."""
        restored = RestoreGridd()({**data, "pred": probabilities})["pred"]
        if self.postprocessing and isinstance(self.postprocessing[0], RestoreGridd):
            pred = self.postprocess(data, restored, skip=1)["pred"]
        else:
            pred = self.postprocess(data, placed(probabilities.cpu(), grid_of(data["image"])))["pred"]
        if not isinstance(pred, MetaTensor) or pred.dim() != 4:
            raise CsamError(
                "`postprocessing` must leave `pred` a MetaTensor (channels, X, Y, Z). Remove what does not."
            )
        labels = likeliest(bare(pred))[None] if len(pred) > 1 else bare(pred).byte()
        source, stored = grid_of(pred), data["stack"].stored
        if not source.matches(stored):
            labels = moved(labels, source, stored, nearest=True)
        return labels[0].numpy(), bare(restored)


build_pipeline = takes_entries(Pipeline)
