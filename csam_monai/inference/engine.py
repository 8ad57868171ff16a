"""The engine of evaluation and inference: one case an iteration."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from monai.engines import Evaluator
from tqdm import tqdm

from csam_monai.data import Case
from csam_monai.data.datasets import CaseDataset
from csam_monai.data.find import require_cases
from csam_monai.errors import blaming
from csam_monai.files import required_path
from csam_monai.inference.analysis import Analysis, Result
from csam_monai.inference.results import Row, Tables, write_preview
from csam_monai.io import Source
from csam_monai.runtime import gather, rank, world_size

Report = Callable[[Path], Any]


@dataclass
class Finished:
    """What the tables need of one case."""

    row: Row
    tables: dict[str, list[Row]] = field(default_factory=dict)


def whole_row(case: Case, measured: Row) -> Row:
    """Who the case is, what was measured, and the manifest's other cells."""
    known = {key: getattr(case, key) for key in ("visit", "phase", "site") if getattr(case, key)}
    row = {"id": case.id, "patient": case.patient, **known, **measured}
    return row | {f"manifest_{name}" if name in row else name: cell for name, cell in case.columns.items()}


def tabulate(analysis: Analysis, finished: Sequence[Finished], first: Callable[[Tables], None] | None = None) -> Tables:
    rows: dict[str, list[Row]] = {"cases": [one.row for one in finished]}
    for one in finished:
        for name, entries in one.tables.items():
            rows.setdefault(name, []).extend({"id": one.row["id"], **entry} for entry in entries)
    tables = {name: pd.DataFrame(entries) for name, entries in rows.items() if entries}
    tables |= {
        name: pd.DataFrame(columns=columns)
        for name, columns in analysis.tables.items()
        if columns and name not in tables
    }
    if first is not None:
        first(tables)
    analysis.finish(tables)
    return tables


class CaseEngine(Evaluator):
    """Runs `examine` on this rank's share of the cases, and keeps only what the tables need.

    Args:
        masks: a folder of masks, named by case, that take the place of the network's.
        handlers: see each case's row as the engine's output.
    """

    activity: str

    def __init__(
        self,
        dataset: CaseDataset,
        analysis: Analysis,
        report: Report | None = None,
        output_dir: str | None = None,
        masks: str | None = None,
        handlers: Sequence[Any] = (),
    ) -> None:
        self.cases, self.analysis, self.report = dataset.cases_for(analysis.task), analysis, report or analysis.report
        self.output_dir, self.masks_dir = output_dir, masks
        self.masks: Mapping[str, Source] = {}
        self.finished: dict[str, Finished] = {}
        super().__init__(analysis.pipeline.device, self.cases, decollate=False)
        for handler in handlers:
            with blaming("handlers", handler, "have an `attach(engine)` method"):
                handler.attach(self)

    def ready_folder(self) -> Path:
        if self.masks_dir is None:
            self.analysis.require_trained()
        require_cases(self.cases)
        if self.masks_dir is not None:
            self.masks = self.analysis.given_masks(self.cases, required_path("masks", self.masks_dir))
        self.folder = required_path("output_dir", self.output_dir)
        return self.folder

    def examine(self, case: Case) -> Result:
        """Another case may be examined at the same time. What concerns them all belongs in `keep`."""
        raise NotImplementedError

    @torch.no_grad()
    def _timed(self, case: Case) -> tuple[Result, float]:
        started = time.perf_counter()
        result = self.examine(case)
        return Result(result.row, result.tables), time.perf_counter() - started

    def keep(self, case: Case, result: Result, seconds: float) -> None:
        self.finished[case.id] = Finished(whole_row(case, {**result.row, "seconds": round(seconds, 3)}), result.tables)

    def save_preview(self, case: Case, result: Result) -> None:
        write_preview(self.folder, case.id, self.analysis.preview(result))

    def _iteration(self, engine: Any, batchdata: Any) -> list[Row]:  # type: ignore[override]
        self.keep(batchdata, *next(self.examined))
        self.progress.update()
        return [self.finished[batchdata.id].row]

    def work_through(self, cases: Sequence[Case]) -> None:
        """Afterwards every rank has every case in `finished`."""
        share = cases[rank() :: world_size()]
        self.data_loader, self.state.epoch_length = share, len(share)
        with tqdm(desc=self.activity, total=len(share), unit="case", disable=rank() > 0 or None) as self.progress:
            if share:
                self.examined = self.analysis.each(self._timed, share)
                with self.mode(self.analysis.pipeline.network), closing(self.examined):
                    Evaluator.run(self)
        self.finished = {name: one for part in gather(self.finished) for name, one in part.items()}

    def describe(self, provenance: Mapping[str, Any], scored: bool) -> dict[str, Any]:
        """The head of summary.json."""
        task = self.analysis.task
        model = {key: provenance.get(key) for key in ("variant", "parameters", "training_seconds")}
        if self.masks_dir is not None:
            model = dict.fromkeys(model) | {"variant": "given masks"}
        carried = list(dict.fromkeys(name for case in self.cases for name in case.columns))
        head = {"bundle": task.name, "kind": self.analysis.kind, "scored": scored, "labels": task.labels}
        return {**head, **model, "carried_columns": carried, **self.analysis.settings()}
