"""What is done with each case, and with all of them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from csam_monai.bundle.folders import THRESHOLDS
from csam_monai.data import Case
from csam_monai.data.given_masks import masks_for
from csam_monai.errors import CsamError
from csam_monai.files import read_record
from csam_monai.inference.loading import NoWeights
from csam_monai.inference.pipeline import Pipeline
from csam_monai.inference.preview import Preview
from csam_monai.inference.results import RESULT_NAMES, Row, Tables
from csam_monai.inference.segmentation import Segmentation
from csam_monai.io import Scan, Source
from csam_monai.io.masks import IGNORED, read_labels
from csam_monai.io.nifti import written_by_us


@dataclass
class Result:
    """One case: its `row` in the table, its rows in further `tables`, and its mask if the task has one."""

    row: Row
    tables: dict[str, list[Row]] = field(default_factory=dict)
    segmentation: Segmentation | None = None
    detail: Any = None  # what else the task's own scoring or preview needs


class Analysis(ABC):
    """Turns a pipeline's output into a task's results. It keeps nothing of a case, so threads may share it.

    Args:
        bundle_root: a trained bundle, whose `thresholds` were fixed on its validation cases.
    """

    kind: str  # of the summary
    # The task's further tables. One whose columns are given here is written even when it has no rows.
    tables: ClassVar[Mapping[str, Sequence[str]]] = {}

    def __init__(self, pipeline: Pipeline, bundle_root: str | None = None) -> None:
        self.pipeline, self.task = pipeline, pipeline.task
        stored = Path(bundle_root, THRESHOLDS) if bundle_root else None
        self.thresholds: dict[str, Any] = read_record(stored) if stored and stored.is_file() else {}
        self.thresholds.pop("format_version", None)

    @property
    def file_names(self) -> list[str]:
        """All that may be written into a folder of results, besides masks."""
        return [*RESULT_NAMES, *(f"{name}.csv" for name in self.tables)]

    def each[T](self, work: Callable[[Case], T], cases: Iterable[Case]) -> Generator[T]:
        """The results of `work`, in order. A subclass may have several cases under way at once."""
        yield from map(work, cases)

    def require_trained(self) -> None:
        if isinstance(self.pipeline.network, NoWeights):
            self.pipeline.network()

    def given_masks(self, cases: Sequence[Case], folder: Path) -> dict[str, Source]:
        """For --masks: by case."""
        if self.task.classifies:
            raise CsamError(f"{self.task.name} gives no masks, so none can take their place. Drop --masks.")
        self.task.trained_on = None  # no network will see these scans, so any spacing will do
        return masks_for(cases, folder)

    def given_mask(self, scan: Scan, mask: Source) -> np.ndarray:
        """However poor it is, it is measured. One of our own is in the task's labels, whatever --label_values says."""
        legend = self.task.legend()
        legend = replace(legend, rules=replace(legend.rules, anatomy=None))
        labels, _ = read_labels(mask, scan, replace(legend, stated={}) if written_by_us(mask.path) else legend)
        return labels * (labels != IGNORED)

    @abstractmethod
    def predict(self, case: Case, mask: Source | None = None) -> Result:
        """Never sees the label. A `mask` takes the place of the network's."""

    @abstractmethod
    def preview(self, result: Result) -> Preview:
        """The files from which a report shows the case."""

    @abstractmethod
    def finish(self, tables: Tables) -> None:
        """Add what needs several cases."""

    @abstractmethod
    def report(self, folder: Path) -> Path:
        """Write the page for the results saved there."""

    def settings(self) -> dict[str, Any]:
        """What a reader of the results must know about how they were made."""
        return {"thresholds": self.thresholds} if self.thresholds else {}
