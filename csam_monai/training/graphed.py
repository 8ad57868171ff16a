"""A training step as one launch. Our networks are so small that a GPU would otherwise wait for Python."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from csam_monai.losses import SupervisedDiceCE
from csam_monai.networks import SliceSegmenter
from csam_monai.networks.volume_segmenter import VolumeSegmenter
from csam_monai.runtime import dtype_of
from csam_monai.training.muon import Muon
from csam_monai.training.objective import Objective
from csam_monai.training.samples import Sample

MOST_GRAPHS = 64  # one for each shape of volume


def graphed_step(objective: Any, optimizer: Any, clip_norm: float | None, device: torch.device) -> GraphedStep | None:
    """None unless every part is known to decide nothing in Python, since a graph repeats the kernels alone."""
    ours = (
        type(objective.network) in (SliceSegmenter, VolumeSegmenter)
        and all(type(part).__module__.startswith(("csam_monai.", "torch.")) for part in objective.network.modules())
        and type(objective.inferer).__name__ == "SimpleInferer"
        and type(objective.loss) is SupervisedDiceCE
        and type(optimizer) is Muon
        and len(optimizer.param_groups) == 1
    )
    if not ours or device.type != "cuda" or dtype_of(device, objective.precision) == torch.float16:
        return None
    try:
        return GraphedStep(objective, optimizer, clip_norm, device)
    except RuntimeError:  # a device that only stands in for CUDA has no streams
        return None


@dataclass
class _Recording:
    graph: torch.cuda.CUDAGraph
    sample: Sample
    loss: Tensor


class GraphedStep:
    """Forward, backward, clipping and the optimiser's step on one volume. Returns the loss.

    The first volume of a shape runs plainly, which lets the libraries choose their kernels. The second is recorded,
    and from then on the recording is replayed. The learning rate is the optimiser's at the time of the call.
    """

    def __init__(self, objective: Objective, optimizer: Muon, clip_norm: float | None, device: torch.device) -> None:
        self.objective, self.optimizer, self.clip_norm, self.device = objective, optimizer, clip_norm, device
        self.stream = torch.cuda.Stream(device)
        self.memory = torch.cuda.graph_pool_handle()  # nothing in it outlives a step, so the graphs share it
        self.rate = torch.zeros((), device=device)
        self.seen: set[torch.Size] = set()
        self.recordings: dict[torch.Size, _Recording] = {}
        self.stream.wait_stream(torch.cuda.current_stream(device))

    def _step(self, sample: Sample) -> Tensor:
        loss, _ = self.objective(sample)
        loss.backward()
        if self.clip_norm:
            nn.utils.clip_grad_norm_(self.objective.network.parameters(), self.clip_norm)
        self.optimizer.step(rate=self.rate)
        self.optimizer.zero_grad()
        return loss.detach()

    def _on_device(self, sample: Sample) -> Sample:
        return Sample(sample.image.to(self.device, non_blocking=True), sample.target.to(self.device, non_blocking=True))

    def _record(self, sample: Sample) -> _Recording:
        graph, sample = torch.cuda.CUDAGraph(), self._on_device(sample)
        graph.capture_begin(self.memory, capture_error_mode="thread_local")  # the loader's thread goes on pinning
        loss = self._step(sample)
        graph.capture_end()
        return _Recording(graph, sample, loss)

    def _run(self, sample: Sample) -> Tensor:
        shape = sample.image.shape
        if shape not in self.recordings:
            if shape not in self.seen or len(self.recordings) == MOST_GRAPHS:
                self.seen.add(shape)
                loss = self._step(self._on_device(sample))
                self.stream.synchronize()  # other streams may read what it has cached
                return loss
            self.recordings[shape] = self._record(sample)
        recording = self.recordings[shape]
        recording.sample.image.copy_(sample.image, non_blocking=True)
        recording.sample.target.copy_(sample.target, non_blocking=True)
        recording.graph.replay()
        return recording.loss.clone()

    def __call__(self, sample: Sample) -> Tensor:
        callers = torch.cuda.current_stream(self.device)
        self.stream.wait_stream(callers)
        with torch.cuda.stream(self.stream):
            self.rate.fill_(self.optimizer.param_groups[0]["lr"])
            loss = self._run(sample)
        callers.wait_stream(self.stream)
        return loss
