"""The quick look at the validation cases between epochs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ignite.engine import Events
from monai.engines import Evaluator
from torch import Tensor

from csam_monai.data import Case
from csam_monai.data.datasets import CaseDataset
from csam_monai.evaluation.analysis import ScoredAnalysis
from csam_monai.runtime import gather, rank, world_size


class Validator(Evaluator):
    """Scores the cases on the network's grid, without postprocessing. Handlers find the figure in `state.metrics`."""

    def __init__(self, *, dataset: CaseDataset, analysis: ScoredAnalysis, handlers: Sequence[Any] = ()) -> None:
        self.dataset, self.analysis, self.name = dataset, analysis, f"validation_{analysis.monitored}"
        self.cases: Sequence[Case] = ()
        self.observations: list[Any] = []
        super().__init__(analysis.pipeline.device, [], decollate=False)
        self.state.key_metric_name = self.name
        self.add_event_handler(Events.EPOCH_COMPLETED, self._pool)
        self._register_handlers(handlers)

    def use(self, cases: Sequence[Case], load: Callable[[Case], Mapping[str, Tensor]]) -> None:
        self.cases, self.load = cases, load
        # A rank without a case of its own must still run its epoch, to meet the others at its end.
        self.data_loader = list(cases[rank() :: world_size()]) or [None]
        self.state.epoch_length = len(self.data_loader)

    def _iteration(self, engine: Any, batchdata: Any) -> Any:
        if batchdata is not None:
            with self.mode(self.analysis.pipeline.network):
                self.observations.append(self.analysis.observe(batchdata, self.load(batchdata)))
        return [{}]

    def _pool(self) -> None:
        score = self.analysis.monitor([one for share in gather(self.observations) for one in share])
        self.observations, self.state.metrics = [], {} if score is None else {self.name: score}

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        if self.cases:
            super().run(global_epoch)
