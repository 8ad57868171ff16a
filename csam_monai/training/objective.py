"""From a sample to its loss, for any network and loss that a config names."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from monai.losses import DeepSupervisionLoss
from torch import Tensor, nn

from csam_monai.data import Task
from csam_monai.errors import blaming
from csam_monai.inference.pipeline import NETWORK_NEEDS
from csam_monai.inferers.outputs import heads_of
from csam_monai.io.masks import IGNORED
from csam_monai.runtime import autocast
from csam_monai.training.samples import Sample

CERTAIN = 30.0  # a logit that leaves no probability to the other classes


def _without_ignored(logits: Tensor, ignored: Tensor) -> Tensor:
    """Ignored voxels become certain background on both sides, which no loss counts against the network."""
    where = nn.functional.interpolate(ignored.float(), logits.shape[2:], mode="nearest-exact") > 0
    background = logits.new_full((1, logits.shape[1], 1, 1, 1), -CERTAIN)
    background[:, 0] = CERTAIN
    return torch.where(where, background, logits)


class Objective(nn.Module):
    """One sample's loss and prediction, as a module for DistributedDataParallel to wrap.

    A network's `training_outputs`, if it has them, stand in for `forward`. Only a loss that supervises several heads
    is given more than the main one.
    """

    def __init__(
        self, task: Task, network: nn.Module, inferer: Any, loss: Callable[..., Tensor], precision: str
    ) -> None:
        super().__init__()
        self.task, self.network, self.inferer, self.loss, self.precision = task, network, inferer, loss, precision
        self.takes_every_head = isinstance(loss, DeepSupervisionLoss) or getattr(loss, "takes_every_head", False)
        self.has_ignored = False  # set from the data, so that other runs do not pay for it

    def _segmentation(self, outputs: Any, label: Tensor) -> tuple[Any, Tensor, Tensor]:
        heads = heads_of(outputs)
        if heads[0].shape[1:] != (expected := (self.task.out_channels, *label.shape[2:])):
            raise ValueError(f"its output is {list(heads[0].shape[1:])}, not {list(expected)}")
        prediction = heads[0]
        if self.has_ignored:
            ignored = label == IGNORED
            heads, label = [_without_ignored(head, ignored) for head in heads], label.masked_fill(ignored, 0)
        return heads if self.takes_every_head else heads[0].float(), label, prediction

    def forward(self, sample: Sample) -> tuple[Tensor, Tensor]:
        image, target = sample.image[None], sample.target[None].float()
        network = getattr(self.network, "training_outputs", self.network)
        with blaming("network_def", self.network, NETWORK_NEEDS):
            with autocast(image.device, self.precision):
                outputs = self.inferer(image, network, *(argument[None] for argument in sample.network_arguments))
            if self.task.classifies:
                outputs = outputs if isinstance(outputs, dict) else {"logits": outputs.float()}
                prediction = outputs["logits"]
            else:
                outputs, target, prediction = self._segmentation(outputs, target)
        with blaming(
            "loss", self.loss, "take logits and a label of one channel, and give a number (see `to_onehot_y`)"
        ):
            loss = self.loss(outputs, target, *sample.loss_arguments)
            return loss.reshape(()), prediction[0].detach()
