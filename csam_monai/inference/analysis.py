"""What is done with each case, and with all of them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from csam_monai.data import Case
from csam_monai.inference.loading import NoWeights
from csam_monai.inference.pipeline import Pipeline
from csam_monai.inference.preview import Preview
from csam_monai.inference.results import Tables
from csam_monai.io import Scan


@dataclass
class Result:
    """One case: its `row` in the table, rows of further `tables`, and arrays on the grid of `scan`."""

    row: dict[str, Any]
    tables: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    preview: Preview | None = None
    scan: Scan | None = None
    mask: np.ndarray | None = None
    uncertainty: np.ndarray | None = None


class Analysis(ABC):
    kind: str  # names the summary, and the report's page
    monitored: str  # the figure that `monitor` gives

    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline, self.task = pipeline, pipeline.task

    def require_trained(self) -> None:
        if isinstance(self.pipeline.network, NoWeights):
            self.pipeline.network()

    @abstractmethod
    def predict(self, case: Case) -> Result:
        """Never sees the label."""

    @abstractmethod
    def score(self, case: Case, result: Result) -> None:
        """Add the comparison with the label to `result`."""

    @abstractmethod
    def finish(self, tables: Tables) -> None:
        """Add what needs several cases."""

    @abstractmethod
    def observe(self, case: Case, sample: dict[str, Any]) -> Any:
        """A quick look at a preprocessed validation case during training."""

    def settings(self) -> dict[str, Any]:
        """What a reader of the results must know about how they were made."""
        return {}

    def monitor(self, observations: Sequence[Any]) -> float | None:
        return float(np.mean(observations))
