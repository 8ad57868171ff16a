"""What a task adds to its predictions where there are labels."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from csam_monai.data import Case
from csam_monai.inference.analysis import Analysis, Result
from csam_monai.inference.results import Tables
from csam_monai.reports import write_report
from csam_monai.reports.view import PLAIN, View


class ScoredAnalysis(Analysis):
    """An analysis that can also be scored, summarised and trained."""

    view: ClassVar[View] = PLAIN
    monitored: ClassVar[str]  # the figure that `monitor` gives

    @property
    def file_names(self) -> list[str]:
        return [*super().file_names, *self.view.file_names]

    @abstractmethod
    def score(self, case: Case, result: Result) -> None:
        """Add the comparison with the label to `result`."""

    @abstractmethod
    def summarise(self, tables: Tables) -> dict[str, Any]:
        """The figures in summary.json, from the tables alone, so that folds pool by joining theirs."""

    def calibrate(self, tables: Tables) -> None:
        """Set `thresholds` from a run's validation cases. The run stores them with its weights."""

    def report(self, folder: Path) -> Path:
        return write_report(folder, self.view)

    @abstractmethod
    def observe(self, case: Case, sample: Mapping[str, Tensor]) -> Any:
        """A quick look at a preprocessed validation case during training."""

    def monitor(self, observations: Sequence[Any]) -> float | None:
        return float(np.mean(observations))

    def target(self, case: Case, sample: Mapping[str, Tensor]) -> Tensor:
        """What the loss compares the network's output with."""
        return sample["label"]

    def check_training(self, train: Sequence[Case], validation: Sequence[Case]) -> None:
        """Refuse cases that the task cannot be learnt from."""

    def learnt_from(self, train: Sequence[Case]) -> dict[str, Any]:
        """The task's own part of `Task.trained_on`."""
        return {}
